// Python's arrays as the library's, and back.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <variant>
#include <vector>

#include "fp64sim/array.hpp"
#include "library/gpu_arrays.hpp"

namespace fp64sim::python {

// fp64sim.DeviceArray: another library's array on a GPU, or a result there.
struct DeviceArray {
  nanobind::ndarray<> tensor;  // which keeps the memory
  GpuNumbers numbers;
};

// An array that Python reads or writes a slab at a time. Copies keep its function, and need no GIL.
struct Slabs {
  ArrayView source;
  OutputView target;
};

// All hold doubles.
using Values = std::variant<DeviceArray, Slabs, nanobind::ndarray<const double, nanobind::device::cpu>>;
using Input = std::pair<Values, std::vector<AxisLabel>>;
using Output = std::variant<DeviceArray, Slabs, nanobind::ndarray<double, nanobind::device::cpu>>;

// These need no GIL.
ArrayView view_of(const Input& input);
OutputView view_of(const Output& output);

// A NumPy array, or a DeviceArray. It shares the values.
nanobind::object to_python(const NdArray& array);

void bind_arrays(nanobind::module_& module);

}  // namespace fp64sim::python
