#include "library/conv/conv_places.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_memory.hpp"
#include "library/conv/stream/conv_stream.hpp"
#include "library/gpu_arrays.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

ArrayView as_input(const OutputView& out) { return {out.data, out.shape, out.strides, {}, out.gpu}; }

// By the stretches of memory that they span.
bool may_overlap(const ArrayView& a, const ArrayView& b) {
  if (a.data == nullptr || b.data == nullptr || a.gpu != b.gpu) return false;
  const auto span_of = [](const ArrayView& view) {
    const Extents strides = strides_of(view);
    auto first = reinterpret_cast<std::intptr_t>(view.data), last = first;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
      (strides[axis] < 0 ? first : last) += 8 * (view.shape[axis] - 1) * strides[axis];
    return std::pair(first, last + 8);
  };
  return span_of(a).first < span_of(b).second && span_of(b).first < span_of(a).second;
}

// Spreads values in C order over an array with these strides, and returns the end of those taken.
const double* scatter(const double* from, std::span<const Index> count, std::span<const Index> strides,
                      double* to) {
  if (count.size() == 1 && strides[0] == 1) return std::copy_n(from, count[0], to), from + count[0];
  for (Index i = 0; i < count[0]; ++i, to += strides[0]) {
    if (count.size() == 1) {
      *to = *from++;
    } else {
      from = scatter(from, count.subspan(1), strides.subspan(1), to);
    }
  }
  return from;
}

// `out` is not on a GPU.
ConvStream::Write writer_of(const OutputView& out) {
  if (out.write) {
    return [write = out.write](const Region& region, std::span<const double> values) {
      write({region.start, region.count}, values);
    };
  }
  return [data = out.data, strides = strides_of(as_input(out))](const Region& region,
                                                                std::span<const double> values) {
    double* first = data;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) first += region.start[axis] * strides[axis];
    scatter(values.data(), region.count, strides, first);
  };
}

void copy_result(const NdArray& result, const OutputView& out) {
  const NdArray beside = result.gpu() == out.gpu ? result : moved_to(result.view(), out.gpu);
  if (!out.gpu) return writer_of(out)({Extents(out.shape.size()), out.shape}, beside.values());
  copy_on_gpu(numbers_of(beside.view()), numbers_of(as_input(out)));
}

// Without an `out`, it returns a new array on the host.
std::optional<NdArray> convolve_by_slabs(const ArrayView& input, const ArrayView& weights,
                                         const ConvOptions& conv, const Options& options,
                                         const OutputView* out) {
  std::optional<NdArray> result;
  const auto make = [&] {
    ConvJob job = job_for_arrays(input, weights, conv, options);
    if (out != nullptr) require_fit(*out, job);
    return job;
  };
  run_conv_job(make, "an array", Caller::program, [&](ConvJob& job, int member) {
    const WaitStopper stopper({});
    ConvStream stream(job, out != nullptr ? out->chunk : Extents(), Caller::program);
    if (out != nullptr) return stream.run(writer_of(*out));
    const NdArray whole = assembled_array(job.output_shape(), [&](const NdArray& array) {
      stream.run(writer_of({array.values().data(), array.shape()}));
    });
    if (member == 0) result = whole;
  });
  return result;
}

// The plan depends on the values of the weights and the bias, so those go to the host. A result that cannot
// go straight to `out` is made whole first.
std::optional<NdArray> convolve_to(const OutputView* out, ArrayView input, ArrayView weights,
                                   ConvOptions conv, const Options& given) {
  std::vector<NdArray> copies;
  const auto bring_to_host = [&](ArrayView& view) {
    if (!is_on_host(view))
      view = {copies.emplace_back(moved_to(view, {})).values().data(), view.shape, {}, view.labels};
  };
  bring_to_host(weights);
  if (conv.bias) bring_to_host(*conv.bias);
  const std::optional<int> home = input.gpu;
  const Options options = options_for(input, given);
  const bool writes_slabs = out != nullptr && out->write;
  if (home && (writes_slabs || !runs_on(*home, options))) bring_to_host(input);

  const bool rounds = !conv.dtype.ends_with("64");
  const bool by_slabs = input.read || writes_slabs;
  const bool is_straight = out != nullptr && out->gpu == input.gpu && !options.communicator &&
                           !may_overlap(input, as_input(*out)) && (by_slabs || !rounds);
  if (out != nullptr && !is_straight)
    world::agree([&] { require_fit(*out, job_for_arrays(input, weights, conv, options)); });
  const std::optional<NdArray> result = (by_slabs ? convolve_by_slabs : convolve_in_memory)(
      input, weights, conv, options, is_straight ? out : nullptr);
  if (out == nullptr) return result.value().gpu() == home ? result : moved_to(result->view(), home);
  if (result) world::agree([&] { copy_result(*result, *out); });
  return std::nullopt;
}

}  // namespace

Extents require_fit(const OutputView& out, const ConvJob& job) {
  if (out.shape != job.output_shape()) {
    throw ConfigError(fmt::format("out has the shape {}, but the result has {}", shape_text(out.shape),
                                  shape_text(job.output_shape())));
  }
  if (out.write) return {};
  Extents strides = strides_of(as_input(out));
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] == 0 && out.shape[axis] > 1)
      throw ConfigError("out is broadcast, so that its cells share their memory", "give a copy of it");
  }
  return strides;
}

NdArray convolve_from_anywhere(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                               const Options& options) {
  return Session(options).call([&] { return convolve_to(nullptr, input, weights, conv, options).value(); });
}

void convolve_into(const OutputView& out, const ArrayView& input, const ArrayView& weights,
                   const ConvOptions& conv, const Options& options) {
  Session(options).call([&] { convolve_to(&out, input, weights, conv, options); });
}

}  // namespace fp64sim
