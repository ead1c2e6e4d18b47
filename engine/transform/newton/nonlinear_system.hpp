// An equation F(u) = 0 that is not linear, and the hidden fields that serve it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim::newton {

// The fields of one unknown. All have its channels.
struct Unknown {
  int field = 0;
  int start = 0;  // its values before the solve
  int base = 0;   // and before the present step
  int step = 0;
  int residual = 0;
  std::optional<int> lowered{};  // the unknown less its level, if its walls add a flux to its values
};

// One channel of an unknown, and of its equation. Each has units of its own, so each is judged apart.
struct Component {
  Unknown unknown;
  int channel = 0;

  // Terms; row_terms.hpp explains them.
  algebra::Expression is_solved = 1;
  algebra::Expression imbalance = 0;  // 0 in the other cells, and kUnusable where it is not finite
  algebra::Expression tangent = 0;
  algebra::Expression rounding = 0;
  algebra::Expression crosses_pole = 0;
  algebra::Expression is_flat = 0;       // the Jacobian's row gives the cell nothing to go by
  algebra::Expression is_overflown = 0;  // or is not finite
  algebra::Expression size_nearby = 0;   // of the unknown in the cells that F reads, ghosts included

  // Scalars.
  algebra::Expression cells = 0;  // that are solved for
  algebra::Expression level = 0;

  algebra::Expression in(int field) const;
  algebra::Expression u() const { return in(unknown.field); }
  algebra::Expression base() const { return in(unknown.base); }
  algebra::Expression step() const { return in(unknown.step); }
  algebra::Expression mean_of(const algebra::Expression& values) const;  // over the solved cells
};

constexpr double kUnusable = 1e280;  // a sum of these over any grid is finite

struct NonlinearSystem {
  // Adds its hidden fields and scalars. Throws ConfigError.
  NonlinearSystem(Problem& given_problem, const Equation& given_equation);

  using ByComponent = std::function<algebra::Expression(int)>;
  Update setting(int Unknown::*role, const ByComponent& value) const;
  void add_lowering(Stages& stages) const;  // before each use of the imbalances
  TermPtr stacked(const Unknown& unknown, const ByComponent& value) const;
  std::vector<algebra::Expression> new_scalars() const;  // one for each component
  int size() const { return static_cast<int>(components.size()); }

  Problem& problem;
  const Equation& equation;
  std::vector<Unknown> unknowns;
  std::vector<Component> components;
  Stages preparation;  // once in each solve
  Update slopes;       // before each use of the tangents
  double memory = 0;   // in fields of one channel
};

}  // namespace fp64sim::newton
