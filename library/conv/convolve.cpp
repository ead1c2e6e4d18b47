// A convolution from array to array. The values are copied once on their way in, and once on their way out.
#include "fp64sim/convolve.hpp"

#include <algorithm>

#include "engine/exec/stopping.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_run.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

// How far apart an array's values lie, whatever its order of axes.
struct Strides {
  Strides(const ConvJob& job, const ArrayView& view) {
    Extents stored = strides_of(view);
    if (stored.size() < 3) stored.insert(stored.begin(), 3 - stored.size(), 0);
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

ArrayFile as_file(const char* name, const ArrayView& view) {
  return {.path = name, .in_memory = borrowed_array(view)};
}

NdArray convolve_arrays(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                        const Options& options) {
  const WaitStopper stopper({});
  ConvJob job = agreed_conv_job(
      [&] {
        return ConvJob({as_file("input", input), as_file("weights", weights),
                        conv.bias ? std::optional(as_file("bias", *conv.bias)) : std::nullopt},
                       conv, options);
      },
      "an array");
  ConvRun run(job, true);
  std::optional<NdArray> output;
  world::agree([&] { output.emplace(job.output_shape()); });
  if (world::size() > 1) std::ranges::fill(output->values(), 0.0);
  const Strides from(job, input), to(job, output->view());
  for (Index item = 0; item < job.items(); ++item) {
    for (const Index3& tile : run.tiles()) {
      const Box held = run.compute(tile, [&](const Box& wanted, const ConvRun::TakePiece& take) {
        take(wanted, input.data + from.offset(item, wanted.lo), from.cells);
      });
      if (!held.empty()) run.fetch(held, output->values().data() + to.offset(item, held.lo), to.cells);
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
