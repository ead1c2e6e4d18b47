#include "engine/transform/newton/newton.hpp"

#include <map>
#include <set>

#include "engine/analysis/linearisation.hpp"
#include "engine/transform/newton/iteration.hpp"
#include "engine/transform/newton/row_terms.hpp"

namespace fp64sim {
namespace {

// What is too large, or has no derivative, is left for the linear solver to refuse.
bool needs_newton(const Problem& problem, const Equation& equation) {
  constexpr std::size_t kMostReads = 4096;
  const std::vector<int> unknowns = equation.unknowns();
  const Variables variables{
      .fields = {unknowns.begin(), unknowns.end()}, .only_linear = true, .most_reads = kMostReads};
  for (const Equation::Part& part : equation.parts) {
    const algebra::Expression imbalance = algebra::Expression(part.left) - part.right;
    for (int channel = 0; channel < imbalance.term->channels; ++channel) {
      std::optional<Linearisation> row = linearise(problem, imbalance.term, variables, channel);
      if (row && !row->is_whole) {
        const TermPtr unmixed =
            newton::with_kernels_in_differences(problem, imbalance.term, variables.fields);
        row = linearise(problem, unmixed, variables, channel);
      }
      if (row && row->nonlinear && row->nonlinear->is<term::Apply>()) return true;
    }
  }
  return false;
}

}  // namespace

// An integrator copies the stages of its `before` and `after`. The copies of a solve share their linear one.
void expand_nonlinear_solves(Problem& problem) {
  std::map<TermPtr, Stages> expanded;
  const auto expand = [&](const Equation& equation) {
    const auto [entry, is_new] = expanded.try_emplace(equation.key());
    if (!is_new) return entry->second;
    const algebra::SharedTerms shared;
    return entry->second = needs_newton(problem, equation)
                               ? newton::iterate(newton::NonlinearSystem(problem, equation))
                               : Stages{equation};
  };
  for (Stages* stages : {&problem.setup, &problem.step, &problem.refresh.stages})
    expand_stages<Equation>(*stages, expand);
  if (problem.gradient) expand_stages<Equation>(problem.routines[Gradient::objective].stages, expand);
}

}  // namespace fp64sim
