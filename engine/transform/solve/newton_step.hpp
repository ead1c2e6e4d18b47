// Fits a linear solve into Newton's method, which can go on from a step that has failed.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// The stages are what the equation has just become. Their last requirements now set a flag, and the problem's
// last solver is reported as Newton's.
void as_newton_step(Problem& problem, const Equation::NewtonStep& step, Stages& stages);

}  // namespace fp64sim
