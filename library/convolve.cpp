// A convolution from array to array. The values are copied once on their way in, and once on their way out.
#include "fp64sim/convolve.hpp"

#include <algorithm>
#include <cmath>

#include "engine/run/box_copy.hpp"
#include "engine/run/stopping.hpp"
#include "library/arrays.hpp"
#include "library/conv_job.hpp"
#include "library/prepare.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

constexpr Index kTileBytes = 40 << 20;
constexpr Index kStencilsInATile = 8;  // along z and y at least, since the cells round it are copied too

// How far apart an array's values lie, whatever its order of axes.
struct Strides {
  Strides(const ConvJob& job, const ArrayView& view) {
    Extents stored = strides_of(view);
    if (stored.size() == 3) stored.insert(job.layout.channels_first ? stored.begin() : stored.end(), 0);
    if (stored.size() == 4) stored.insert(stored.begin(), 0);
    const int first = job.layout.channels_first ? 2 : 1;
    const Index3 space = job.as_in_grid({stored[first], stored[first + 1], stored[first + 2]});
    item = stored[0];
    cells = {stored[job.layout.channels_first ? 1 : 4], space[kZ], space[kY], space[kX]};
  }

  Index offset(Index number, const Index3& cell) const { return number * item + offset_of(cell, cells); }

  Index item;
  BoxCopy::Index4 cells;  // by channel, z, y and x
};

// The host takes a large input a tile at a time, which saves two whole copies in memory. The cells round a
// tile go where the zeros beyond a wall would be, so nothing is computed twice. A GPU's kernels do not read
// those zeros, so it takes the whole input, and so do several ranks.
Index3 choose_tile(const ConvJob& job) {
  const Index3& shape = job.problem.grid.shape;
  const std::string& backend = job.settings.backend;
  if (world::size() > 1 || backend == "cuda" || (backend == "auto" && !cuda::survey_gpus().fault))
    return shape;
  const Index channels = job.problem.fields[ConvJob::kInput].channels + job.outputs();
  const Index rows = kTileBytes / (8 * channels * shape[kX]);
  const Stencil& stencil = job.problem.stencils[0];
  const auto cut_evenly = [&](int axis, Index wanted) {
    const Index longest = std::max(wanted, kStencilsInATile * stencil.shape[axis] * stencil.dilation[axis]);
    return ceil_div(shape[axis], ceil_div(shape[axis], longest));
  };
  const Index planes = cut_evenly(kZ, std::max<Index>(std::llround(std::sqrt(rows)), rows / shape[kY]));
  return {planes, cut_evenly(kY, rows / planes), shape[kX]};
}

// `tile` is in the input's cells, and the executor counts from its corner.
void write_input(Executor& executor, const ConvJob& job, const Box& tile, const Index3& reach,
                 const double* item, const Strides& from) {
  constexpr double kZero = 0;
  const Index3 back = Index3{} - tile.lo;
  const Box read = executor.block().shifted(tile.lo).grown(reach);
  const Box present = intersect(read, job.problem.grid.box());
  executor.write(ConvJob::kInput, 0, present.shifted(back), item + from.offset(0, present.lo), from.cells);
  for (const Box& wall : subtract(read, present))
    executor.write(ConvJob::kInput, 0, wall.shifted(back), &kZero, {});
}

// The kept cells of the executor's output, to their places in an item of the result.
void read_output(Executor& executor, const ConvJob& job, const Box& tile, double* item, const Strides& to) {
  const Box indices = job.kept.within(executor.block().shifted(tile.lo));
  if (indices.empty()) return;
  const auto cells_of = [&](const Box& box) {
    constexpr Index3 kOne{1, 1, 1};
    return Box{job.kept.cell(box.lo) - tile.lo, job.kept.cell(box.hi - kOne) + kOne - tile.lo};
  };
  if (job.kept.stride == Index3{1, 1, 1})
    return executor.read(ConvJob::kOutput, 0, cells_of(indices), item + to.offset(0, indices.lo), to.cells);

  std::vector<double> plane;
  for (Index z = indices.lo[kZ]; z < indices.hi[kZ]; ++z) {
    const Box part = indices.with_range(kZ, z, z + 1);
    const Box cells = cells_of(part);
    plane.resize(cells.cells() * job.outputs());
    BoxCopy::Index4 from = packed_strides(cells);
    executor.read(ConvJob::kOutput, 0, cells, plane.data(), from);
    from = {from[0], 0, from[2] * job.kept.stride[kY], job.kept.stride[kX]};
    copy_on_host(
        {plane.data(), from, item + to.offset(0, part.lo), to.cells, extent_of(part, job.outputs())});
  }
}

std::vector<Box> tiles_of(const Index3& shape, const Index3& tile) {
  std::vector<Box> tiles;
  for (Index z = 0; z < shape[kZ]; z += tile[kZ]) {
    for (Index y = 0; y < shape[kY]; y += tile[kY]) tiles.push_back(Box{{}, tile}.shifted({z, y, 0}));
  }
  return tiles;
}

NdArray convolve_arrays(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                        const Options& options) {
  const WaitStopper stopper({});
  const ConvJob job = agreed_conv_job(
      [&] {
        return ConvJob({.path = "input", .in_memory = borrowed_array(input)},
                       {.path = "weights", .in_memory = borrowed_array(weights)}, conv, options);
      },
      "an array");
  Problem problem = job.problem;
  problem.grid.shape = choose_tile(job);
  const Recording nothing;
  std::optional<Plan> plan;
  std::optional<NdArray> output;
  world::agree([&] {
    plan.emplace(make_plan(problem, nothing));
    output.emplace(job.output_shape());
  });
  Prepared prepared = prepare(*plan, job.settings);
  log_gpus_of_ranks(prepared.gpu);
  Executor executor(*plan, prepared.placement, *prepared.backend, std::move(prepared.kernels));
  if (world::size() > 1) std::ranges::fill(output->values(), 0.0);
  const Strides from(job, input), to(job, output->view());
  const std::vector<Box> tiles = tiles_of(job.problem.grid.shape, problem.grid.shape);
  const Index3 reach = tiles.size() > 1 ? plan->fields[ConvJob::kInput].reach : Index3{};
  for (Index item = 0; item < job.items(); ++item) {
    for (const Box& tile : tiles) {
      world::agree([&] { let_watchers_look("the convolution"); });
      write_input(executor, job, tile, reach, input.data + from.offset(item, {}), from);
      executor.advance(1);
      read_output(executor, job, tile, output->values().data() + to.offset(item, {}), to);
    }
  }
  combine_over_ranks(output->values());
  return *output;
}

}  // namespace

NdArray convolve(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                 const Options& options) {
  return Session(options).call([&] { return convolve_arrays(input, weights, conv, options); });
}

}  // namespace fp64sim
