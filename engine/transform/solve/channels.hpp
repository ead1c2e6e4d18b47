// Makes each channel of an unknown a hidden field with an equation of its own, so that the rest of the solver
// knows only fields of one channel:
//   lap(u) == f for u   becomes   u0 = u[0], u1 = u[1];  lap(u0) == f[0], lap(u1) == f[1] for u0, u1;  u =
//   [u0, u1]
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

struct ByChannel {
  Stages before;
  Equation equation;
  Stages after;
  int fields = 0;  // hidden ones
};

ByChannel by_channel(Problem& problem, const Equation& equation);

}  // namespace fp64sim
