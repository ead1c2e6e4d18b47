// Rewrites each `integrate` stage as plain stages, so that it runs, fuses and rounds like any others.
//
// The fields themselves hold each intermediate value, and `t` is set to its time. So `before`, `after`,
// kernels and walls need to know nothing of the method.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

struct Integration {
  enum class Method { rk4, euler, heun, ssprk3, rkl2 };
  static constexpr std::array<std::string_view, 5> kMethodNames{"rk4", "euler", "heun", "ssprk3", "rkl2"};

  std::vector<Assignment> derivatives;
  Method method = Method::rk4;
  TermPtr euler_dt;  // of rkl2; the same in every cell
  Position euler_dt_where;
  std::vector<Stage> before;
  std::vector<Stage> after;
};

// The result has more scratch fields and scalars, which are hidden. Throws ConfigError.
Problem with_integrators_expanded(Problem problem);

}  // namespace fp64sim
