// Von Neumann's analysis: what one step does to a plane wave, far from any wall.
#pragma once

#include <functional>
#include <optional>

#include "engine/problem/problem.hpp"

namespace fp64sim {

struct Amplification {
  double largest;  // over all waves
  double allowed;  // 1, unless a uniform field grows: that growth is the equation's, not the scheme's

  bool is_unstable() const { return largest > allowed * (1 + 1e-6); }
};

// Only of a step that is one assignment to a field of one channel, linear in that field and in its level t-1,
// with constant coefficients.
std::optional<Amplification> amplification(const Problem& problem);

// To four digits, rounded down. Nothing if no smaller time step is stable.
std::optional<double> largest_stable_dt(double unstable_dt,
                                        const std::function<std::optional<Amplification>(double dt)>& at);

}  // namespace fp64sim
