#include "library/gradient/field_gradient.hpp"

#include <algorithm>
#include <numeric>

#include "engine/parallel/world.hpp"
#include "io/arrays/file_volume.hpp"
#include "io/state/state_format.hpp"
#include "library/arrays.hpp"

namespace fp64sim {

FieldGradient::FieldGradient(const Problem& problem, int field, bool as_given)
    : grid_(problem.grid.box()), field_channels_(problem.fields[field].channels), channels_(field_channels_) {
  const std::map<int, int>& results = problem.gradient.value().results.fields;
  if (results.contains(field)) cotangent_ = results.at(field);
  const auto* source = std::get_if<std::shared_ptr<const ArraySource>>(&problem.fields[field].init);
  const auto* file = source != nullptr ? dynamic_cast<const FileVolume*>(source->get()) : nullptr;
  if (file != nullptr) channels_ = file->channels();
  shape_ = field_shape(problem.grid.shape, channels_);
  if (channels_ == 1) axes_[0] = PlacedArray::kAbsent;
  if (file == nullptr || !as_given) return;
  const PlacedArray& placed = file->placed();
  shape_ = placed.array.shape();
  axes_ = {placed.channels, placed.space[kZ], placed.space[kY], placed.space[kX]};
  reversed_ = placed.reversed;
}

bool FieldGradient::is_volume() const {
  return std::ssize(shape_) == (channels_ > 1 ? 4 : 3) &&
         std::all_of(axes_.begin() + 1, axes_.end(), [](int axis) { return axis >= 0 && axis < 3; });
}

bool FieldGradient::is_in_grid_order() const {
  return is_volume() && reversed_.empty() && std::is_sorted(axes_.begin() + 1, axes_.end());
}

FieldGradient::Places FieldGradient::places_in(const Box& cells) const {
  const BoxCopy::Index4 extent = extent_of(cells, channels_);
  Places places;
  for (int i = 0; i < 4; ++i) {
    places.strides[i] = 1;
    for (int faster = 0; faster < 4; ++faster)
      places.strides[i] *= axes_[faster] > axes_[i] ? extent[faster] : 1;
    if (i == 0 || reversed_.find(kAxisNames[i - 1]) == std::string::npos) continue;
    places.first += (extent[i] - 1) * places.strides[i];
    places.strides[i] *= -1;
  }
  return places;
}

Index FieldGradient::place_of(const Index3& cell, int channel) const {
  const Places places = places_in(grid_);
  return places.first + offset_of(cell, places.strides) + (channels_ == 1 ? 0 : channel * places.strides[0]);
}

void FieldGradient::copy(State& state, const Box& cells, const Box& held, double* array) const {
  const Places places = places_in(held);
  std::vector<double> values;
  for (const Box& slab : slabs(cells, kSlabValues / field_channels_)) {
    values.assign(slab.cells() * field_channels_, 0);
    if (cotangent_) state.read(*cotangent_, 0, slab, values);
    for (auto cell = values.begin(); cell != values.end() && channels_ < field_channels_;
         cell += field_channels_)
      *cell = std::accumulate(cell + 1, cell + field_channels_, *cell);
    copy_on_host({values.data(), interleaved_strides(slab, field_channels_),
                  array + places.first + offset_of(slab.lo - held.lo, places.strides), places.strides,
                  extent_of(slab, channels_)});
  }
}

NdArray FieldGradient::whole(State& state) const {
  return assembled_array(shape_, [&](const NdArray& array) {
    world::agree([&] { copy(state, state.block(), grid_, array.values().data()); });
  });
}

Box FieldGradient::reversed(Box cells) const {
  for (const char letter : reversed_) {
    const auto axis = static_cast<int>(kAxisNames.find(letter));
    cells = cells.with_range(axis, grid_.hi[axis] - cells.hi[axis], grid_.hi[axis] - cells.lo[axis]);
  }
  return cells;
}

Box FieldGradient::in_array(const Box& cells) const {
  return permuted(reversed(cells), inverse({axes_[1], axes_[2], axes_[3]}));
}

void FieldGradient::read(State& state, const Box& part, std::span<double> values) const {
  const Box cells = reversed(permuted(part, {axes_[1], axes_[2], axes_[3]}));
  copy(state, cells, cells, values.data());
}

}  // namespace fp64sim
