// Arrays that go into fp64sim, and those that come out.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "fp64sim/error.hpp"

namespace fp64sim {

// The caller's values. They are read only during the call that is given them.
struct ArrayView {
  const double* data = nullptr;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides{};  // in doubles, of any sign; empty for C order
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
