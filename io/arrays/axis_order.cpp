#include "io/arrays/axis_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

bool is_space(char role) { return kAxisNames.find(role) != std::string_view::npos; }

struct Placing {
  LayoutChoice layout;
  std::string_view stored;

  // The grid's axis that the file's becomes, or 0 for one of channels or of a batch.
  char letter(int axis) const {
    return axis >= layout.first && axis < layout.first + 3 ? stored[axis - layout.first] : '\0';
  }

  bool suits(const Array& array, Index shortest) const {
    for (int axis = 0; axis < array.axes(); ++axis) {
      const char role = array.dimensions()[axis].role;
      if (is_space(role) && array.shape()[axis] >= shortest && letter(axis) != role) return false;
    }
    return true;
  }
};

// The one in use, unless it misplaces a dimension and another does not. One of length 1 can go anywhere.
Placing best_placing(const Array& array, const Reading& reading) {
  const Placing used{reading.layouts[0], reading.order.stored};
  if (used.suits(array, 2)) return used;
  for (const Index shortest : {1, 2}) {
    for (const LayoutChoice& layout : reading.layouts) {
      if (const Placing same_order{layout, used.stored}; same_order.suits(array, shortest)) return same_order;
      for (const std::string_view stored : kAxisOrders) {
        if (const Placing other{layout, stored}; other.suits(array, shortest)) return other;
      }
    }
  }
  return used;
}

std::string setting(const ArrayFile& file, std::string_view key, std::string_view value) {
  return file.is_in_config() ? fmt::format("'{}: {}'", key, value) : fmt::format("--{} {}", key, value);
}

std::string names_of(const Array& array) {
  std::vector<std::string_view> names;
  for (const Dimension& each : array.dimensions())
    names.push_back(each.name.empty() ? "?" : std::string_view(each.name));
  return listed(names);
}

void warn_of_directions(const ArrayFile& file, const Array& array, const Placing& placing,
                        const std::string& reversed, std::vector<std::string>& warnings) {
  std::vector<std::string_view> falling, letters;
  for (int i = 0; i < 3; ++i) {
    const Dimension& dimension = array.dimensions()[placing.layout.first + i];
    const bool is_reversed = reversed.find(placing.stored[i]) != std::string::npos;
    if (dimension.order == Dimension::Order::falling && !is_reversed) falling.push_back(dimension.name);
    if (dimension.order == Dimension::Order::falling || is_reversed)
      letters.push_back(placing.stored.substr(i, 1));
    if (dimension.order != Dimension::Order::mixed) continue;
    warnings.push_back(file.warning(
        fmt::format("has coordinates along {} that neither rise nor fall throughout",
                    in_quotes(dimension.name)),
        "cells are neighbours in the order in which they are stored: sort them first, or accept it with "
        "'reverse: []'"));
  }
  if (falling.empty()) return;
  warnings.push_back(file.warning(
      fmt::format("has coordinates that fall along {}, but the grid's rise", listed(falling)),
      fmt::format(
          "turn it round with {}, or keep it mirrored with 'reverse: []'",
          setting(file, "reverse", letters.size() == 1 ? listed(letters) : "[" + listed(letters) + "]"))));
}

Array without_first_axis(const Array& array) {
  const auto open = [array] {
    return [read = array.open()](Region region, std::span<double> values) {
      region.start.insert(region.start.begin(), 0);
      region.count.insert(region.count.begin(), 1);
      read(region, values);
    };
  };
  return {{array.shape().begin() + 1, array.shape().end()},
          {array.chunk().begin() + 1, array.chunk().end()},
          open,
          array.notes()};
}

}  // namespace

Array in_grid_order(const Array& array, int first, const AxisOrder& order) {
  std::vector<int> axes(array.axes());
  std::iota(axes.begin(), axes.end(), 0);
  for (const int axis : {kZ, kY, kX})
    axes[first + axis] = first + static_cast<int>(order.stored.find(kAxisNames[axis]));
  Array result = array.transposed(axes);
  for (const char letter : order.reversed)
    result = result.reversed(first + static_cast<int>(kAxisNames.find(letter)));
  return result;
}

bool is_one_time_of_a_volume(const Array& array) {
  if (array.axes() != 4 || array.dimensions()[0].role != 't' || array.shape()[0] != 1) return false;
  const auto is_horizontal = [&](int axis) {
    return array.dimensions()[axis].role == 'y' || array.dimensions()[axis].role == 'x';
  };
  const bool is_plane_of_channels =
      is_horizontal(1) && is_horizontal(2) && !is_space(array.dimensions()[3].role);
  return !is_plane_of_channels;
}

bool ends_in_channels(const Array& array) { return array.axes() == 4 && array.dimensions()[3].role == 'c'; }

Array as_weights(const Array& array, bool is_pytorch, const AxisOrder& order) {
  if (is_pytorch && array.axes() == 5) return in_grid_order(array.transposed({2, 3, 4, 1, 0}), 0, order);
  // tifffile stores weights that are three or four cells wide as one colour picture.
  const bool is_picture = ends_in_channels(array) && array.shape()[0] == 1;
  return in_grid_order(is_picture ? without_first_axis(array) : array.with_three_axes(), 0, order);
}

std::vector<LayoutChoice> weight_layouts(const Array& array, bool is_pytorch) {
  const LayoutChoice tensorflow{"tensorflow", 0}, pytorch{"pytorch", std::max(array.axes() - 3, 0)};
  return is_pytorch ? std::vector{pytorch, tensorflow} : std::vector{tensorflow, pytorch};
}

std::string settings_for_dimensions(const ArrayFile& file, const Array& array, const Reading& reading) {
  const Placing best = best_placing(array.with_three_axes(), reading);
  std::string settings;
  if (best.layout.word != reading.layouts[0].word) settings = setting(file, "layout", best.layout.word);
  if (best.stored != reading.order.stored)
    settings += (settings.empty() ? "" : " and ") + setting(file, "axes", best.stored);
  return settings;
}

std::vector<std::string> input_warnings(const ArrayFile& file, const Array& stored, const Reading& reading) {
  const Array array = stored.with_three_axes();
  std::vector<std::string> warnings = array.notes().warnings;
  const Placing best = best_placing(array, reading);
  if (const std::string settings = settings_for_dimensions(file, array, reading); !settings.empty()) {
    warnings.push_back(file.warning(
        fmt::format("has the dimensions ({}), which are not being read as the axes that they name",
                    names_of(stored)),
        "read it with " + settings));
  }
  for (int axis = 0; axis < array.axes() && !reading.may_take_time_as_space; ++axis) {
    if (array.dimensions()[axis].role != 't' || array.shape()[axis] == 1 || best.letter(axis) == 0) continue;
    warnings.push_back(
        file.warning(fmt::format("has the dimensions ({}), so its {} times become the cells along {}",
                                 names_of(stored), array.shape()[axis], best.letter(axis)),
                     fmt::format("save one time alone; or, if that is meant, say {}",
                                 setting(file, "axes", best.stored))));
  }
  if (!reading.may_run_backwards) warn_of_directions(file, array, best, reading.order.reversed, warnings);
  return warnings;
}

}  // namespace fp64sim
