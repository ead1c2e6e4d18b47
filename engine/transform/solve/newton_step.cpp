#include "engine/transform/solve/newton_step.hpp"

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

// One in a loop guards the passes that follow it, and stays.
void flag_failures(Stages& stages, int flag) {
  const algebra::Expression has_failed = algebra::make_term(term::ScalarRead{flag});
  for (Stage& stage : stages) {
    if (auto* conditional = std::get_if<Conditional>(&stage)) flag_failures(conditional->body, flag);
    if (const auto* requirement = std::get_if<Requirement>(&stage))
      stage = Update{
          .scalars = {{flag, writing::either(has_failed, writing::opposite(requirement->holds)).term}}};
  }
}

}  // namespace

void as_newton_step(Problem& problem, const Equation::NewtonStep& step, Stages& stages) {
  flag_failures(stages, step.has_failed);
  Solver& solver = problem.solvers.back();
  solver.unknowns = step.unknowns;
  solver.method = "Newton's method with " + solver.method;
  solver.memory += step.memory;
}

}  // namespace fp64sim
