// The gradients of a layer. That of the input is the layer's transpose, that of the weights a Correlation,
// and that of the bias the same for a layer of one tap whose input is 1.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/world.hpp"
#include "fp64sim/convolve.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_memory.hpp"
#include "library/conv/weight_gradient.hpp"
#include "library/gpu_arrays.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

ArrayView all_zeros(const Extents& shape, const std::vector<AxisLabel>& labels = {}) {
  static constexpr double kZero = 0;
  return {&kZero, shape, Extents(shape.size()), labels};
}

// Calls `work` on each rank, with a plan that an earlier call has left if there is one.
void with_gradient_plan(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                        const Options& options,
                        const std::function<void(WeightGradient&, int member)>& work) {
  ConvKey key("gradient", conv, options);
  key.add_shape(input);
  key.add_shape(weights);
  if (std::unique_ptr<KeptConv> kept = take_kept(key)) {
    const WaitStopper stopper({});
    work(static_cast<WeightGradient&>(*kept), 0);
    return keep(key, std::move(kept));
  }
  const auto make = [&] {
    ConvOptions direct = conv;
    direct.method = "direct";
    if (conv.bias) direct.bias = all_zeros(conv.bias->shape);
    ArrayView numbered = all_zeros(weights.shape, weights.labels);
    std::vector<double> numbers;
    if (const Index count = element_count(weights.shape); count > 0 && count <= limits::kWeights) {
      numbers.resize(count);
      std::iota(numbers.begin(), numbers.end(), 0.0);
      numbered = {numbers.data(), weights.shape, {}, weights.labels};
    }
    return job_for_arrays(all_zeros(input.shape, input.labels), numbered, direct, options);
  };
  run_conv_job(make, "gradients", Caller::program, [&](ConvJob& job, int member) {
    const WaitStopper stopper({});
    auto plan = std::make_unique<WeightGradient>(std::move(job));
    work(*plan, member);
    if (world::size() == 1) keep(key, std::move(plan));
  });
}

void require_shape_of_result(const ArrayView& cotangent, const ConvJob& job) {
  if (job.output_channel_axis() != job.input.channels)
    throw ConfigError("the input has no axis for its one channel, but the result has", "give the input one");
  if (const Extents shape = job.output_shape(); cotangent.shape != shape) {
    throw ConfigError(fmt::format("the cotangent has the shape {}, but the layer's result has {}",
                                  shape_text(cotangent.shape), shape_text(shape)));
  }
}

// Adds each cell along one axis to the input's cell that it stands for.
NdArray folded_onto_input(const NdArray& padded, int place, const ConvLayer& layer, int axis, Index first) {
  Extents shape = padded.shape();
  const Index length = std::exchange(shape[place], layer.axes[axis].input());
  const Index inner = element_count({shape.begin() + place + 1, shape.end()});
  std::vector<std::optional<Index>> sources(length);
  for (Index i = 0; i < length; ++i) sources[i] = layer.source_of(axis, first + i);
  NdArray sums(shape);
  std::ranges::fill(sums.values(), 0.0);
  const double* from = padded.values().data();
  for (Index outer = 0; outer < std::ssize(sums.values()); outer += shape[place] * inner) {
    for (const std::optional<Index>& source : sources) {
      for (Index i = 0; source && i < inner; ++i) sums.values()[outer + *source * inner + i] += from[i];
      from += inner;
    }
  }
  return sums;
}

// What the other two gradients need to know of a job.
struct LayerForm {
  ConvLayer layer;
  std::array<int, 3> space;
  int batch;
  int channels;
};

NdArray gradient_of_input(const LayerForm& form, const ArrayView& input, const ArrayView& weights,
                          ArrayView cotangent, ConvOptions conv, const Options& options) {
  std::array<ConvAxis::Reverse, 3> along;
  conv.padding.clear();
  for (const int axis : {kZ, kY, kX}) {
    along[axis] = form.layer.axes[axis].reverse(form.layer.boundary != Rule::zero);
    conv.padding += fmt::format("{}{}:{}", axis > 0 ? "," : "", along[axis].low, along[axis].high);
    conv.output_padding[axis] = along[axis].output_padding;
  }
  conv.transpose = !conv.transpose;
  conv.boundary = "zero";
  conv.center.reset();
  conv.bias.reset();
  cotangent.labels = input.labels;
  for (AxisLabel& label : cotangent.labels) label.coordinates.clear();

  NdArray gradient = convolve(cotangent, weights, conv, options);
  for (const int axis : {kZ, kY, kX}) {
    const int place = form.space[axis];
    if (place == PlacedArray::kAbsent) continue;
    if (along[axis].first == 0 && gradient.shape()[place] == input.shape[place]) continue;
    if (gradient.gpu()) gradient = moved_to(gradient.view(), std::nullopt);
    gradient = folded_onto_input(gradient, place, form.layer, axis, along[axis].first);
  }
  return gradient;
}

NdArray gradient_of_bias(const LayerForm& form, const ArrayView& cotangent, const Options& options) {
  const Extents strides = strides_of(cotangent);
  ArrayView ordered{cotangent.data, {}, {}, {}, cotangent.gpu};
  for (const int axis : {form.batch, form.space[kZ], form.space[kY], form.space[kX], form.channels}) {
    ordered.shape.push_back(axis == PlacedArray::kAbsent ? 1 : cotangent.shape[axis]);
    ordered.strides.push_back(axis == PlacedArray::kAbsent ? 0 : strides[axis]);
  }
  constexpr double kOne = 1;
  const NdArray one = moved_to({&kOne, {1}}, cotangent.gpu);
  ArrayView ones{one.values().data(), ordered.shape, Extents(5), {}, cotangent.gpu};
  ones.shape.back() = 1;
  const Index outputs = form.layer.outputs;
  std::optional<NdArray> gradient;
  with_gradient_plan(ones, all_zeros({1, 1, 1, 1, outputs}), {}, options,
                     [&](WeightGradient& plan, int member) {
                       NdArray own = plan.compute(ones, ordered, {outputs});
                       if (member == 0) gradient = std::move(own);
                     });
  return std::move(gradient).value();
}

// The view as it is if it lies there already, or else of a copy that `holder` keeps.
ArrayView lying_on(std::optional<int> gpu, const ArrayView& view, std::optional<NdArray>& holder) {
  if (view.gpu == gpu && !view.read) return view;
  ArrayView moved = holder.emplace(moved_to(view, gpu)).view();
  moved.labels = view.labels;
  return moved;
}

ConvGradients find_gradients(const ArrayView& input, const ArrayView& weights, const ArrayView& cotangent,
                             const ConvOptions& conv, const WantedGradients& wanted, const Options& options) {
  if (conv.dtype != "float64") throw ConfigError("gradients are float64, so --dtype takes no other value");
  const std::optional<int> gpu =
      cotangent.gpu && runs_on(*cotangent.gpu, options) ? cotangent.gpu : std::nullopt;
  std::optional<NdArray> held_input, held_cotangent;
  const ArrayView dy = lying_on(gpu, cotangent, held_cotangent);
  const ArrayView x = wanted.weights ? lying_on(gpu, input, held_input) : input;

  ConvGradients found;
  std::optional<LayerForm> form;
  with_gradient_plan(x, weights, conv, options, [&](WeightGradient& plan, int member) {
    const ConvJob& job = plan.job();
    world::agree([&] { require_shape_of_result(dy, job); });
    if (member == 0) form = {job.layer, job.input.space, job.input.batch, job.input.channels};
    if (!wanted.weights) return;
    NdArray own = plan.compute(x, dy, weights.shape);
    if (member == 0) found.weights = std::move(own);
  });
  if (wanted.input) found.input = gradient_of_input(form.value(), input, weights, dy, conv, options);
  if (wanted.bias) found.bias = gradient_of_bias(form.value(), dy, options);
  for (std::optional<NdArray>* each : {&found.input, &found.weights, &found.bias}) {
    if (*each && (*each)->gpu() != cotangent.gpu) *each = moved_to((*each)->view(), cotangent.gpu);
  }
  return found;
}

}  // namespace

std::vector<std::int64_t> convolved_shape(const std::vector<std::int64_t>& input,
                                          const std::vector<std::int64_t>& weights, const ConvOptions& conv) {
  ConvOptions direct = conv;
  direct.method = "direct";
  return Session({}).call(
      [&] { return job_for_arrays(all_zeros(input), all_zeros(weights), direct, {}).output_shape(); });
}

ConvGradients convolve_gradients(const ArrayView& input, const ArrayView& weights, const ArrayView& cotangent,
                                 const ConvOptions& conv, const WantedGradients& wanted,
                                 const Options& options) {
  return Session(options).call([&] {
    return find_gradients(input, weights, cotangent, conv, wanted, options_for(cotangent, options));
  });
}

}  // namespace fp64sim
