#include "engine/transform/calculus/wall_roots.hpp"

#include <utility>

#include "engine/analysis/varied_params.hpp"
#include "engine/ir/walls/wall_terms.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::calculus {
namespace {

using algebra::applied;
using algebra::where;
using writing::size_of;

// Radiation from cells at 6,000 K takes about 8, and Butler-Volmer kinetics at 1 V about 12.
constexpr int kDampedSteps = 12;
constexpr double kLargestError = 1e-6;  // as a share of the rise. As a rule it is rounding

// The same number, but for a part under 1e-150, and with no derivative.
Expression held_fixed(const Expression& value) { return applied(Op::floor, {value * 0x1p500}) * 0x1p-500; }

struct Iterate {
  Values rises;
  Values residuals;
  Values steps;  // Newton's, from here
};

class RootFinder {
 public:
  explicit RootFinder(const WallEquations& equations)
      : equations_(equations), count_(equations.cells.size()) {}

  Values roots() const {
    const Iterate first = at(Values(count_, 0.0));
    Iterate best = first;
    Expression length = 1;
    for (int i = 0; i < kDampedSteps; ++i) try_step(first, best, length);
    for (Expression& rise : best.rises) rise = held_fixed(rise);
    return last_step(best.rises);
  }

 private:
  Iterate at(const Values& rises) const {
    const std::vector<Values> rows = equations_.linearised(rises);
    Iterate point{rises, {}, eliminated(rows)};
    for (const Values& row : rows) point.residuals.push_back(row.back());
    return point;
  }

  // Beyond 0 lie false roots, as of T^4 or c / (K + c). So a value crosses 0 only if its wall pulls it on
  // from there, and otherwise shrinks.
  Expression on_its_side(const Iterate& from, std::size_t i, const Expression& rise) const {
    const Expression& cell = equations_.cells[i];
    Values at_zero = from.rises;
    at_zero[i] = -cell;
    const Expression pull = equations_.linearised(at_zero)[i].back(), value = plus(cell, from.rises[i]);
    const Expression shrunk = where(pull * value < 0, rise, value * 0.0625 - cell);
    return where((cell + rise) * value < 0, shrunk, rise);
  }

  // A step that leaves a larger residual, or NaN, is tried again at a quarter of its length. On a steep wall,
  // such as exp(T), each of Newton's steps is much like the last, so those are doubled.
  void try_step(const Iterate& first, Iterate& best, Expression& length) const {
    Values rises;
    for (std::size_t i = 0; i < count_; ++i)
      rises.push_back(on_its_side(best, i, plus(best.rises[i], times(length, best.steps[i]))));
    const Iterate trial = at(rises);
    Expression before = 0, after = 0, step = 0, next_step = 0;
    for (std::size_t i = 0; i < count_; ++i) {
      const Expression weight =  // takes out each value's units
          count_ == 1 ? 1.0
                      : 1 / (size_of(equations_.cells[i]) + size_of(first.residuals[i]) +
                             size_of(best.rises[i]) + size_of(rises[i]) + 1e-150);
      before = plus(before, times(weight, size_of(best.residuals[i])));
      after = plus(after, times(weight, size_of(trial.residuals[i])));
      const Expression direction = times(weight, best.steps[i]);
      step = plus(step, direction * direction);
      next_step = plus(next_step, direction * times(weight, trial.steps[i]));
    }
    const Expression is_better = after < before;
    const Expression longer = where(0.6 * step < next_step, 2 * applied(Op::max, {length, 1}), 1);
    length = where(is_better, longer, 0.25 * length);
    for (const auto member : {&Iterate::rises, &Iterate::residuals, &Iterate::steps}) {
      for (std::size_t i = 0; i < count_; ++i)
        (best.*member)[i] = where(is_better, (trial.*member)[i], (best.*member)[i]);
    }
  }

  // What it leaves is judged by how the slopes change over it. A residual may be all rounding, as that of
  // (T + 273)^4 - 273^4 near 0.
  Values last_step(const Values& from) const {
    const std::vector<Values> rows = equations_.linearised(from);
    const Values steps = eliminated(rows);
    Values rises;
    for (std::size_t i = 0; i < count_; ++i) rises.push_back(from[i] + steps[i]);
    if (equations_.jumps) return rises;
    const std::vector<Values> later = equations_.linearised(rises);
    for (std::size_t i = 0; i < count_; ++i) {
      Expression left = 0;
      for (std::size_t j = 0; j < count_; ++j)
        left = plus(left, size_of((later[i][j] - rows[i][j]) * steps[j]));
      const Expression size = size_of(from[i]) + size_of(steps[i]) + 1e-6 * size_of(equations_.cells[i]);
      rises[i] = nan_if_wall_is_lost(kLargestError * size_of(rows[i][i]) * size + 1e-140 < left, rises[i]);
    }
    return rises;
  }

  const WallEquations& equations_;
  std::size_t count_;
};

}  // namespace

// The matrix is near the identity, or else dominated by its diagonal, so the pivots come in order.
Values eliminated(std::vector<Values> matrix) {
  const std::size_t count = matrix.size();
  for (std::size_t pivot = 0; pivot < count; ++pivot) {
    if (matrix[pivot][pivot].number() == 0.0) return {};
    for (std::size_t row = pivot + 1; row < count; ++row) {
      if (is_always_zero(matrix[row][pivot].term)) continue;
      const Expression factor = over(matrix[row][pivot], matrix[pivot][pivot]);
      for (std::size_t column = pivot + 1; column <= count; ++column)
        matrix[row][column] = minus(matrix[row][column], times(factor, matrix[pivot][column]));
    }
  }
  std::vector<Expression> answer(count, 0.0);
  for (std::size_t row = count; row-- > 0;) {
    Expression rest = matrix[row][count];
    for (std::size_t column = row + 1; column < count; ++column)
      rest = minus(rest, times(matrix[row][column], answer[column]));
    answer[row] = over(rest, matrix[row][row]);
  }
  return answer;
}

Values wall_roots(const WallEquations& equations) { return RootFinder(equations).roots(); }

}  // namespace fp64sim::calculus
