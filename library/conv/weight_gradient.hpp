// The gradient of a layer's weights: its problem, with a Correlation in place of the step.
#pragma once

#include <optional>
#include <vector>

#include "library/conv/conv_cache.hpp"
#include "library/conv/conv_job.hpp"

namespace fp64sim {

// The ranks share each tile, and the tiles follow from the layer's shapes alone. So do the bits.
class WeightGradient : public KeptConv {
 public:
  // Collective. The job's weights are their own numbers in C order, which shows where each sum belongs.
  explicit WeightGradient(ConvJob&& job);

  // Collective. Both arrays are on the host, or on the backend's GPU. The result is on the host.
  NdArray compute(const ArrayView& input, const ArrayView& cotangent, const Extents& weights_shape);

  const ConvJob& job() const { return job_; }  // its arrays must not be read
  Instance& instance() override { return instance_.value(); }

 private:
  // One tap's sums for a run of outputs.
  struct Row {
    Index first_sum;
    Index first_weight;
  };

  void find_rows();
  void add_tile(const Index3& tile, const ConstView& input, const ConstView& cotangent);
  void put_in_place(const std::vector<double>& sums, const NdArray& gradient) const;

  ConvJob job_;
  Index3 tiles_{};
  std::vector<Row> rows_;  // by `first_weight`
  Index row_length_ = 1;
  Index outputs_apart_ = 0;  // among the caller's weights
  bool is_alone_ = false;    // if a tile has too few cells for the ranks, each of them does it all
  Recording nothing_;
  std::optional<Instance> instance_;
  Buffer zero_;  // once the fields are allocated
};

}  // namespace fp64sim
