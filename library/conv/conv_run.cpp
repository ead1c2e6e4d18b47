#include "library/conv/conv_run.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/waiting.hpp"
#include "engine/parallel/communicator.hpp"
#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

// A layer needs no large tile to be quick, and a small one stays in the cache.
constexpr Index kHostTileBytes = 40 << 20, kLayerTileBytes = 12 << 20, kDeviceTileBytes = 1 << 30;
constexpr Index kChannelsOfALayer = 48;
constexpr Index kCopiesInALayer = 4;   // computing a cell takes as long as copying so many
constexpr Index kStencilsInATile = 8;  // along z and y at least, since the cells round it are copied too
constexpr Index kValuesWorthThreads = 1 << 15;
constexpr Index kLine = 8;  // doubles in a cache line
constexpr double kZero = 0;

using Runs = std::vector<StridedRange>;

// Tiles save two whole copies in memory. Nothing is computed twice.
Index3 choose_tile(const ConvJob& job) {
  const Problem& problem = job.lowered.value().problem;
  const Index3& shape = problem.grid.shape;
  const bool has_gpu = would_use_device(job.settings.backend);
  const Index channels =
      problem.fields[ConvProblem::kInput].channels + problem.fields[ConvProblem::kOutput].channels;
  const bool is_layer = channels >= kChannelsOfALayer;
  const Index rows =
      (has_gpu ? kDeviceTileBytes : (is_layer ? kLayerTileBytes : kHostTileBytes)) / 8 / channels / shape[kX];
  const auto cut_evenly = [&](int axis, Index wanted) {
    const ConvAxis& along = job.layer.axes[axis];
    const Index span = along.most_offset() - along.least_offset() + 1;
    const Index longest = std::max(wanted, (is_layer ? kStencilsInATile / 4 : kStencilsInATile) * span);
    // The last tile is computed whole, even beyond the output, so a few more tiles may cost less.
    const auto cost = [&](Index length) {
      return ceil_div(shape[axis], length) * (length * (is_layer ? kCopiesInALayer : 1) + span - 1);
    };
    Index best = std::min(longest, shape[axis]);
    for (Index length = best - 1; length > longest / 2; --length) {
      if (cost(length) < cost(best)) best = length;
    }
    return best;
  };
  const Index planes = cut_evenly(kZ, std::max<Index>(std::llround(std::sqrt(rows)), rows / shape[kY]));
  return {planes, cut_evenly(kY, rows / planes), shape[kX]};
}

// Where the output has too few cells for the ranks, some of them compute cells beyond it.
Index3 shape_for_ranks(const ConvJob& job) {
  const Index3 cells = job.layer.cells();
  if (job.settings.decomposition) return max_each(cells, *job.settings.decomposition);
  try {
    return Decomposition::least_halo(cells, {}, world::size()).shape();
  } catch (const ConfigError&) {
    return max_each(cells, {world::size(), 1, 1});
  }
}

const Problem& problem_for(ConvJob& job, bool in_tiles) {
  Problem& problem = job.lowered.value().problem;
  if (problem.stencils.front().method == Method::direct)
    problem.grid.shape = in_tiles && world::size() == 1 ? choose_tile(job) : shape_for_ranks(job);
  return problem;
}

// Those places of the runs whose `from` lies in a range. It then counts strides from the range's start.
Runs within(const Runs& runs, Index begin, Index end, Index stride) {
  Runs kept;
  for (StridedRange run : runs) {
    if (run.from_step < 0) {
      const Index last = run.count - 1;
      run = {run.from + last * run.from_step, run.to + last * run.to_step, run.count, -run.from_step,
             -run.to_step};
    }
    const auto places_before = [&](Index index) {
      if (index <= run.from) return Index{0};
      return run.from_step == 0 ? run.count : std::min(ceil_div(index - run.from, run.from_step), run.count);
    };
    const Index first = places_before(begin), count = places_before(end) - first;
    if (count > 0) {
      kept.push_back({(run.from + first * run.from_step - begin) * stride, run.to + first * run.to_step,
                      count, run.from_step * stride, run.to_step});
    }
  }
  return kept;
}

// The stretches of an axis that the runs read from. Round a periodic face there are two.
std::vector<std::array<Index, 2>> stretches_read(const Runs& runs) {
  std::vector<std::array<Index, 2>> all;
  for (const StridedRange& run : runs) {
    const Index last = run.from + (run.count - 1) * run.from_step;
    all.push_back({std::min(run.from, last), std::max(run.from, last) + 1});
  }
  std::ranges::sort(all);
  std::vector<std::array<Index, 2>> joined;
  for (const auto& stretch : all) {
    if (joined.empty() || stretch[0] > joined.back()[1]) joined.push_back(stretch);
    joined.back()[1] = std::max(joined.back()[1], stretch[1]);
  }
  return joined;
}

Runs one_by_one(const Runs& runs) {
  Runs places;
  for (const StridedRange& run : runs) {
    for (Index i = 0; i < run.count; ++i)
      places.push_back({run.from + i * run.from_step, run.to + i * run.to_step});
  }
  return places;
}

// For each cache line that the runs touch on one side, a place in it. Long rows need only their first lines.
std::vector<Index> lines_of(const Runs& runs, Index StridedRange::*start, Index StridedRange::*step) {
  constexpr Index kMostPlaces = 256;
  std::vector<Index> places;
  for (const StridedRange& run : runs) {
    for (Index i = 0; i < std::min(run.count, kMostPlaces); ++i) places.push_back(run.*start + i * run.*step);
  }
  std::ranges::sort(places);
  std::vector<Index> lines;
  for (const Index place : places) {
    if (lines.empty() || place >= lines.back() + kLine) lines.push_back(place);
  }
  return lines;
}

template <int locality>
void prefetch(const double* row, const std::vector<Index>& lines) {
  for (const Index line : lines) __builtin_prefetch(row + line, 0, locality);
}

// Calls `move` for each channel's runs along x, plane by plane. A row of the array is finished,
// for all its phases and interleaved channels, while it is in the cache. Rows are too short and too scattered
// for the hardware's prefetcher.
template <class Move>
void for_each_row(const double* array, const double* field, const StridedRange& channels,
                  const std::array<Runs, 3>& runs, const Move& move) {
  const Runs planes = one_by_one(runs[kZ]), rows = one_by_one(runs[kY]);
  const Index interleaved = channels.from_step == 1 ? channels.count : 1;
  const std::vector<Index> array_lines = lines_of(runs[kX], &StridedRange::from, &StridedRange::from_step),
                           field_lines = lines_of(runs[kX], &StridedRange::to, &StridedRange::to_step);
  Index values = 0;
  for (const StridedRange& x : runs[kX])
    values += x.count * channels.count * std::ssize(planes) * std::ssize(rows);
  if (values == 0) return;
  constexpr Index kLinesAhead = 24;
  const Index ahead =
      std::min(ceil_div(kLinesAhead, interleaved * std::ssize(field_lines)), std::ssize(rows));
#pragma omp parallel for collapse(3) schedule(static) if (values > kValuesWorthThreads)
  for (Index z = 0; z < std::ssize(planes); ++z) {
    for (Index first = 0; first < channels.count; first += interleaved) {
      for (Index y = 0; y < std::ssize(rows); ++y) {
        const bool wraps = y + ahead >= std::ssize(rows);
        const StridedRange& later_row = rows[wraps ? y + ahead - std::ssize(rows) : y + ahead];
        const Index skip = wraps && first + interleaved < channels.count ? interleaved : 0;
        for (Index channel = first; channel < first + interleaved; ++channel) {
          const Index from = channel * channels.from_step + planes[z].from,
                      to = channel * channels.to_step + planes[z].to;
          if ((channel - first) % kLine == 0)
            prefetch<2>(array + from + skip * channels.from_step + later_row.from, array_lines);
          prefetch<3>(field + to + skip * channels.to_step + later_row.to, field_lines);
          for (const StridedRange& x : runs[kX]) {
            move(channel, StridedRange{from + rows[y].from + x.from, to + rows[y].to + x.to, x.count,
                                       x.from_step, x.to_step});
          }
        }
      }
    }
  }
}

void copy_rows(const double* from, double* to, const StridedRange& channels,
               const std::array<Runs, 3>& runs) {
  for_each_row(from, to, channels, runs, [=](Index, const StridedRange& x) {
    const double* source = from + x.from;
    double* target = to + x.to;
    if (x.from_step == 1 && x.to_step == 1) return static_cast<void>(std::copy_n(source, x.count, target));
    if (x.to_step == 1) {
#pragma omp simd
      for (Index i = 0; i < x.count; ++i) target[i] = source[i * x.from_step];
      return;
    }
    for (Index i = 0; i < x.count; ++i) target[i * x.to_step] = source[i * x.from_step];
  });
}

}  // namespace

ConvRun::ConvRun(ConvJob& job, bool in_tiles)
    : job_(job), layer_(job.layer), instance_(problem_for(job, in_tiles), nothing_, job.settings) {
  log_gpus_of_ranks(instance_.gpu());
  world::agree([&] { fields_ = {on_host(ConvProblem::kInput), on_host(ConvProblem::kOutput)}; });
}

ConvRun::HostField ConvRun::on_host(int field) {
  if (backend().on_host()) return {};
  const Layout& layout = executor_.layout();
  Buffer copy =
      instance_.backend().allocate(layout.doubles(plan_.problem.fields[field].channels), Memory::pinned);
  double* cells = copy.get() + layout.origin;
  return {std::move(copy), cells};
}

void ConvRun::transfer(int field, bool to_device) {
  if (!fields_[field].copy) return;
  const Layout& layout = executor_.layout();
  double* host = fields_[field].copy.get();
  double* device = executor_.device_cells(field) - layout.origin;
  const BoxCopy copy = linear_copy(to_device ? host : device, to_device ? device : host,
                                   layout.doubles(plan_.problem.fields[field].channels));
  instance_.backend().copy({&copy, 1}, Lane::compute);
}

std::vector<Index3> ConvRun::tiles() const {
  std::vector<Index3> corners;
  for (Index z = 0; z < layer_.cells()[kZ]; z += plan_.problem.grid.shape[kZ]) {
    for (Index y = 0; y < layer_.cells()[kY]; y += plan_.problem.grid.shape[kY]) corners.push_back({z, y, 0});
  }
  return corners;
}

void ConvRun::load(const ReadInput& read) {
  const Layout& layout = executor_.layout();
  const ConvProblem& lowered = job_.lowered.value();
  const std::array<Face, 2> faces{Face{layer_.boundary, nullptr, nullptr},
                                  Face{layer_.boundary, nullptr, nullptr}};
  const bool has_ghosts = lowered.problem.fields[ConvProblem::kInput].has_given_ghosts;
  std::array<Runs, 3> sourced, zeros;
  Index phases_apart = layer_.inputs * layout.channel;
  for (const int axis : {kX, kY, kZ}) {
    const ConvAxis& along = layer_.axes[axis];
    const Index first = lowered.first_input[axis], stride = layout.strides()[axis];
    const Index begin = has_ghosts ? std::max(along.least_offset() - first, -layout.halo[axis]) : 0;
    const Index end = layout.block.extent()[axis] +
                      (has_ghosts ? std::min(along.most_offset() - first, layout.halo[axis]) : 0);
    for (Index phase = 0; phase < along.input_phases(); ++phase) {
      for (Index i = begin; i < end; ++i) {
        const Index index = along.input_index(tile_[axis] + layout.block.lo[axis] + first + i, phase);
        const std::optional<Index> source = source_of(index, along.input(), faces);
        extend(source ? sourced[axis] : zeros[axis], source.value_or(0), phase * phases_apart + i * stride);
      }
    }
    phases_apart *= along.input_phases();
  }

  double* cells = fields_[ConvProblem::kInput].cells;
  std::array<Runs, 3> filled;
  for (const int axis : {kZ, kY, kX}) {
    filled[axis] = within(sourced[axis], 0, layer_.axes[axis].input(), 0);
    filled[axis].insert(filled[axis].end(), zeros[axis].begin(), zeros[axis].end());
  }
  for (const int axis : {kZ, kY, kX}) {
    filled[axis] = zeros[axis];
    // All tiles have the same padding along x, which is slow to write.
    if (axis != kX || std::exchange(padded_along_x_, cells) != cells)
      copy_rows(&kZero, cells, {0, 0, layer_.inputs, 0, layout.channel}, filled);
    filled[axis] = within(sourced[axis], 0, layer_.axes[axis].input(), 0);
  }
  const TakePiece take = [&](const Box& piece, const double* values, const BoxCopy::Index4& strides) {
    std::array<Runs, 3> runs;
    for (const int axis : {kZ, kY, kX})
      runs[axis] = within(sourced[axis], piece.lo[axis], piece.hi[axis], strides[1 + axis]);
    copy_rows(values, cells, {0, 0, layer_.inputs, strides[0], layout.channel}, runs);
  };
  for (const auto& z : stretches_read(sourced[kZ])) {
    for (const auto& y : stretches_read(sourced[kY])) {
      for (const auto& x : stretches_read(sourced[kX])) read({{z[0], y[0], x[0]}, {z[1], y[1], x[1]}}, take);
    }
  }
}

Box ConvRun::compute(const Index3& tile, const ReadInput& read) {
  tile_ = tile;
  const auto find_cells = [&](int field) {
    if (!fields_[field].copy) fields_[field].cells = executor_.device_cells(field);
  };
  world::agree([&] {
    let_watchers_look("the convolution");
    find_cells(ConvProblem::kInput);
    load(read);
    transfer(ConvProblem::kInput, true);
  });
  try {
    executor_.advance(1);
  } catch (const Diverged&) {
    throw AgreedError(ErrorKind::diverged, Position(),
                      "the input holds NaN or infinity, which an FFT would spread to every cell",
                      "replace the missing values first, or choose the method direct");
  }
  find_cells(ConvProblem::kOutput);
  transfer(ConvProblem::kOutput, false);
  executor_.wait();

  Box held = executor_.block().shifted(tile);
  for (const int axis : {kZ, kY, kX}) {
    const Index apart = layer_.axes[axis].output_phases_apart();
    held = held.with_range(axis, held.lo[axis] * apart, held.hi[axis] * apart);
  }
  return intersect(held, {{}, layer_.output_shape()});
}

// Here the runs go from the array to the field, against the values.
void ConvRun::fetch(const Box& cells, double* values, const BoxCopy::Index4& strides) const {
  const Layout& layout = executor_.layout();
  std::array<Runs, 3> computed, whole;
  bool has_gaps = false;  // phases that no tap reaches
  Index phases_apart = layer_.outputs * layout.channel;
  for (const int axis : {kX, kY, kZ}) {
    const ConvAxis& along = layer_.axes[axis];
    for (Index phase = 0; phase < along.output_phases(); ++phase) {
      computed[axis].push_back({along.output_index(tile_[axis] + layout.block.lo[axis], phase),
                                phase * phases_apart, layout.block.extent()[axis],
                                along.output_phases_apart(), layout.strides()[axis]});
    }
    computed[axis] = within(computed[axis], cells.lo[axis], cells.hi[axis], strides[1 + axis]);
    whole[axis] = {{0, 0, cells.extent()[axis], strides[1 + axis], 0}};
    has_gaps |= along.output_phases() < along.output_phases_apart();
    phases_apart *= along.output_phases();
  }
  const auto finish = [&](const double* sums, Index channels_apart, const std::array<Runs, 3>& runs) {
    const StridedRange channels{0, 0, layer_.outputs, strides[0], channels_apart};
    for_each_row(values, sums, channels, runs, [=, this](Index channel, const StridedRange& x) {
      const double bias = job_.bias.empty() ? -0.0 : job_.bias[channel];  // which leaves every bit as it is
      const bool rounds = job_.single_precision;
      if (!rounds && x.from_step == 1 && x.to_step == 1) {
#pragma omp simd
        for (Index i = 0; i < x.count; ++i) values[x.from + i] = sums[x.to + i] + bias;
        return;
      }
      for (Index i = 0; i < x.count; ++i) {
        const double value = sums[x.to + i * x.to_step] + bias;
        values[x.from + i * x.from_step] = rounds ? static_cast<float>(value) : value;
      }
    });
  };
  if (has_gaps) finish(&kZero, 0, whole);
  finish(fields_[ConvProblem::kOutput].cells, layout.channel, computed);
}

}  // namespace fp64sim
