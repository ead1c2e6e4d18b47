#include "engine/transform/solve/solver.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/transform/solve/channels.hpp"
#include "engine/transform/solve/direct/direct_solve.hpp"
#include "engine/transform/solve/iterative/preconditioner.hpp"
#include "engine/transform/solve/newton_step.hpp"
#include "engine/transform/solve/null_modes.hpp"
#include "engine/transform/solve/solvability.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

bool can_change(const TermPtr& term) {
  return term && term->contains<term::FieldRead, term::Time, term::StepNumber, term::TimeStep,
                                term::ScalarRead, term::Random>();
}

// The blocks of a system build on fields that last for one solve only.
bool needs_set_up_each_time(const System& system) {
  if (system.is_coupled()) return true;
  const UnknownField& unknown = system.unknowns.front();
  for (const auto& sides : system.problem.fields[unknown.field].faces) {
    if (can_change(sides[0].transfer) || can_change(sides[1].transfer)) return true;
  }
  return std::ranges::any_of(unknown.blocks.front().coefficients,
                             [](const auto& entry) { return can_change(entry.second.term); });
}

// An operator that cannot change is set up once in each process.
Stages set_up_of(System& system, const Preconditioner& preconditioner) {
  Stages stages = preconditioner.set_up();
  find_free_levels(system, stages);
  if (needs_set_up_each_time(system)) return stages;
  const Expression is_done = kept(system.problem, add_update(stages), 1);
  return {Conditional{opposite(is_done).term, std::move(stages)}};
}

std::string method_of(const System& system) {
  if (system.has_wide_spectrum) return "IDR(4) with block elimination";
  if (system.is_coupled()) return "BiCGStab with block elimination";
  return system.is_symmetric() ? "conjugate gradients" : "BiCGStab";
}

Solver solve_by_iteration(System& system, const Inheritance& inheritance, Stages& stages) {
  add_krylov_fields(system);
  const Preconditioner preconditioner(system, stages);
  append(stages, set_up_of(system, preconditioner));
  const Refined refined = refine(system, preconditioner);
  append(stages, refined.stages);
  append(stages, require_solvable(system, refined, inheritance));
  const auto cells = static_cast<double>(product(system.problem.grid.shape));
  return {{},
          method_of(system),
          preconditioner.grids(),
          system.fields_used + preconditioner.coarse_values() / cells};
}

Stages solved(Problem& problem, const Equation& equation, const Inheritance& inheritance) {
  const ByChannel split = by_channel(problem, equation);
  Stages stages = split.before;
  System system = read_system(problem, split.equation, stages);
  std::optional<Solver> solver = solve_by_transforms(system, inheritance, stages);
  if (!solver) solver = solve_by_iteration(system, inheritance, stages);
  append(stages, split.after);
  solver->unknowns = equation.unknowns();
  solver->memory += split.fields;
  problem.solvers.push_back(std::move(*solver));
  return stages;
}

// The equation itself was solved, so the usual hints would send its author the wrong way.
Stages with_hints_for_transpose(Stages stages) {
  for_each_stage(stages, [](Stage& stage) {
    if (auto* requirement = std::get_if<Requirement>(&stage)) {
      requirement->hint =
          "the objective may read a level or a shape that the equation leaves free, as in a sealed region. "
          "Leave "
          "that out of the objective, or fix it with a small term such as 1e-6 * u. Otherwise loosen "
          "'tolerance'";
    }
  });
  return stages;
}

// By the equations' left sides.
std::map<TermPtr, Inheritance> find_inheritances(const Problem& problem) {
  std::map<TermPtr, const Equation*> equations;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for_each_stage(*stages, [&](const Stage& stage) {
      if (const auto* equation = std::get_if<Equation>(&stage)) equations.emplace(equation->key(), equation);
    });
  }
  std::map<TermPtr, Inheritance> found;
  for (const auto& [left, equation] : equations) {
    Inheritance& own = found[left];
    own.origins = origins_at(problem, *equation);
    for (const auto& [other_left, other] : equations) {
      if (other_left != left) own.tolerance = std::max(own.tolerance, other->tolerance);
    }
  }
  // A cotangent has come through all the solves, and the run's own must not depend on a gradient's.
  Inheritance of_cotangents;
  for (const auto& entry : equations)
    of_cotangents.tolerance = std::max(of_cotangents.tolerance, entry.second->tolerance);
  for (const Routine& routine : problem.routines) {
    for_each_stage(routine.stages, [&](const Stage& stage) {
      if (const auto* equation = std::get_if<Equation>(&stage)) found.emplace(equation->key(), of_cotangents);
    });
  }
  return found;
}

}  // namespace

// An integrator copies the stages of its `before` and `after`. The copies of a solve share one set of grids.
void expand_solves(Problem& problem) {
  const std::map<TermPtr, Inheritance> inheritances = find_inheritances(problem);
  std::map<TermPtr, Stages> expanded;  // by left side
  const auto expand = [&](const Equation& equation) {
    const auto [entry, is_new] = expanded.try_emplace(equation.key());
    const algebra::SharedTerms shared;
    if (is_new) entry->second = solved(problem, equation, inheritances.at(equation.key()));
    if (is_new && equation.newton) as_newton_step(problem, *equation.newton, entry->second);
    return entry->second;
  };
  expand_stages<Equation>(problem.setup, expand);
  expand_stages<Equation>(problem.step, expand);
  expand_stages<Equation>(problem.refresh.stages, expand);
  for (int number = 0; number < std::ssize(problem.routines); ++number) {
    expand_stages<Equation>(problem.routines[number].stages, [&](const Equation& equation) {
      return number == Gradient::objective ? expand(equation) : with_hints_for_transpose(expand(equation));
    });
  }
}

}  // namespace fp64sim
