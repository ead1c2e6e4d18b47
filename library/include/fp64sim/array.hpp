// Arrays that go into fp64sim, and those that come out.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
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

// The caller's values. They are read only during the call that is given them.
struct ArrayView {
  const double* data = nullptr;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};  // in doubles, of any sign; empty for C order
  std::vector<AxisLabel> labels{};      // one for each axis, or none
};

// Values in C order. Copies of it share them.
class FP64SIM_API NdArray {
 public:
  explicit NdArray(std::vector<std::int64_t> shape);  // the values are not set

  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::span<double> values() const { return {data_.get(), size_}; }
  ArrayView view() const { return {data_.get(), shape_}; }

 private:
  std::vector<std::int64_t> shape_;
  std::size_t size_;
  std::shared_ptr<double> data_;
};

// What a monitor or a probe has recorded.
struct Series {
  std::vector<std::int64_t> steps;
  std::vector<double> times;
  NdArray values;  // [row] for a monitor; [row][point] or [row][point][channel] for a probe
};

}  // namespace fp64sim
