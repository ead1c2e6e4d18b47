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
constexpr double kMostErrors = 30;      // allowed ones, that may show in an equation that is not solved

Expression right_side_of(const System& system, const UnknownField& row) {
  const std::vector<int> unknowns = system.equation.unknowns();
  return algebra::replaced(row.imbalance.term, [&](const TermPtr& term) -> TermPtr {
    if (!term->is<term::FieldRead>() || !reads_any(*term, unknowns)) return nullptr;
    return algebra::make_term(term::Constant{std::vector<double>(term->channels)}, {}, term->channels);
  });
}

// Judges the equation of one unknown.
class RowJudge {
 public:
  RowJudge(const System& system, const Refined& refined, std::size_t number)
      : system_(system),
        refined_(refined),
        number_(number),
        row_(system.unknowns[number]),
        name_(system.name(row_)) {}

  Expression allowed_mismatch(const Inheritance& inheritance, Stages& stages) const {
    if (own().sum.number().value_or(0) != 0 && !row_.shares_level) return 0;
    return allowed_by_tolerances(inheritance.tolerance, stages) +
           kSumRounding * size_of_terms(inheritance.origins);
  }

  Stage require_small_residual(const Expression& left, const Expression& allowed) const {
    const Expression holds = either(opposite(refined_.has_stalled), left <= allowed);
    if (system_.is_coupled()) {
      return system_.requirement(holds, left,
                                 fmt::format("does not converge: the sizes of the residuals of the equation "
                                             "for {} add up to {{:.3g}}, and fall no further",
                                             name_),
                                 "see that the n-th equation has the n-th unknown's highest derivative, and "
                                 "that the sources in each sealed "
                                 "region add up to 0; take a pressure on a staggered grid and a strong flow "
                                 "upwind, or take a smaller dt");
    }
    return system_.requirement(
        holds, left,
        "has no solution that can be found: the sizes of its residuals add up to {:.3g}, and fall no further",
        fmt::format(
            "in a region that is sealed off from every wall with a value, the right side must add up to "
            "0; with flow, add diffusion or take {} upwind",
            name_));
  }

  // Without symmetry, the residual that the last round began with has a mean of its own. So has what that
  // round did to the other unknowns.
  Expression mismatch() const {
    const Refined::Row& last = refined_.rows[number_];
    return ratio(size_of(last.unmet), row_.plain_mean_factor) -
           (system_.is_symmetric() ? 0.0 : 10 * last.first_size);
  }
  Expression moved_by_others() const {
    Expression sum = 0;
    for (const UnknownField::Gain& gain : row_.gains) {
      const Expression& rate = row_.blocks[gain.from].sum;
      if (rate.number() != 0.0)
        sum = added(sum, total(row_.if_solved(size_of(rate))) * refined_.rows[gain.from].change);
    }
    return sum;
  }

  Stage require_balance(const Expression& allowed) const {
    return system_.requirement(
        mismatch() <= allowed, size_of(refined_.rows[number_].unmet),
        fmt::format("has no solution: {} differ by {{:.3g}} in the mean over the cells, whatever the {}",
                    system_.is_coupled() ? "the sides of the equation for " + name_ : "its two sides",
                    system_.is_coupled() ? "unknowns are" : "unknown is"),
        fmt::format(
            "nothing fixes the level of {}, so the sources must add up to what crosses the walls; give a "
            "wall a value, or add 'balance: true' to take that constant off the right side",
            name_));
  }

  // Where the pivot is 0, the equation may still read unknowns, as in a pore whose faces are all closed.
  void require_met_where_unsolved(Stages& stages) const {
    if (row_.solved.number() == 1.0) return;
    Expression sizes = 0, explained = 0;
    for (std::size_t column = 0; column < row_.blocks.size(); ++column) {
      if (row_.blocks[column].empty()) continue;
      const Expression size = row_.blocks[column].sum_of_sizes();
      sizes = added(sizes, size);
      explained = added(explained, size * (kMostErrors * refined_.rows[column].allowed));
    }
    const Expression miss = size_of(row_.imbalance);
    const Expression is_unmet =
        both(both(both(row_.factor, sizes), opposite(row_.solved)), opposite(miss <= explained));
    const Expression cells = kept(system_.problem, add_update(stages), total(is_unmet));
    stages.push_back(system_.requirement(
        opposite(cells), cells,
        fmt::format("cannot be solved: in {{:.0f}} of the cells, the equation for {0} does not hold, and {0} "
                    "has no effect on it",
                    name_),
        "mask that equation there, or see that the values which are kept round those cells satisfy it"));
  }

 private:
  const LinearOperator& own() const { return row_.blocks[number_]; }

  // A row that ties the unknown to a value takes up any right side, which may be mostly an offset.
  Expression total_of_free_rows(const Expression& sizes) const {
    const Expression is_free =
        row_.shares_level ? either(opposite(own().sum), system_.shared_mean_factor) : opposite(own().sum);
    return total(where(both(both(row_.solved, is_free), sizes < HUGE_VAL), sizes, 0));
  }

  Expression size_of_terms(const Origins& origins) const {
    Expression sizes = magnitude(system_.problem, right_side_of(system_, row_).term, origins);
    for (std::size_t column = 0; column < row_.blocks.size(); ++column) {
      const int u = system_.unknowns[column].field;
      const LinearOperator& block = row_.blocks[column];
      for (const auto& [offset, coefficient] : block.coefficients) {
        if (offset != Index3{}) sizes = sizes + size_of(coefficient * (neighbour(u, offset) - value_of(u)));
      }
      if (column != number_ && block.sum.number() != 0.0) sizes = sizes + size_of(block.sum * value_of(u));
    }
    return total_of_free_rows(sizes);
  }

  // The error of an earlier solve stays when the right side has died away, so the largest so far counts.
  Expression allowed_by_tolerances(double inherited, Stages& stages) const {
    Problem& problem = system_.problem;
    const Expression size = total_of_free_rows(size_of(right_side_of(system_, row_)));
    if (inherited == 0) return system_.equation.tolerance * size;
    const std::string name = fmt::format("largest right side of solve {}{}", problem.solvers.size() + 1,
                                         system_.equation.parts.size() > 1 ? " for " + name_ : "");
    const Expression largest = new_scalar(problem, {.name = name, .kind = Scalar::Kind::hidden});
    set(add_update(stages), largest, larger(largest, size));
    return std::max(system_.equation.tolerance, 10 * inherited) * largest;
  }

  const System& system_;
  const Refined& refined_;
  std::size_t number_;
  const UnknownField& row_;
  std::string name_;
};

}  // namespace

Stages require_solvable(const System& system, const Refined& refined, const Inheritance& inheritance) {
  Stages stages, judging;
  Update sums;
  Expression is_in_doubt = refined.has_stalled;
  for (std::size_t number = 0; number < system.unknowns.size(); ++number) {
    const UnknownField& row = system.unknowns[number];
    const RowJudge judge(system, refined, number);
    const Expression allowed = kept(system.problem, sums, judge.allowed_mismatch(inheritance, stages));
    const Expression left = kept(system.problem, sums, refined.unit * total(size_of(value_of(row.residual))));
    judging.push_back(judge.require_small_residual(left, allowed));
    if (!row.mean_factor || system.equation.balances) continue;
    judging.push_back(judge.require_balance(allowed + kept(system.problem, sums, judge.moved_by_others())));
    // The residual is among the terms, so this spares most solves the sums.
    is_in_doubt = either(is_in_doubt, kSumRounding * refined.rows[number].first_size < judge.mismatch());
  }
  judging.insert(judging.begin(), std::move(sums));
  stages.push_back(Conditional{is_in_doubt.term, std::move(judging)});
  for (std::size_t number = 0; system.is_coupled() && number < system.unknowns.size(); ++number)
    RowJudge(system, refined, number).require_met_where_unsolved(stages);
  return stages;
}

}  // namespace fp64sim
