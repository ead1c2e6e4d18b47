// Arrays that go into fp64sim, and those that come out.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fp64sim/error.hpp"

namespace fp64sim {

// What an axis is, as a NetCDF dimension says it.
struct AxisLabel {
  std::string name;
  std::map<std::string, std::string> attributes{};  // of the coordinates, such as "units"
  std::vector<double> coordinates{};
  int digits = 53;  // the binary digits of the type that the coordinates had; 0 for integers
};

// A box of an array's cells. Its values are in C order, unless the view's `strides` have another order.
struct Slab {
  std::vector<std::int64_t> start;
  std::vector<std::int64_t> count;
};

// The caller's values. They are read only during the call that is given them.
struct ArrayView {
  const double* data = nullptr;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};  // in doubles, of any sign; empty for C order
  std::vector<AxisLabel> labels{};      // one for each axis, or none
  // CUDA's ordinal of the GPU that `data` points into. The call first waits for that GPU's default stream,
  // and has finished its own work there when it returns.
  std::optional<int> gpu{};
  // In place of `data`, for values that are not in memory. Any thread may call it, also several at once.
  std::function<void(const Slab&, std::span<double> values)> read{};
  std::vector<std::int64_t> chunk{};  // the shape of the pieces that `read` can only fetch whole, if any
};

// The caller's room for a result. The members are as in ArrayView.
struct OutputView {
  double* data = nullptr;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};
  std::optional<int> gpu{};
  std::function<void(const Slab&, std::span<const double> values)> write{};
  std::vector<std::int64_t> chunk{};
};

// Values in C order. Copies of it share them.
class FP64SIM_API NdArray {
 public:
  explicit NdArray(std::vector<std::int64_t> shape, std::optional<int> gpu = {});  // the values are not set

  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::optional<int> gpu() const { return gpu_; }  // if there is one, the host cannot touch the values
  std::span<double> values() const { return {data_.get(), size_}; }
  ArrayView view() const { return {data_.get(), shape_, {}, {}, gpu_}; }

 private:
  std::vector<std::int64_t> shape_;
  std::optional<int> gpu_;
  std::size_t size_;
  std::shared_ptr<double> data_;
};

// By the names in `for`, each in the shape of its input. The lines of a separable kernel are "NAME.x" and so
// on.
using Gradients = std::map<std::string, NdArray>;

// What a monitor, a probe or a profile has recorded.
struct Series {
  std::vector<std::int64_t> steps;
  std::vector<double> times;
  // [row] for a monitor; [row][point] or [row][point][channel] for a probe; [row][cell] for a profile
  NdArray values;
};

}  // namespace fp64sim
