// A convolution from array to array. The values are copied once on their way in, and once on their way out.
#include "fp64sim/convolve.hpp"

#include <algorithm>
#include <span>

#include "engine/exec/stopping.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_run.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

// One item of the batch, whatever the array's order of axes.
template <class Number>
StridedView<Number> view_of_item(const ConvJob& job, Number* data, Extents strides, Index item,
                                 const Index3& shape) {
  const bool channels_first = job.layout.channels_first;
  if (strides.size() < 3) strides.insert(strides.begin(), 3 - strides.size(), 0);
  if (strides.size() == 3) strides.insert(channels_first ? strides.begin() : strides.end(), 0);
  if (strides.size() == 4) strides.insert(strides.begin(), 0);
  const int first = channels_first ? 2 : 1;
  const Index3 space = job.as_in_grid({strides[first], strides[first + 1], strides[first + 2]});
  return {data + item * strides[0],
          {{}, shape},
          {strides[channels_first ? 1 : 4], space[kZ], space[kY], space[kX]}};
}

void round_to_single_precision(std::span<double> values) {
#pragma omp parallel for schedule(static) if (std::ssize(values) > kDoublesWorthThreads)
  for (Index i = 0; i < std::ssize(values); ++i) values[i] = static_cast<float>(values[i]);
}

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
  const Extents from = strides_of(input), to = strides_of(output->view());
  for (Index item = 0; item < job.items(); ++item) {
    run.convolve(view_of_item(job, input.data, from, item, job.layer.input_shape()),
                 view_of_item(job, output->values().data(), to, item, job.layer.output_shape()));
  }
  if (job.single_precision) round_to_single_precision(output->values());
  combine_over_ranks(output->values());
  return *output;
}

}  // namespace

NdArray convolve(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                 const Options& options) {
  return Session(options).call([&] { return convolve_arrays(input, weights, conv, options); });
}

}  // namespace fp64sim
