#include "library/conv/ready_layer.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "library/arrays.hpp"
#include "library/conv/conv_method.hpp"

namespace fp64sim {
namespace {

// Laid out like the view, but each value is its own offset. It is read one value at a time.
Array array_of_offsets(const ArrayView& view) {
  const Array::Reader read = [strides = strides_of(view)](const Region& region, std::span<double> into) {
    into.front() = static_cast<double>(
        std::inner_product(strides.begin(), strides.end(), region.start.begin(), Index{0}));
  };
  const Array given = borrowed_array(view);
  return {view.shape, given.chunk(), [read] { return Array::Reader(read); }, {}, given.dimensions()};
}

}  // namespace

ReadyLayer::ReadyLayer(ConvJob&& job, const ArrayView& weights, const ConvOptions& conv)
    : job_(std::move(job)), run_(job_) {
  const Array offsets = as_weights({.path = "weights"}, array_of_offsets(weights), job_.reading);
  const auto offset_at = [read = offsets.open()](const Extents& place) {
    double offset = 0;
    read({place, Extents(place.size(), 1)}, {&offset, 1});
    return static_cast<Index>(offset);
  };
  const Index first = first_weight_ = offset_at(Extents(offsets.axes()));
  for (int axis = 0; axis < offsets.axes(); ++axis) {
    Extents next(offsets.axes());
    next[axis] = offsets.shape()[axis] > 1 ? 1 : 0;
    Index& stride = weight_strides_[axis] = offset_at(next) - first;
    if (axis > kX || conv.flip == conv.transpose) continue;
    first_weight_ += (offsets.shape()[axis] - 1) * stride;
    stride = -stride;
  }
  if (conv.transpose) std::swap(weight_strides_[3], weight_strides_[4]);
  if (job_.lowered.value().is_by_fft()) transformed_ = borrowed_array(weights).values();
}

bool ReadyLayer::take(const ArrayView& weights, const ConvOptions& conv) {
  const ConvProblem& lowered = job_.lowered.value();
  WeightArgument& argument = *lowered.stencil().argument;
  WeightArgument next{argument.revision + 1, weights.data + first_weight_, weight_strides_};
  if (lowered.seeks_factors && !take_factors(next)) return false;
  if (conv.bias) {
    const Extents& shape = conv.bias->shape;
    const Extents strides = strides_of(*conv.bias);
    run_.set_bias(conv.bias->data,
                  shape.empty() ? 0 : strides[std::ranges::max_element(shape) - shape.begin()]);
  }
  if (lowered.is_by_fft()) {
    std::vector<double> values = borrowed_array(weights).values();
    if (std::memcmp(values.data(), transformed_.data(), sizeof(double) * values.size()) == 0) return true;
    transformed_ = std::move(values);
  }
  argument = next;
  return true;
}

// The plan's lines have left their zeros out.
bool ReadyLayer::take_factors(WeightArgument& weights) {
  const Stencil& stencil = job_.lowered.value().stencil();
  const std::optional<Factors> factors = factors_of(stencil.shape, weights);
  if (!factors || !stencil.factors) return !factors && !stencil.factors;
  const Index longest = std::ranges::max(stencil.shape);
  const auto is_zero = [](double weight) { return weight == 0; };
  lines_.resize(3 * longest);
  for (const int axis : {kZ, kY, kX}) {
    if (!std::ranges::equal((*factors)[axis], (*stencil.factors)[axis], {}, is_zero, is_zero)) return false;
    std::ranges::copy((*factors)[axis], &lines_[axis * longest]);
  }
  weights = {weights.revision, lines_.data(), {1, 1, 1, longest}};
  return true;
}

}  // namespace fp64sim
