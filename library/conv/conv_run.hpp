// Runs a convolution's problem, and moves the values between the caller's arrays and its fields' phases.
#pragma once

#include "engine/backend/box_copy.hpp"
#include "library/conv/conv_job.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

class ConvRun {
 public:
  // Part of an array. `values` points at the box's first cell, and strides are by channel, z, y and x.
  using TakePiece =
      std::function<void(const Box& piece, const double* values, const BoxCopy::Index4& strides)>;
  using ReadInput = std::function<void(const Box& wanted, const TakePiece& take)>;

  // Collective. With `in_tiles`, one rank takes a large input a part at a time, and so reads some cells
  // twice.
  ConvRun(ConvJob& job, bool in_tiles);

  const Backend& backend() const { return instance_.backend(); }
  std::vector<Index3> tiles() const;  // the first coarse cell of each

  // Collective. Returns the cells of the output that this rank then holds.
  Box compute(const Index3& tile, const ReadInput& read);
  void fetch(const Box& cells, double* values, const BoxCopy::Index4& strides) const;

 private:
  // A field in the host's memory: the executor's own, or a copy of a device's.
  struct HostField {
    Buffer copy;
    double* cells = nullptr;
  };

  HostField on_host(int field);
  void transfer(int field, bool to_device);
  void load(const ReadInput& read);

  const ConvJob& job_;
  const ConvLayer& layer_;
  Recording nothing_;
  Instance instance_;
  const Plan& plan_ = instance_.plan();
  Executor& executor_ = instance_.allocate();
  std::array<HostField, 2> fields_;
  Index3 tile_{};
  const double* padded_along_x_ = nullptr;
};

}  // namespace fp64sim
