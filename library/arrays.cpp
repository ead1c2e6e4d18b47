#include "library/arrays.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>

#include "engine/core/huge_pages.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"
#include "io/arrays/axis_order.hpp"
#include "io/arrays/memory_array.hpp"
#include "kernels/cuda/driver/foreign_memory.hpp"
#include "library/gpu_arrays.hpp"

namespace fp64sim {
namespace {

const Extents& checked(const Extents& shape) {
  if (std::ranges::all_of(shape, [](Index length) { return length >= 0; })) return shape;
  throw ConfigError(fmt::format("an array cannot have the shape {}", shape_text(shape)));
}

std::vector<Dimension> labelled_dimensions(const ArrayView& view) {
  if (!view.labels.empty() && view.labels.size() != view.shape.size()) {
    throw ConfigError(fmt::format("an array of the shape {} cannot have {}", shape_text(view.shape),
                                  counted(std::ssize(view.labels), "label")));
  }
  std::vector<Dimension> dimensions;
  for (const AxisLabel& label : view.labels) {
    const auto attribute = [&](const char* name) {
      return label.attributes.contains(name) ? label.attributes.at(name) : "";
    };
    dimensions.push_back(described_dimension(label.name, attribute, {label.coordinates, label.digits}));
  }
  settle_roles(dimensions);
  return dimensions;
}

Array array_by_slabs(const ArrayView& view) {
  const Extents strides = strides_of(view);
  std::vector<int> slowest_first(strides.size()), places(strides.size());
  std::iota(slowest_first.begin(), slowest_first.end(), 0);
  std::ranges::stable_sort(slowest_first, std::greater(), [&](int axis) { return strides[axis]; });
  Extents shape, chunk;
  std::vector<Dimension> dimensions;
  const std::vector<Dimension> labelled = labelled_dimensions(view);
  for (const int axis : slowest_first) {
    places[axis] = static_cast<int>(shape.size());
    shape.push_back(view.shape[axis]);
    chunk.push_back(axis < std::ssize(view.chunk) ? std::max<Index>(view.chunk[axis], 1) : 1);
    if (!labelled.empty()) dimensions.push_back(labelled[axis]);
  }
  const Array::Reader read = [places, fetch = view.read](const Region& region, std::span<double> values) {
    Slab slab;
    for (const int place : places) {
      slab.start.push_back(region.start[place]);
      slab.count.push_back(region.count[place]);
    }
    fetch(slab, values);
  };
  return Array(
             shape, chunk, [read] { return Array::Reader(read); }, {}, dimensions)
      .transposed(places);
}

// The host gets a copy only if it reads a value.
Array array_on_gpu(const ArrayView& view, const std::optional<NdArray>& owner) {
  struct HostCopy {
    std::optional<NdArray> owner;
    std::mutex mutex;
    std::optional<NdArray> values;
  };
  cuda::wait_for_default_stream(view.gpu.value());
  const auto copy = std::make_shared<HostCopy>();
  copy->owner = owner;
  const auto open = [view, copy] {
    const std::scoped_lock lock(copy->mutex);
    if (!copy->values) copy->values = moved_to(view, {});
    return memory_array(copy->values->values().data(), view.shape, strides_of(copy->values->view()), copy)
        .open();
  };
  FileNotes notes;
  notes.on_gpu = {view.gpu.value(), view.data, strides_of(view)};
  return {view.shape, Extents(view.shape.size(), 1), open, notes, labelled_dimensions(view)};
}

}  // namespace

NdArray::NdArray(std::vector<std::int64_t> shape, std::optional<int> gpu)
    : shape_(std::move(shape)),
      gpu_(gpu),
      size_(element_count(checked(shape_))),
      data_(gpu ? cuda::allocate_on(*gpu, static_cast<Index>(size_)) : allocate_doubles(size_)) {}

Extents strides_of(const ArrayView& view) {
  if (element_count(checked(view.shape)) > 0 && view.data == nullptr && !view.read)
    throw ConfigError("an array's data is a null pointer");
  if (view.strides.size() == view.shape.size()) return view.strides;
  if (!view.strides.empty()) {
    throw ConfigError(fmt::format("an array of the shape {} cannot have the strides {}",
                                  shape_text(view.shape), shape_text(view.strides)));
  }
  Extents strides;
  for (auto rest = view.shape.begin(); rest != view.shape.end();)
    strides.push_back(element_count({++rest, view.shape.end()}));
  return strides;
}

Array borrowed_array(const ArrayView& view) {
  if (view.read) return array_by_slabs(view);
  if (view.gpu) return array_on_gpu(view, {});
  return memory_array(view.data, view.shape, strides_of(view), {}, labelled_dimensions(view));
}

Array copied_array(const ArrayView& view) {
  if (view.read) return array_by_slabs(view);
  if (view.gpu) {
    const NdArray copy = moved_to(view, view.gpu);
    return array_on_gpu({copy.values().data(), view.shape, {}, view.labels, view.gpu}, copy);
  }
  const Array given = borrowed_array(view);
  const auto copy = std::make_shared<const NdArray>(view.shape);
  given.open()({Extents(view.shape.size()), view.shape}, copy->values());
  return memory_array(copy->values().data(), view.shape, strides_of(copy->view()), copy, given.dimensions());
}

ArrayView by_its_labels(const ArrayView& view, std::string_view field) try {
  if (view.labels.empty()) return view;
  const ArrayFile file{.path = fmt::format("the value for {}", field), .in_memory = borrowed_array(view)};
  const PlacedArray placed = place_axes(file, open_array(file), {});
  const Extents strides = strides_of(view);
  ArrayView ordered{view.data, {}};
  const auto add = [&](int axis) {
    ordered.shape.push_back(axis == PlacedArray::kAbsent ? 1 : view.shape[axis]);
    ordered.strides.push_back(axis == PlacedArray::kAbsent ? 0 : strides[axis]);
  };
  for (const int axis : placed.space) add(axis);
  if (placed.channels != PlacedArray::kAbsent && view.shape[placed.channels] > 1) add(placed.channels);
  return ordered;
} catch (const ConfigError& error) {
  throw ConfigError(
      error.cause(),
      "select, sort or interpolate it first, or assign its bare values to take the cells as they lie");
}

Extents field_shape(const Index3& cells, int channels) {
  Extents shape(cells.begin(), cells.end());
  if (channels > 1) shape.push_back(channels);
  return shape;
}

// Added as integers, so that every bit arrives, that of -0 too.
NdArray assembled_array(const Extents& shape, const std::function<void(const NdArray&)>& fill) {
  std::optional<NdArray> own;
  world::agree([&] {
    if (world::is_root() || !world::is_one_process()) own.emplace(shape);
  });
  if (world::is_one_process()) {
    const std::optional<NdArray>* roots = &own;
    world::broadcast_bytes(std::as_writable_bytes(std::span(&roots, 1)));
    NdArray shared = roots->value();
    world::agree([] {});  // all have it, even if the root's `fill` throws
    fill(shared);
    world::agree([] {});
    return shared;
  }
  // The others' values are +0, so a sum of the bits leaves each as it is.
  std::ranges::fill(own.value().values(), 0.0);
  fill(*own);
  constexpr std::size_t kAtOnce = 1 << 20;
  std::vector<std::int64_t> bits;
  for (std::span<double> values = own->values(); !values.empty(); values = values.subspan(bits.size())) {
    bits.resize(std::min(values.size(), kAtOnce));
    std::memcpy(bits.data(), values.data(), sizeof(double) * bits.size());
    world::all_reduce(bits, Combine::sum);
    std::memcpy(values.data(), bits.data(), sizeof(double) * bits.size());
  }
  return *own;
}

std::size_t place_of(std::string_view name, const std::vector<std::string>& names, std::string_view noun) {
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  const std::vector<std::string_view> all(names.begin(), names.end());
  std::string hint = did_you_mean(name, all);
  if (hint.empty() && !all.empty()) hint = "the choices are " + listed(all);
  throw ConfigError(fmt::format("there is no {} {}", noun, in_quotes(name)), hint);
}

void require_level(std::string_view field, int level, int past_levels) {
  if (level >= 0 && level <= past_levels) return;
  throw ConfigError(fmt::format("{} has {}, so there is no level {}", in_quotes(field),
                                counted(past_levels, "past level"), level));
}

}  // namespace fp64sim
