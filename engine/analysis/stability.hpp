// Von Neumann's analysis: what one step does to a plane wave, far from any wall.
#pragma once

#include <functional>
#include <optional>

#include "engine/analysis/linear_step.hpp"

namespace fp64sim {

struct Amplification {
  double largest;  // over all waves
  double allowed;  // 1, unless a uniform field grows: that growth is the equation's, not the scheme's
  std::optional<Index3> cell{};  // the worst one, unless the coefficients are constants

  bool is_unstable() const { return largest > allowed * (1 + 1e-6); }
};

// The worst among these cells, each taken as if the whole grid had its coefficients. Nothing if those are not
// finite in any of them.
std::optional<Amplification> amplification(const LinearStep& step, const CellSamples& samples);

// To four digits, rounded down. Nothing if no smaller time step is stable.
std::optional<double> largest_stable_dt(double unstable_dt,
                                        const std::function<std::optional<Amplification>(double dt)>& at);

}  // namespace fp64sim
