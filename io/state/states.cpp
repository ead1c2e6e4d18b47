#include "io/state/states.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/float32_range.hpp"
#include "io/state/state_copy.hpp"

namespace fp64sim {
namespace {

Index3 ceil_div(const Index3& a, const Index3& b) {
  return {fp64sim::ceil_div(a[0], b[0]), fp64sim::ceil_div(a[1], b[1]), fp64sim::ceil_div(a[2], b[2])};
}

StateHeader header_for(const StateSaver& saver, const Grid& grid, const Instant& now) {
  return {now.step, now.time, now.dt, grid.spacing, grid.origin, saver.config, {}, saver.digest};
}

// `box` counts kept cells. Whole rows are fetched, many at a time, since each fetch from a GPU has its price.
void read_strided(State& state, int field, int channels, const Index3& stride, const Box& box,
                  std::span<double> values) {
  const auto unstrided = [&](const Index3& cell) {
    return Index3{cell[kZ] * stride[kZ], cell[kY] * stride[kY], cell[kX] * stride[kX]};
  };
  const Index skipped = stride[kY] * stride[kX] * channels;
  const Index most_cells = std::clamp<Index>(kSlabValues / skipped, 1, box.extent()[kY] * box.extent()[kX]);
  std::vector<double> dense;
  auto out = values.begin();
  for (const Box& part : slabs(box, most_cells)) {
    const Box source{unstrided(part.lo), unstrided(part.hi - Index3{1, 1, 1}) + Index3{1, 1, 1}};
    const Index3 extent = source.extent();
    dense.resize(source.cells() * channels);
    state.read(field, 0, source, dense);
    for (Index y = 0; y < extent[kY]; y += stride[kY]) {
      for (Index x = 0; x < extent[kX]; x += stride[kX]) {
        out = std::copy_n(dense.begin() + (y * extent[kX] + x) * channels, channels, out);
      }
    }
  }
}

StateContents contents_of(const Problem& problem, const StateHeader& header, const Index3& stride,
                          State& state) {
  const auto read = [&problem, &state, arrays = header.arrays, stride](std::size_t number, const Box& box,
                                                                       std::span<double> values) {
    const StoredArray& array = arrays[number];
    const int field = field_number(problem, array.field);
    if (product(stride) == 1) {
      state.read(field, array.level, box, values);
    } else {
      read_strided(state, field, array.channels, stride, box, values);
    }
  };
  const Box block = state.block();
  return {header, {{ceil_div(block.lo, stride), ceil_div(block.hi, stride)}, read}};
}

// Collective.
void widen_what_float32_cannot_hold(StateContents& contents) {
  std::vector<double> values;
  for (std::size_t number = 0; number < contents.header.arrays.size(); ++number) {
    StoredArray& array = contents.header.arrays[number];
    double largest = 0;
    world::agree([&] {
      if (contents.share.block.empty()) return;
      for (const Box& slab : slabs(contents.share.block, kSlabValues / array.channels)) {
        values.resize(slab.cells() * array.channels);
        contents.share.read(number, slab, values);
        largest = largest_finite(values, largest);
      }
    });
    largest = largest_on_any_rank(largest);
    if (fits_float32(largest)) continue;
    array.single_precision = false;
    log::detail(fmt::format("the snapshot of step {} has {} in float64, since its largest size is {:.3g}",
                            contents.header.step, array.field, largest));
  }
}

std::vector<StoredArray> checkpoint_arrays(const Problem& problem, bool is_fresh) {
  std::vector<StoredArray> arrays;
  for (const Field& field : problem.fields) {
    for (int level = 0; level <= field.past_levels && !field.scratch; ++level) {
      arrays.push_back({field.name, level, problem.grid.shape, field.channels});
    }
  }
  if (!is_fresh) return arrays;
  for (const int number : problem.refresh.fields) {
    const Field& field = problem.fields[number];
    arrays.push_back({field.name, State::kCarried, problem.grid.shape, field.channels});
  }
  return arrays;
}

std::vector<StoredArray> snapshot_arrays(const Problem& problem, const Snapshots& settings) {
  std::vector<StoredArray> arrays;
  for (const int number : settings.fields) {
    const Field& field = problem.fields[number];
    arrays.push_back({field.name, 0, ceil_div(problem.grid.shape, settings.stride), field.channels,
                      settings.single_precision});
  }
  return arrays;
}

}  // namespace

StateHeader StateSaver::checkpoint_header(const Instant& now) const {
  StateHeader header = header_for(*this, problem.grid, now);
  if (problem.time.varies) header.is_shortened = now.is_shortened;
  header.arrays = checkpoint_arrays(problem, false);
  return header;
}

StateContents StateSaver::checkpoint(State& state) const {
  StateHeader header = checkpoint_header(state.now());
  header.arrays = checkpoint_arrays(problem, state.is_fresh());
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    const Scalar& scalar = problem.scalars[number];
    if (scalar.is_saved()) header.scalars.push_back({scalar.name, state.scalar(number)});
    if (state.is_fresh() && is_refreshed_scalar(problem, number))
      header.scalars.push_back({carried_name(scalar.name), state.carried_scalar(number)});
    if (scalar.kind == Scalar::Kind::note) header.notes.push_back({scalar.name, state.scalar(number)});
  }
  return contents_of(problem, header, {1, 1, 1}, state);
}

void StateSaver::save_checkpoint(const std::filesystem::path& path, State& state) const {
  const StateContents contents = checkpoint(state);
  write_state_file(path, contents.header, contents.share);
}

StateContents StateSaver::snapshot(const Snapshots& settings, State& state) const {
  StateHeader header = header_for(*this, strided(problem.grid, settings.stride), state.now());
  header.arrays = snapshot_arrays(problem, settings);
  Index3 stride{};  // no longer than the axis, so that products of strides stay small
  for (int axis = 0; axis < 3; ++axis)
    stride[axis] = std::min(settings.stride[axis], problem.grid.shape[axis]);
  StateContents contents = contents_of(problem, header, stride, state);
  if (settings.single_precision) widen_what_float32_cannot_hold(contents);
  return contents;
}

double background_bytes(const Problem& problem, const Recording& recording, int ranks) {
  double values = values_in_copy(checkpoint_arrays(problem, true), ranks);
  if (const auto& snapshots = recording.snapshots; snapshots && !snapshots->compress)
    values = std::max(values, values_in_copy(snapshot_arrays(problem, *snapshots), ranks));
  return values * sizeof(double);
}

void require_past_levels(const StateFile& file, const Field& field, std::string_view hint) {
  for (int level = 1; level <= field.past_levels; ++level) {
    if (file.header().find(field.name, level) != nullptr) continue;
    throw ConfigError(fmt::format("this config reads {}[t-{}], which {} does not hold", field.name, level,
                                  file.path().string()),
                      hint);
  }
}

void load_field(const StateFile& file, const Problem& problem, const Field& field, State& state) {
  for (int level = 0; level <= field.past_levels; ++level) {
    load_array(file, *file.header().find(field.name, level), field_number(problem, field.name), state);
  }
  const int number = field_number(problem, field.name);
  const StoredArray* carried = file.header().find(field.name, State::kCarried);
  if (carried != nullptr && is_refreshed(problem, number)) load_array(file, *carried, number, state);
}

std::optional<double> stored_scalar(const StateHeader& header, const Problem& problem, int number) {
  const std::string& name = problem.scalars[number].name;
  const std::optional<double> carried = header.scalar(carried_name(name));
  return carried && is_refreshed_scalar(problem, number) ? carried : header.scalar(name);
}

bool lacks_refresh(const StateHeader& header, const Problem& problem) {
  const Refresh& refresh = problem.refresh;
  if (!refresh.fields.empty())
    return header.find(problem.fields[refresh.fields[0]].name, State::kCarried) == nullptr;
  return !refresh.scalars.empty() && !header.scalar(carried_name(problem.scalars[refresh.scalars[0]].name));
}

Grid strided(const Grid& grid, const Index3& stride) {
  Grid kept = grid;
  kept.shape = ceil_div(grid.shape, stride);
  for (int axis = 0; axis < 3; ++axis) {
    kept.spacing[axis] *= static_cast<double>(stride[axis]);
    kept.origin[axis] -= (kept.spacing[axis] - grid.spacing[axis]) / 2;
  }
  return kept;
}

int field_number(const Problem& problem, std::string_view name) {
  return static_cast<int>(std::ranges::find(problem.fields, name, &Field::name) - problem.fields.begin());
}

}  // namespace fp64sim
