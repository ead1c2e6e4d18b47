// A step that sets one field of one channel, as a weighted sum of that field's cells now and at t-1. What
// does not depend on the field is left out. The weights may differ from cell to cell, but not from step to
// step.
#pragma once

#include <optional>
#include <vector>

#include "engine/analysis/static_values.hpp"

namespace fp64sim {

struct WeightedOffset {
  Index3 offset;
  double weight;
};

class LinearStep {
 public:
  // One place at which the step reads the field.
  struct Read {
    int level;
    std::vector<WeightedOffset> taps;
  };

  // Nothing if the step is of another kind.
  static std::optional<LinearStep> of(const Problem& problem);

  const Problem& problem() const { return *problem_; }
  const Assignment& assignment() const { return std::get<Update>(problem_->step[0]).assignments[0]; }
  const std::vector<Read>& reads() const { return reads_; }

  // What multiplies each read, in these cells.
  std::vector<Column> coefficients(const CellSamples& samples) const;

  bool has_constant_coefficients() const;
  const std::vector<bool>& fields_needed() const { return fields_needed_; }  // for the coefficients
  Index operations() const { return operations_; }                           // for those of one cell

 private:
  explicit LinearStep(const Problem& problem) : problem_(&problem) {}

  const Problem* problem_;
  std::vector<Read> reads_;
  std::vector<TermPtr> coefficients_;  // by read
  std::vector<bool> fields_needed_;
  Index operations_ = 0;
};

}  // namespace fp64sim
