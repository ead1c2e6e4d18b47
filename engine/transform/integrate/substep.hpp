// What the control of the error gives a method for one substep, and what it needs back.
#pragma once

#include <string>
#include <vector>

#include "engine/transform/integrate/variable.hpp"

namespace fp64sim::integrate {

// One channel of an unknown. Each is measured on its own scale.
struct Component {
  int unknown = 0;
  int channel = 0;
  std::string name;
  Expression inlined;  // its derivative, as inlining.hpp gives it

  // These read only scalars.
  Expression scale = 0;    // its range, as far as that is known before the substep
  Expression largest = 0;  // its largest size so far
};

struct Substep {
  Problem& problem;
  const Integration& integration;
  std::vector<Unknown> unknowns{};
  std::vector<Component> components{};

  // By unknown: the value and the derivative where the substep begins.
  std::vector<Variable> starts{};
  std::vector<Variable> slopes{};

  // These read only scalars.
  Expression size = 0;
  Expression start_time = 0;  // of the whole step
  Expression elapsed = 0;     // since then
  Expression tolerance = 0;
  Expression last_error = 0;        // of the last substep that was kept, over what was allowed
  Expression follows_smoothly = 0;  // whether that one came just before this, in the same step
  Expression is_retaken = 0;        // see retake.hpp

  TermPtr time_at(double fraction) const { return (start_time + (elapsed + fraction * size)).term; }

  // Of values that are given by unknown.
  template <class Values>
  Expression part_of(const Values& values, const Component& component) const {
    return in_channel(values[component.unknown], component.channel);
  }

  // Over the grid, for a component of a field.
  Expression extreme(ReductionKind kind, const Component& component, const Expression& values) const;
  Expression largest_size(const Component& component, const Expression& values) const;

  // What rounding in each component's derivative may add up to over this substep, if it is divided by these.
  // It adds the stages that this needs, and the results hold reductions.
  std::vector<Expression> noise(const std::vector<Expression>& dampings, Stages& stages) const;
};

// A Runge-Kutta method with an embedded one of lower order, whose last stage is the new value.
struct EmbeddedPair {
  int error_power = 0;  // of the substep, in the estimate of the error
  Stages stages{};      // they take the unknowns to the substep's end, and may fail

  // By unknown, after the stages.
  std::vector<Expression> errors{};
  std::vector<Expression> last_slopes{};
  std::vector<Expression> dampings{};  // by component: how much the method shrinks noise in the derivative

  // A scalar: whether the stages' own iterations ended too soon for their derivatives to have converged.
  Expression was_hasty = 0;
};

// A temporary one that steers the substeps, so that no gradient passes through it.
Expression held_scalar(Problem& problem);

// What the last bits of a value are worth, as a share of its size.
inline constexpr double kFewRoundings = 0x1p-50;

// Reductions cannot be nested, so each gets a stage, from the inside out.
std::vector<Expression> with_reductions_kept(Problem& problem, std::vector<Expression> values,
                                             Stages& stages);

// Over the grid, unless it is a single number anyway.
Expression greatest_anywhere(const Expression& values);

// Leaves out the weights that are 0.
Expression combination(const std::vector<double>& weights, const std::vector<Expression>& slopes);

}  // namespace fp64sim::integrate
