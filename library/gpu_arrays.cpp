#include "library/gpu_arrays.hpp"

#include <string>

#include "kernels/cuda/driver/foreign_memory.hpp"
#include "kernels/cuda/plain/convert.hpp"
#include "library/arrays.hpp"
#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

double convert_on_gpu(const GpuNumbers& from, const GpuNumbers& to, bool rounds = false) {
  cuda::wait_for_default_stream(from.gpu);
  return cuda::convert(from.gpu, from.shape, {from.data, from.kind, from.bits, from.strides},
                       {to.data, to.kind, to.bits, to.strides}, rounds);
}

bool is_in_c_order(const ArrayView& view) {
  const Extents given = strides_of(view), packed = strides_of({view.data, view.shape});
  for (std::size_t axis = 0; axis < given.size(); ++axis) {
    if (view.shape[axis] > 1 && given[axis] != packed[axis]) return false;
  }
  return true;
}

}  // namespace

Options options_for(const ArrayView& input, Options options) {
  if (!input.gpu) return options;
  cuda::wait_for_default_stream(*input.gpu);
  Options pinned = options;
  if (options.backend.value_or("auto") == kAutoBackend) pinned.backend = fastest_device_backend().name;
  if (!options.devices) pinned.devices = std::to_string(*input.gpu);
  return runs_on(*input.gpu, pinned) ? pinned : options;
}

bool runs_on(int gpu, const Options& options) {
  return options.backend == fastest_device_backend().name && options.devices == std::to_string(gpu) &&
         options.ranks.value_or(1) == 1 && !options.communicator;
}

NdArray moved_to(const ArrayView& view, std::optional<int> gpu) {
  if (!view.gpu && !gpu) {
    const NdArray copy(view.shape);
    borrowed_array(view).open()({Extents(view.shape.size()), view.shape}, copy.values());
    return copy;
  }
  if (view.gpu && gpu && view.gpu != gpu) return moved_to(moved_to(view, {}).view(), gpu);
  if (view.read || !is_in_c_order(view)) {
    const NdArray packed = view.gpu ? widened(numbers_of(view)) : moved_to(view, {});
    return packed.gpu() == gpu ? packed : moved_to(packed.view(), gpu);
  }
  const NdArray copy(view.shape, gpu);
  cuda::copy_doubles(gpu ? *gpu : view.gpu.value(), view.data, copy.values().data(),
                     std::ssize(copy.values()));
  return copy;
}

GpuNumbers numbers_of(const ArrayView& view) {
  constexpr int kFloatKind = 2;
  return {view.gpu.value(), const_cast<double*>(view.data), kFloatKind, 64, view.shape, strides_of(view)};
}

NdArray widened(const GpuNumbers& numbers) {
  const NdArray array(numbers.shape, numbers.gpu);
  convert_on_gpu(numbers, numbers_of(array.view()));
  return array;
}

void copy_on_gpu(const GpuNumbers& from, const GpuNumbers& to) { convert_on_gpu(from, to); }

double round_on_gpu(const NdArray& array) {
  return convert_on_gpu(numbers_of(array.view()), numbers_of(array.view()), true);
}

}  // namespace fp64sim
