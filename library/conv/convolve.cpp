// A convolution from array to array. The values are copied once on their way in, and once on their way out.
#include "fp64sim/convolve.hpp"

#include <algorithm>
#include <span>

#include "engine/core/float_mode.hpp"
#include "engine/core/log.hpp"
#include "engine/exec/stopping.hpp"
#include "io/state/float32_range.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_memory.hpp"
#include "library/conv/conv_output.hpp"
#include "library/conv/conv_places.hpp"
#include "library/conv/ready_layer.hpp"
#include "library/gpu_arrays.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

// One item of the batch, whatever the array's order of axes.
template <class Number>
StridedView<Number> view_of_item(const PlacedArray& placed, int channel_axis, Number* data,
                                 const Extents& strides, Index item, const Index3& shape, Location location) {
  const auto stride = [&](int axis) { return axis == PlacedArray::kAbsent ? 0 : strides[axis]; };
  const auto [z, y, x] = placed.space;
  return {data + item * stride(placed.batch),
          {{}, shape},
          {stride(channel_axis), stride(z), stride(y), stride(x)},
          location};
}

void round_to_single_precision(const NdArray& array) {
  if (array.gpu()) return require_room_in_float32(round_on_gpu(array));
  const std::span<double> values = array.values();
  constexpr Index kAtOnce = 1 << 14;
  double largest = 0;
#pragma omp parallel for schedule(static) \
    reduction(max                         \
              : largest) if (std::ssize(values) > kDoublesWorthThreads)
  for (Index first = 0; first < std::ssize(values); first += kAtOnce) {
    const DefaultFloatMode mode;
    const std::span<double> part = values.subspan(first, std::min(kAtOnce, std::ssize(values) - first));
    largest = largest_finite(part, largest);
    for (double& value : part) value = static_cast<float>(value);
  }
  require_room_in_float32(largest);
}

ArrayFile as_file(const char* name, const ArrayView& view) {
  return {.path = name, .in_memory = borrowed_array(view)};
}

std::optional<NdArray> convolve_on_rank(ReadyLayer& layer, const ArrayView& input, const OutputView* out) {
  const ConvJob& job = layer.job();
  ConvRun& run = layer.run();
  const Extents from = strides_of(input);
  const Location location = input.gpu ? Location::device : Location::host;
  const auto fill = [&](double* data, const Extents& to) {
    for (Index item = 0; item < job.items(); ++item) {
      run.convolve(view_of_item(job.input, job.input.channels, input.data, from, item,
                                job.layer.input_shape(), location),
                   view_of_item(job.input, job.output_channel_axis(), data, to, item,
                                job.layer.output_shape(), location));
    }
  };
  const auto fill_array = [&](const NdArray& array) {
    fill(array.values().data(), strides_of(array.view()));
  };
  if (out != nullptr) return fill(out->data, require_fit(*out, job)), std::nullopt;
  if (!input.gpu) return assembled_array(job.output_shape(), fill_array);
  const NdArray array(job.output_shape(), input.gpu);
  fill_array(array);
  return array;
}

// One that an earlier call has left, now with these weights and this bias.
std::unique_ptr<ReadyLayer> kept_layer(const ConvKey& key, const ArrayView& weights,
                                       const ConvOptions& conv) {
  std::unique_ptr<ReadyLayer> layer(static_cast<ReadyLayer*>(take_kept(key).release()));
  if (!layer || !layer->take(weights, conv)) return nullptr;
  for (const std::string& warning : layer->job().warnings) log::diagnostic(warning);
  return layer;
}

}  // namespace

ConvJob job_for_arrays(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                       const Options& options) {
  return {{as_file("input", input), as_file("weights", weights),
           conv.bias ? std::optional(as_file("bias", *conv.bias)) : std::nullopt},
          conv,
          options};
}

std::optional<NdArray> convolve_in_memory(const ArrayView& input, const ArrayView& weights,
                                          const ConvOptions& conv, const Options& options,
                                          const OutputView* out) {
  const auto make = [&] {
    ConvJob job = job_for_arrays(input, weights, conv, options);
    if (out != nullptr) require_fit(*out, job);
    return job;
  };
  std::optional<NdArray> output;
  bool single_precision = false;
  const auto work = [&](ReadyLayer& layer, int member) {
    std::optional<NdArray> whole = convolve_on_rank(layer, input, out);
    if (member > 0) return;
    output = std::move(whole);
    single_precision = layer.job().single_precision;
  };

  ConvKey key("layer", conv, options);
  key.add_shape(input);
  key.add_zeros(weights);
  if (std::unique_ptr<ReadyLayer> layer = kept_layer(key, weights, conv)) {
    const WaitStopper stopper({});
    work(*layer, 0);
    keep(key, std::move(layer));
  } else {
    run_conv_job(make, "an array", Caller::program, [&](ConvJob& job, int member) {
      const WaitStopper stopper({});
      auto fresh = std::make_unique<ReadyLayer>(std::move(job), weights, conv);
      work(*fresh, member);
      if (world::size() == 1) keep(key, std::move(fresh));
    });
  }
  if (single_precision) round_to_single_precision(output.value());
  return output;
}

NdArray convolve(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                 const Options& options) {
  if (!is_on_host(input) || !is_on_host(weights) || (conv.bias && !is_on_host(*conv.bias)))
    return convolve_from_anywhere(input, weights, conv, options);
  return Session(options).call([&] { return convolve_in_memory(input, weights, conv, options).value(); });
}

}  // namespace fp64sim
