#include "io/arrays/axis_order.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

using Use = Reading::Use;
using Axes = std::vector<int>;
constexpr int kAbsent = PlacedArray::kAbsent;

Axes axes_from(int first, int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int axis_with_role(const Array& array, char role) {
  for (int axis = 0; axis < array.axes(); ++axis) {
    if (array.dimensions()[axis].role == role && array.shape()[axis] > 1) return axis;
  }
  return kAbsent;
}

// Which axes are those of space, in the array's order, before it is known which of them is z.
struct Split {
  Axes space;
  int channels = kAbsent;
  int batch = kAbsent;
};

// Finds the places, or nothing. It refuses nothing itself, so that keys can be tried before they are offered.
class Placer {
 public:
  Placer(const Array& array, const Reading& reading) : array_(array), reading_(reading) {}

  std::optional<PlacedArray> place() const {
    if (const std::optional<Split> split = by_position(); split && suits(*split)) return ordered(*split);
    const std::optional<Split> split = by_names();
    std::optional<PlacedArray> placed = split ? ordered(*split) : std::nullopt;
    if (placed) placed->is_by_names = true;
    return placed;
  }

  // Whether the split leaves every axis what its name says, apart from what the keys overrule.
  bool suits(const Split& split) const {
    for (int axis = 0; axis < array_.axes(); ++axis) {
      if (!is_long(axis)) continue;
      const bool is_inside = std::ranges::count(split.space, axis) > 0;
      if (is_inside && role(axis) == Dimension::kChannels) return false;
      if (axis == split.batch && reading_.use == Use::field) return false;
      if (reading_.axes && has_layout()) continue;
      if (!is_inside && is_space(axis)) return false;
      if (is_inside && is_time_or_bands(axis) && !reading_.axes) return false;
      if (axis == split.channels && role(axis) == Dimension::kTime && !reading_.axes && !has_layout())
        return false;
    }
    return true;
  }

  std::optional<PlacedArray> ordered(const Split& split) const {
    PlacedArray placed{array_, {}, split.channels, split.batch, reading_.reversed.value_or("")};
    Axes padded = split.space;
    padded.insert(padded.begin(), 3 - padded.size(), kAbsent);
    const std::string order = reading_.axes.value_or("zyx");
    for (const int axis : {kZ, kY, kX}) placed.space[axis] = padded[order.find(kAxisNames[axis])];
    const auto is_in_place = [&](int axis) {
      return !is_long(axis) || !is_space(axis) || placed.space[kAxisNames.find(role(axis))] == axis;
    };
    if (reading_.axes || std::ranges::all_of(split.space, is_in_place)) return placed;

    placed.is_by_names = true;
    placed.space.fill(kAbsent);
    Axes unnamed;
    for (const int axis : split.space) {
      if (is_space(axis)) {
        placed.space[kAxisNames.find(role(axis))] = axis;
      } else if (is_long(axis)) {
        unnamed.push_back(axis);
      }
    }
    if (unnamed.empty()) return placed;
    if (std::ranges::count(placed.space, kAbsent) > 1) return std::nullopt;
    *std::ranges::find(placed.space, kAbsent) = unnamed[0];
    return placed;
  }

 private:
  char role(int axis) const { return array_.dimensions()[axis].role; }
  bool is_space(int axis) const { return array_.dimensions()[axis].is_space(); }
  bool is_long(int axis) const { return array_.shape()[axis] > 1; }
  bool has_layout() const { return reading_.channels_first.has_value(); }
  bool is_time_or_bands(int axis) const {
    return role(axis) == Dimension::kTime || role(axis) == Dimension::kBands;
  }

  bool is_one_time_of_a_volume() const {
    if (array_.axes() != 4 || role(0) != Dimension::kTime || is_long(0)) return false;
    const auto is_horizontal = [&](int axis) { return role(axis) == 'y' || role(axis) == 'x'; };
    const bool is_plane_of_channels = is_horizontal(1) && is_horizontal(2) && !is_space(3);
    return !is_plane_of_channels;
  }

  std::optional<Split> by_position() const {
    const int axes = array_.axes();
    if (axes <= 3) return Split{axes_from(0, axes)};
    if (axes > 5) return std::nullopt;
    const int batch = axes == 5 ? 0 : kAbsent;
    if (role(axes - 1) != Dimension::kChannels) {
      if (reading_.channels_first.value_or(false)) return Split{axes_from(axes - 3, 3), axes - 4, batch};
      if (is_one_time_of_a_volume()) return Split{axes_from(1, 3)};
    }
    return Split{axes_from(axes - 4, 3), axes - 1, batch};
  }

  // Of the long axes that are not named as space. `room` of them could still be space.
  int channels_among(const Axes& others, Index room) const {
    const bool is_crowded = std::ssize(others) > room;
    if (const int axis = axis_with_role(array_, Dimension::kChannels); axis != kAbsent) return axis;
    if (const int axis = axis_with_role(array_, Dimension::kBands); axis != kAbsent && is_crowded)
      return axis;
    const auto open = std::ranges::find_if(others, [&](int axis) { return is_time_or_bands(axis); });
    if (open != others.end()) return (reading_.axes ? is_crowded : has_layout()) ? *open : kAbsent;
    return is_crowded && others.size() == 1 ? others[0] : kAbsent;
  }

  std::optional<Split> by_names() const {
    if (std::ranges::count(array_.dimensions(), '\0', &Dimension::role) == array_.axes()) return std::nullopt;
    Split split;
    Axes others;
    for (int axis = 0; axis < array_.axes(); ++axis) {
      if (is_space(axis) || is_long(axis)) (is_space(axis) ? split.space : others).push_back(axis);
    }
    split.channels = channels_among(others, 3 - std::ssize(split.space));
    std::erase(others, split.channels);
    split.space.insert(split.space.end(), others.begin(), others.end());
    std::ranges::sort(split.space);
    return split.space.size() <= 3 && suits(split) ? std::optional(split) : std::nullopt;
  }

  const Array& array_;
  const Reading& reading_;
};

// Under `layout`, a TIFF's doubtful pages are the channels of one plane. Under `axes` alone, they are z.
std::optional<PlacedArray> try_placing(Array array, const Reading& reading) {
  if (reading.frame) array = array.at(frame_axis(array), *reading.frame);
  const auto doubtful = std::ranges::find(array.dimensions(), true, &Dimension::may_be_z);
  if (doubtful == array.dimensions().end()) return Placer(array, reading).place();
  const int axis = static_cast<int>(doubtful - array.dimensions().begin());
  Dimension settled = *doubtful;
  const bool has_samples = array.dimensions().back().role == Dimension::kChannels;
  if (reading.channels_first && !has_samples) {
    settled.role = Dimension::kChannels;
    array = array.with_dimension(axis, settled).with_axis_last(axis);
    if (array.axes() == 3) array = array.with_first_axis();
  } else if (reading.axes) {
    settled.role = 'z';
    array = array.with_dimension(axis, settled);
  } else {
    return std::nullopt;
  }
  return Placer(array, reading).place();
}

std::string setting(const ArrayFile& file, std::string_view key, std::string_view value) {
  return file.is_in_config() ? fmt::format("'{}: {}'", key, value) : fmt::format("--{} {}", key, value);
}

std::string layout_setting(const ArrayFile& file, Use use, bool channels_first) {
  if (use == Use::field) return setting(file, "layout", channels_first ? "channels_first" : "channels_last");
  return setting(file, "layout", channels_first ? "pytorch" : "tensorflow");
}

std::string name_of(const Array& array, int axis) {
  std::string name = array.dimensions()[axis].name;
  std::ranges::replace_if(name, is_control, '?');
  return name.empty() ? fmt::format("axis {}", axis) : name;
}

std::string axes_text(const Array& array) {
  std::vector<std::string> items;
  for (int axis = 0; axis < array.axes(); ++axis)
    items.push_back(fmt::format("{} = {}", name_of(array, axis), array.shape()[axis]));
  return fmt::format("has the axes {}", fmt::join(items, ", "));
}

// "time as z", for the axes that are not named as space. Empty if one that is has lost its place.
std::string outcome_of(const PlacedArray& placed, bool must_fill_space) {
  std::vector<std::string> items;
  for (int axis = 0; axis < placed.array.axes(); ++axis) {
    const Dimension& dimension = placed.array.dimensions()[axis];
    if (placed.array.shape()[axis] == 1 || axis == placed.batch) continue;
    const auto place = std::ranges::find(placed.space, axis) - placed.space.begin();
    if (dimension.is_space() && (place == 3 || kAxisNames[place] != dimension.role)) return "";
    if (dimension.is_space() && !dimension.may_be_z) continue;
    if (place < 3) must_fill_space = false;
    items.push_back(fmt::format("{} as {}", name_of(placed.array, axis),
                                place < 3 ? kAxisNames.substr(place, 1) : "channels"));
  }
  return must_fill_space ? "" : fmt::format("{}", fmt::join(items, ", "));
}

// Each is tried first.
std::vector<std::string> keys_that_settle(const ArrayFile& file, const Array& array, const Reading& reading) {
  std::vector<std::string> offers;
  const auto offer = [&](const Reading& tried, const std::string& keys, bool must_fill_space) {
    const std::optional<PlacedArray> placed = try_placing(array, tried);
    if (!placed || (reading.use == Use::weights && placed->channels != kAbsent)) return false;
    const std::string outcome = outcome_of(*placed, must_fill_space);
    if (!outcome.empty()) offers.push_back(fmt::format("{} reads {}", keys, outcome));
    return !outcome.empty();
  };
  if (const int time = axis_with_role(array, Dimension::kTime);
      time != kAbsent && reading.use == Use::field && !reading.frame) {
    offers.push_back(
        fmt::format("'frame: N' reads one time, from 0 to {}, and 'frames: {{every: 1}}' all in turn",
                    array.shape()[time] - 1));
  }
  for (const std::string_view order : kAxisOrders) {
    Reading tried = reading;
    tried.axes = order;
    if (reading.axes || offer(tried, setting(file, "axes", order), true)) break;
  }
  const bool ends_in_space = array.dimensions().back().is_space();
  for (const bool channels_first : {ends_in_space, !ends_in_space}) {
    Reading tried = reading;
    tried.channels_first = channels_first;
    if (reading.use == Use::weights || offer(tried, layout_setting(file, reading.use, channels_first), false))
      break;
  }
  return offers;
}

[[noreturn]] void refuse_unnamed(const ArrayFile& file, const Array& array, Use use) {
  const std::string shape = "has the shape " + shape_text(array.shape());
  if (use == Use::conv_input) {
    file.refuse(shape,
                "the input is [batch, z, y, x, channels], or [batch, channels, z, y, x] with --layout "
                "pytorch, or that without the batch, or [z, y, x]");
  }
  file.refuse(shape + ", but a field is [z, y, x], or that with an axis of channels",
              "a run takes one volume: 'frame: N' reads one item of a batch");
}

[[noreturn]] void refuse_open_axes(const ArrayFile& file, const Array& stored, const Reading& reading) {
  const Array array = reading.frame ? stored.at(frame_axis(stored), *reading.frame) : stored;
  const auto& dimensions = array.dimensions();
  if (std::ranges::count(dimensions, '\0', &Dimension::role) == array.axes())
    refuse_unnamed(file, array, reading.use);
  std::string_view cause = "which do not say what z, y, x and the channels are";
  if (axis_with_role(array, Dimension::kTime) != kAbsent) cause = "and so several times";
  if (std::ranges::count(dimensions, true, &Dimension::may_be_z) > 0)
    cause = "but a plain stack of slices is often saved with these labels";
  std::vector<std::string> offers = keys_that_settle(file, stored, reading);
  if (offers.empty()) {
    offers.emplace_back(reading.use == Use::weights
                            ? "weights have the axes z, y and x, alone or with two of channels"
                            : "save it with no other long axes than z, y, x and one of channels");
  }
  file.refuse_once_misread(fmt::format("{}, {}", axes_text(array), cause),
                           fmt::format("{}", fmt::join(offers, "\n  ")));
}

void require_even_rise(const ArrayFile& file, const PlacedArray& placed) {
  std::vector<std::string> falling, uneven, faults;
  std::vector<std::string_view> letters;
  for (const int axis : {kZ, kY, kX}) {
    const int stored = placed.space[axis];
    if (stored == kAbsent || placed.array.shape()[stored] == 1) continue;
    const Dimension& dimension = placed.array.dimensions()[stored];
    if (dimension.is_uneven) uneven.push_back(name_of(placed.array, stored));
    if (!dimension.falls) continue;
    falling.push_back(name_of(placed.array, stored));
    letters.push_back(kAxisNames.substr(axis, 1));
  }
  if (!falling.empty()) faults.push_back(fmt::format("fall along {}", fmt::join(falling, " and ")));
  if (!uneven.empty())
    faults.push_back(fmt::format("have uneven steps along {}", fmt::join(uneven, " and ")));
  if (faults.empty()) return;
  std::string hint =
      uneven.empty() ? "" : "interpolate it to even steps first, or give up the distances:\n  ";
  if (!falling.empty()) {
    hint += fmt::format("'reverse: {}' turns it round\n  ",
                        letters.size() == 1 ? listed(letters) : "[" + listed(letters) + "]");
  }
  file.refuse_once_misread(
      fmt::format("has coordinates that {}, but the grid's rise in even steps", fmt::join(faults, ", and ")),
      hint + "'reverse: []' takes the cells as they lie");
}

// tifffile stores weights that are three or four cells long as the colours of one picture.
Array as_saved(const Array& picture) {
  const Array array = picture.at(0, 0);
  Axes order(array.axes());
  for (int axis = 0; axis < array.axes(); ++axis) order[array.place_in_file(axis)] = axis;
  return array.transposed(order).with_dimension(0, {}).with_dimension(1, {}).with_dimension(2, {});
}

Array as_weights_of_a_layer(const ArrayFile& file, const Array& stored, const Reading& reading) {
  const Placer placer(stored, reading);
  const bool is_pytorch = reading.channels_first.value_or(false);
  for (const bool channels_first : {is_pytorch, !is_pytorch}) {
    const Split split{axes_from(channels_first ? 2 : 0, 3)};
    std::optional<PlacedArray> placed = placer.suits(split) ? placer.ordered(split) : std::nullopt;
    if (!placed) continue;
    if (!reading.reversed) require_even_rise(file, *placed);
    // With a place for every axis, the outputs can pass for a batch.
    for (const int axis : split.space) {
      if (std::ranges::count(placed->space, axis) == 0) *std::ranges::find(placed->space, kAbsent) = axis;
    }
    placed->channels = channels_first ? 1 : 3;
    placed->batch = channels_first ? 0 : 4;
    return placed->in_grid_order().with_axis_last(0);
  }
  file.refuse(axes_text(stored) + ", which do not say what z, y, x and the channels are",
              fmt::format("{} with {} reads it as [z, y, x, in, out]", setting(file, "axes", "zyx"),
                          layout_setting(file, Use::weights, false)));
}

}  // namespace

int frame_axis(const Array& array) {
  if (const int axis = axis_with_role(array, Dimension::kTime); axis != kAbsent) return axis;
  const auto& all = array.dimensions();
  const auto time = std::ranges::find(all, Dimension::kTime, &Dimension::role);
  return time == all.end() ? 0 : static_cast<int>(time - all.begin());
}

Array PlacedArray::in_grid_order() const {
  Axes order(space.begin(), space.end());
  if (batch != kAbsent) order.insert(order.begin(), batch);
  if (channels != kAbsent) order.push_back(channels);
  Array result = array;
  for (int axis = array.axes(); axis-- > 0;) {
    if (std::ranges::count(order, axis) > 0) continue;
    result = result.at(axis, 0);
    for (int& each : order) each -= each > axis ? 1 : 0;
  }
  for (auto absent = order.rbegin(); absent != order.rend(); ++absent) {
    if (*absent != kAbsent) continue;
    result = result.with_first_axis();
    for (int& each : order) each += each != kAbsent ? 1 : 0;
    *absent = 0;
  }
  result = result.transposed(order);
  for (const char letter : reversed)
    result = result.reversed(static_cast<int>(kAxisNames.find(letter)) + (batch != kAbsent ? 1 : 0));
  return result;
}

std::string PlacedArray::stored_order() const {
  std::string order(kAxisNames);
  std::ranges::stable_sort(order, {}, [&](char letter) { return space[kAxisNames.find(letter)]; });
  return order;
}

PlacedArray place_axes(const ArrayFile& file, const Array& stored, const Reading& reading) {
  if (const int axis = frame_axis(stored); reading.frame && *reading.frame >= stored.shape()[axis]) {
    file.refuse(fmt::format("has {} along {}, so there is no frame {}",
                            counted(stored.shape()[axis], "frame"), name_of(stored, axis), *reading.frame),
                "frames are numbered from 0");
  }
  std::optional<PlacedArray> placed = try_placing(stored, reading);
  if (!placed) refuse_open_axes(file, stored, reading);
  if (!reading.reversed) require_even_rise(file, *placed);
  if (placed->is_by_names) {
    placed->array = placed->array.noting("axes' names (as it still does with 'axes: zyx' and a 'layout')");
  } else if (placed->array.axes() == 4 && placed->channels == kAbsent) {
    placed->array = placed->array.noting("time axis");
  }
  return std::move(placed).value();
}

Array as_weights(const ArrayFile& file, const Array& stored, Reading reading) {
  reading.use = Use::weights;
  if (stored.axes() == 5) return as_weights_of_a_layer(file, stored, reading);
  if (stored.axes() > 5) return stored;
  reading.channels_first.reset();
  const bool is_picture =
      stored.axes() == 4 && stored.shape()[0] == 1 && axis_with_role(stored, Dimension::kChannels) == 3;
  PlacedArray placed = place_axes(file, is_picture ? as_saved(stored) : stored, reading);
  if (placed.channels == kAbsent) return placed.in_grid_order();
  // Four axes without names may be those of a 2D layer.
  if (stored.shape()[placed.channels] > 1 || stored.dimensions()[placed.channels].role == 0) return stored;
  placed.channels = kAbsent;
  return placed.in_grid_order();
}

}  // namespace fp64sim
