// The transpose of one block of a Jacobian, walls included, as an expression that a solver can take.
#pragma once

#include "engine/transform/gradient/workspace.hpp"
#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim::gradient {

// `walls` are those of the field that the block acts on, without their values. The transpose acts on `field`.
Expression transposed_block(Workspace& workspace, const LinearOperator& block, const Walls& walls, int field);

// (A' - A) times a field that has these walls too. It is the number 0 if the formulas prove A symmetric, so
// the solver then sees the very operator that it had, and may solve it directly.
Expression asymmetry_of(Workspace& workspace, const LinearOperator& block, const Walls& walls, int field);

}  // namespace fp64sim::gradient
