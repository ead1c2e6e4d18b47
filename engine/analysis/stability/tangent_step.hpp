// What a step does to a small change of its fields: for each stage, the row of its Jacobian in any one cell.
//   u: u + dt * k * lap(u)   gives   u[x-1]: 0.2,  u: 0.6,  u[x+1]: 0.2   where dt * k is 0.2
// The fields that the coefficients read are frozen at their values from the start of the step.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/analysis/stability/frozen_values.hpp"

namespace fp64sim::stability {

// A run between two steps. Without one, all that changes in a run is unknown.
struct RunState {
  Instant now;  // with the dt of the next step
  std::vector<double> scalars;
  FieldValues fields;
  FieldValues files;  // those that fields started from
  Index3 near;        // the cell of interest
};

struct Coupling {
  int variable;
  Index3 cell;  // it may be a ghost
  double weight;
};
using Couplings = std::vector<Coupling>;  // in the order of their variables

struct JacobianRow {
  int variable;
  std::optional<Couplings> couplings;  // none if they are unknown
  bool is_equation = false;            // the variable takes the value that makes their sum 0
};

// By stage, with loops unrolled.
using CellJacobians = std::vector<std::vector<JacobianRow>>;

class TangentStep {
 public:
  // The problem has no `integrate` left. If this is a trial of another dt, `actual` is the run's own step.
  TangentStep(std::shared_ptr<const Problem> problem, double dt, const RunState* run, TangentStep* actual);
  TangentStep(const TangentStep&) = delete;
  TangentStep& operator=(const TangentStep&) = delete;

  const Problem& problem() const { return *problem_; }

  // What the step sets, and its past levels. The first `carried` of them outlast a step.
  const std::vector<Component>& variables() const { return variables_; }
  int carried() const { return carried_; }
  // Of a past level: the variable whose value from before the step it takes after it.
  std::optional<int> younger(int variable) const {
    const auto [field, level, channel] = variables_[variable];
    return level > 0 ? std::optional(variable_of({field, level - 1, channel})) : std::nullopt;
  }

  CellJacobians at(const Index3& cell);
  Index last_work() const { return step_.effort.work; }
  bool varies_in_space() const { return start_.has_read_position || step_.has_read_position; }  // so far

  FrozenValues& walls() { return *first_; }

 private:
  // One pass through a stage.
  struct Pass {
    const Stage* stage;
    FrozenValues* values;
    std::vector<bool> is_live;  // by field: whether it depends on the variables
    std::unordered_map<const Term*, bool> depends{};
  };
  using Rows = std::unordered_map<Sample, std::optional<Couplings>, Sample::Hash>;

  void list_variables();
  void start_fields();
  double value_before_step(const Component& component, const Index3& cell);
  void unroll(const Stages& stages, bool in_step);
  void take(const Stage& stage, bool in_step);
  std::optional<Index> passes_of(const Loop& loop);
  FrozenValues& next_values(FrozenValues::Setting& setting);

  int variable_of(const Component& component) const;
  bool is_live(const Pass& pass, int field, int level) const;
  bool depends(Pass& pass, const Term& term);
  const std::optional<Couplings>& row_of(Pass& pass, const Sample& sample, Rows& rows);
  const Term& without_bounds(Pass& pass, const Term& term);
  double derivative(Pass& pass, const Sample& sample, int operand);

  std::shared_ptr<const Problem> problem_;
  const RunState* run_;
  TangentStep* actual_;
  FrozenValues::Setting start_;
  FrozenValues::Setting step_;
  std::deque<FrozenValues> values_;
  FrozenValues* after_setup_ = nullptr;
  FrozenValues* first_ = nullptr;
  std::vector<bool> changes_;        // by field, through a stage or a source
  std::vector<int> first_variable_;  // by field; -1 if no stage sets it
  std::vector<Component> variables_;
  int carried_ = 0;
  std::vector<bool> is_live_;  // after the passes so far
  std::vector<Pass> passes_;
  std::map<std::pair<const Term*, int>, TermPtr> derivatives_;  // by an operand; null where it is flat
};

}  // namespace fp64sim::stability
