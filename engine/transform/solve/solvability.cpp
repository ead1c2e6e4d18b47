#include "engine/transform/solve/solvability.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

constexpr double kSumRounding = 1e-12;  // of the sizes of a sum's terms, with room for that of earlier steps

Expression right_side_of(const System& system) {
  return algebra::replaced(system.imbalance.term, [&](const TermPtr& term) -> TermPtr {
    const auto* read = std::get_if<term::FieldRead>(&term->node);
    if (read == nullptr || read->field != system.unknown() || read->level != 0) return nullptr;
    return algebra::make_term(term::Constant{std::vector<double>(term->channels)}, {}, term->channels);
  });
}

// A row that ties the unknown to a value takes up any right side, which may be mostly an offset.
Expression total_of_free_rows(const System& system, const Expression& sizes) {
  return total(where(both(both(system.solved, opposite(system.linear.sum)), sizes < HUGE_VAL), sizes, 0));
}

Expression size_of_terms(const System& system, const Origins& origins) {
  Expression sizes = magnitude(system.problem, right_side_of(system).term, origins);
  const int u = system.unknown();
  for (const auto& [offset, coefficient] : system.linear.coefficients) {
    if (offset != Index3{}) sizes = sizes + size_of(coefficient * (neighbour(u, offset) - value_of(u)));
  }
  return total_of_free_rows(system, sizes);
}

// The error of an earlier solve stays when the right side has died away, so the largest so far counts.
Expression allowed_by_tolerances(const System& system, double inherited, Stages& stages) {
  Problem& problem = system.problem;
  const Expression size = total_of_free_rows(system, size_of(right_side_of(system)));
  if (inherited == 0) return system.equation.tolerance * size;
  const Expression largest =
      new_scalar(problem, {.name = fmt::format("largest right side of solve {}", problem.solvers.size() + 1),
                           .kind = Scalar::Kind::hidden});
  set(add_update(stages), largest, larger(largest, size));
  return std::max(system.equation.tolerance, 10 * inherited) * largest;
}

}  // namespace

Stages require_solvable(const System& system, const Refined& refined, const Inheritance& inheritance) {
  Problem& problem = system.problem;
  const std::string& name = system.name();
  Stages stages, judging;
  Expression allowed = 0;
  if (system.linear.sum.number().value_or(0) == 0) {
    allowed = allowed_by_tolerances(system, inheritance.tolerance, stages) +
              kSumRounding * size_of_terms(system, inheritance.origins);
  }
  Update& sums = add_update(judging);
  allowed = kept(problem, sums, allowed);
  const Expression left = kept(problem, sums, refined.unit * total(size_of(value_of(system.residual))));
  judging.push_back(system.requirement(
      either(opposite(refined.has_stalled), left <= allowed), left,
      "has no solution that can be found: the sizes of its residuals add up to {:.3g}, and fall no further",
      fmt::format(
          "in a region that is sealed off from every wall with a value, the right side must add up to "
          "0; with flow, add diffusion or take {} upwind",
          name)));
  Expression is_in_doubt = refined.has_stalled;
  if (system.mean_factor && !system.equation.balances) {
    // Without symmetry, the residual that the last round began with has a mean of its own.
    const Expression mismatch = ratio(size_of(refined.unmet), system.plain_mean_factor) -
                                (system.is_symmetric ? 0.0 : 10 * refined.first_size);
    judging.push_back(system.requirement(
        mismatch <= allowed, size_of(refined.unmet),
        "has no solution: its two sides differ by {:.3g} in the mean over the cells, whatever the unknown is",
        fmt::format(
            "nothing fixes the level of {}, so the sources must add up to what crosses the walls; give a "
            "wall a value, or add 'balance: true' to take that constant off the right side",
            name)));
    // The residual is among the terms, so this spares most solves the sums.
    is_in_doubt = either(is_in_doubt, kSumRounding * refined.first_size < mismatch);
  }
  stages.push_back(Conditional{is_in_doubt.term, std::move(judging)});
  return stages;
}

}  // namespace fp64sim
