#include "python/bindings/arrays.hpp"

#include <nanobind/stl/string.h>

#include <algorithm>
#include <memory>
#include <string>
#include <thread>
#include <tuple>

#include "python/bindings/calls.hpp"

namespace fp64sim::python {
namespace {

namespace nb = nanobind;

using Counts = std::vector<std::int64_t>;

template <class Tensor>
std::pair<Counts, Counts> shape_and_strides(const Tensor& tensor) {
  return {{tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()},
          {tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()}};
}

DeviceArray device_array(const nb::ndarray<>& tensor) {
  const auto [shape, strides] = shape_and_strides(tensor);
  return {tensor,
          {tensor.device_id(), tensor.data(), tensor.dtype().code, tensor.dtype().bits, shape, strides}};
}

nb::capsule keeper_of(const NdArray& array) {
  return {new NdArray(array), [](void* kept) noexcept { delete static_cast<NdArray*>(kept); }};
}

// In C order, in the memory of `room`.
DeviceArray device_array(const NdArray& room, const Counts& shape, nb::dlpack::dtype type) {
  const std::vector<std::size_t> lengths(shape.begin(), shape.end());
  return device_array(nb::ndarray<>(room.values().data(), lengths.size(), lengths.data(), keeper_of(room),
                                    nullptr, type, nb::device::cuda::value, room.gpu().value()));
}

DeviceArray device_array(const NdArray& array) {
  return device_array(array, array.shape(), nb::dtype<double>());
}

ArrayView doubles_of(const DeviceArray& array) {
  if (array.tensor.dtype() != nb::dtype<double>())
    throw ConfigError("an array on a GPU must be widened first");
  const GpuNumbers& numbers = array.numbers;
  return {static_cast<const double*>(numbers.data), numbers.shape, numbers.strides, {}, numbers.gpu};
}

// As NumPy names it. Empty for a type that cannot be widened.
std::string type_name(const DeviceArray& array) {
  using Code = nb::dlpack::dtype_code;
  const auto [code, bits, lanes] = array.tensor.dtype();
  const std::string size = std::to_string(bits);
  if (lanes != 1 || (bits != 8 && bits != 16 && bits != 32 && bits != 64)) return "";
  switch (static_cast<Code>(code)) {
    case Code::Int:
      return "int" + size;
    case Code::UInt:
      return "uint" + size;
    case Code::Float:
      return bits > 8 ? "float" + size : "";
    case Code::Bfloat:
      return bits == 16 ? "bfloat16" : "";
    case Code::Bool:
      return bits == 8 ? "bool" : "";
    default:
      return "";
  }
}

DeviceArray as_doubles(const DeviceArray& array) {
  if (array.tensor.dtype() == nb::dtype<double>()) return array;
  return device_array(without_gil([&] { return widened(array.numbers); }));
}

// Two floats fit where a double does.
DeviceArray as_floats(const DeviceArray& array) {
  const NdArray room({static_cast<std::int64_t>(array.tensor.size() + 1) / 2}, array.numbers.gpu);
  DeviceArray floats = device_array(room, array.numbers.shape, nb::dtype<float>());
  without_gil([&] { copy_on_gpu(array.numbers, floats.numbers); });
  return floats;
}

// A view whose shape differs only in axes of length 1.
DeviceArray with_unit_axes(const DeviceArray& array, const std::vector<std::size_t>& shape) {
  Counts strides(shape.size());
  for (std::size_t axis = 0, old = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (array.numbers.shape.at(old) == 1) ++old;
    strides[axis] = array.numbers.strides[old++];
  }
  return device_array(nb::ndarray<>(array.numbers.data, shape.size(), shape.data(), nb::cast(array),
                                    strides.data(), array.tensor.dtype(), nb::device::cuda::value,
                                    array.numbers.gpu));
}

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(
      module, "DeviceArray",
      "An array on a GPU. Any library takes it by DLPack, as in torch.from_dlpack(array);\n"
      "numpy.asarray(array) copies it to the host.")
      .def("__init__", [](DeviceArray* place,
                          const nb::ndarray<>& tensor) { new (place) DeviceArray(device_array(tensor)); })
      .def_prop_ro("shape", [](const DeviceArray& self) { return nb::tuple(nb::cast(self.numbers.shape)); })
      .def_prop_ro("ndim", [](const DeviceArray& self) { return self.numbers.shape.size(); })
      .def_prop_ro("dtype", type_name)
      .def("_with_unit_axes", with_unit_axes)
      .def("_as_doubles", as_doubles)
      .def("_as_floats", as_floats)
      .def("_fill",
           [](const DeviceArray& self, const Input& values) {
             const ArrayView view = view_of(values);
             const int gpu = self.numbers.gpu;
             without_gil([&] {
               if (view.gpu == gpu) return copy_on_gpu(numbers_of(view), self.numbers);
               copy_on_gpu(numbers_of(moved_to(view, gpu).view()), self.numbers);
             });
           })
      .def("__dlpack_device__",
           [](const DeviceArray& self) { return std::pair(nb::device::cuda::value, self.numbers.gpu); })
      // The values are ready on any stream.
      .def("__dlpack__",
           [](const DeviceArray& self, const nb::kwargs& options) {
             return nb::cast(nb::ndarray<nb::array_api>(self.tensor), nb::rv_policy::reference)
                 .attr("__dlpack__")(**options);
           })
      .def("__array__",
           [](const DeviceArray& self, const nb::args&, const nb::kwargs&) {
             const DeviceArray doubles = as_doubles(self);
             const ArrayView view = doubles_of(doubles);
             const nb::object copy = to_python(without_gil([&] { return moved_to(view, {}); }));
             return type_name(self) == "float32" ? copy.attr("astype")("float32") : copy;
           })
      .def("__repr__", [](const nb::handle& self) {
        return nb::str("<fp64sim.DeviceArray of {} {} on GPU {}>")
            .format(self.attr("shape"), self.attr("dtype"), nb::cast<const DeviceArray&>(self).numbers.gpu);
      });
}

// For any thread, without the GIL.
class HeldFunction {
 public:
  explicit HeldFunction(const nb::callable& function)
      : function_(new nb::callable(function), [maker = std::this_thread::get_id()](nb::callable* held) {
          const auto release = [](void* given) {
            delete static_cast<nb::callable*>(given);
            return 0;
          };
          // A rank's thread must not wait for the GIL, since whoever ends a simulation holds it and waits
          // too.
          if (std::this_thread::get_id() != maker && Py_AddPendingCall(release, held) == 0) return;
          const nb::gil_scoped_acquire gil;
          release(held);
        }) {}

  template <class Work>
  void use(const char* doing, const Work& work) const {
    const nb::gil_scoped_acquire gil;
    try {
      work(*function_);
    } catch (const nb::python_error& error) {
      throw MachineError(std::string("cannot ") + doing + " a slab: " + nb::repr(error.value()).c_str());
    }
  }

 private:
  std::shared_ptr<const nb::callable> function_;
};

Slabs slabs_to_read(const Counts& shape, const Counts& strides, const Counts& chunk,
                    const nb::callable& read) {
  Slabs slabs;
  slabs.source = {.shape = shape, .strides = strides, .chunk = chunk};
  slabs.source.read = [held = HeldFunction(read)](const Slab& slab, std::span<double> values) {
    held.use("read", [&](const nb::callable& function) {
      const auto flat = nb::cast<nb::ndarray<const double, nb::device::cpu, nb::c_contig>>(
          function(slab.start, slab.count));
      if (flat.size() != values.size()) throw ConfigError("a slab has another size than was asked for");
      std::copy_n(flat.data(), values.size(), values.begin());
    });
  };
  return slabs;
}

// The function gets a copy, which it may keep.
Slabs slabs_to_write(const Counts& shape, const Counts& chunk, const nb::callable& write) {
  Slabs slabs;
  slabs.target = {.shape = shape, .chunk = chunk};
  slabs.target.write = [held = HeldFunction(write)](const Slab& slab, std::span<const double> values) {
    const NdArray copy(slab.count);
    std::ranges::copy(values, copy.values().begin());
    held.use("write", [&](const nb::callable& function) { function(slab.start, to_python(copy)); });
  };
  return slabs;
}

}  // namespace

ArrayView view_of(const Input& input) {
  ArrayView view;
  if (const auto* on_host = std::get_if<2>(&input.first)) {
    view.data = on_host->data();
    std::tie(view.shape, view.strides) = shape_and_strides(*on_host);
  } else if (const auto* slabs = std::get_if<Slabs>(&input.first)) {
    view = slabs->source;
  } else {
    view = doubles_of(std::get<DeviceArray>(input.first));
  }
  view.labels = input.second;
  return view;
}

OutputView view_of(const Output& output) {
  if (const auto* slabs = std::get_if<Slabs>(&output)) return slabs->target;
  if (const auto* on_gpu = std::get_if<DeviceArray>(&output)) {
    const ArrayView view = doubles_of(*on_gpu);
    return {const_cast<double*>(view.data), view.shape, view.strides, view.gpu};
  }
  const auto& on_host = std::get<2>(output);
  const auto [shape, strides] = shape_and_strides(on_host);
  return {on_host.data(), shape, strides};
}

nb::object to_python(const NdArray& array) {
  if (array.gpu()) return nb::cast(device_array(array));
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  return nb::cast(
      nb::ndarray<nb::numpy, double>(array.values().data(), shape.size(), shape.data(), keeper_of(array)));
}

void bind_arrays(nb::module_& module) {
  bind_device_array(module);
  // NumPy's own from_dlpack makes it read-only.
  module.def(
      "as_numpy", [](const nb::ndarray<>& tensor) { return nb::ndarray<nb::numpy>(tensor); },
      nb::rv_policy::reference);
  nb::class_<Slabs>(module, "Slabs")
      .def_static("to_read", slabs_to_read)
      .def_static("to_write", slabs_to_write);
}

}  // namespace fp64sim::python
