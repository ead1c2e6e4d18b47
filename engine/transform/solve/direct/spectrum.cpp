#include "engine/transform/solve/direct/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "engine/analysis/waves.hpp"
#include "engine/backend/fourier_lines.hpp"
#include "engine/transform/solve/polynomials.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;
using End = TransformSolve::End;

// A line is transformed by one thread or one thread block, with a copy that must then leave the caches.
constexpr Index kLongestLineThatPays = 1 << 17;

std::optional<End> end_of(Rule rule, Index reach) {
  if (rule == Rule::periodic) return End::periodic;
  if (rule == Rule::reflect || rule == Rule::neumann) return End::even_at_wall;
  if (rule == Rule::dirichlet) return End::odd_at_wall;
  if (rule == Rule::mirror) return End::even_at_cell;
  if (reach > 1) return std::nullopt;
  if (rule == Rule::nearest) return End::even_at_wall;
  if (rule == Rule::zero || rule == Rule::constant) return End::odd_at_ghost;
  return std::nullopt;
}

bool is_even(const LinearOperator& linear, Polynomials& polynomials) {
  return std::ranges::all_of(linear.coefficients, [&](const auto& entry) {
    return std::ranges::all_of(std::array{kZ, kY, kX}, [&](int axis) {
      Index3 image = entry.first;
      image[axis] = -image[axis];
      const auto found = linear.coefficients.find(image);
      if (found == linear.coefficients.end()) return false;
      return found->second.term == entry.second.term ||
             polynomials.simplified(entry.second - found->second).number() == 0.0;
    });
  });
}

// What the cells at this distance on both sides multiply a wave by, in powers of s: 2 cos(m a), which is
// (2 - s) times the one before, less the one before that. The cell itself counts once.
std::vector<double> pair_of_taps(Index distance) {
  if (distance == 0) return {1};
  std::vector<double> before{2}, now{2, -1};
  for (Index m = 1; m < distance; ++m) {
    std::vector<double> next(now.size() + 1);
    for (std::size_t power = 0; power < now.size(); ++power) {
      next[power] += 2 * now[power] - (power < before.size() ? before[power] : 0);
      next[power + 1] -= now[power];
    }
    before = std::move(now);
    now = std::move(next);
  }
  return now;
}

// By powers. Terms that cancel, as the low powers of lap(lap(u)) do, must leave no rounding.
std::map<Index3, Expression> eigenvalue_of(const LinearOperator& linear, Polynomials& polynomials) {
  std::map<Index3, Expression> terms;
  for (const auto& [offset, coefficient] : linear.coefficients) {
    if (std::ranges::min(offset) < 0) continue;
    const std::array factors{pair_of_taps(offset[kZ]), pair_of_taps(offset[kY]), pair_of_taps(offset[kX])};
    const Index3 counts = offset + Index3{1, 1, 1};
    for (Index number = 1; number < product(counts); ++number) {
      const Index3 powers = cell_at(number, counts);
      const Expression term =
          factors[kZ][powers[kZ]] * factors[kY][powers[kY]] * factors[kX][powers[kX]] * coefficient;
      if (const auto [entry, is_new] = terms.emplace(powers, term); !is_new)
        entry->second = entry->second + term;
    }
  }
  for (auto& entry : terms) entry.second = polynomials.simplified(entry.second);
  terms.emplace(Index3{}, linear.sum);
  std::erase_if(terms, [](const auto& entry) { return entry.second.number() == 0.0; });
  return terms;
}

// An operator may fall apart into regions that each take any constant, or nearly, as a wide Laplacian does on
// a chessboard. That is no resonance, and Krylov methods solve it. Scalars and the clock get values of no
// special kind.
bool has_free_waves(const TransformSolve& solve, const LinearOperator& linear, const Index3& shape) {
  constexpr double kMostCancellation = 1e7;
  const auto typical = [](const TermPtr& whole) {
    const auto with_number = [](const TermPtr& term) -> TermPtr {
      if (const auto* read = std::get_if<term::ScalarRead>(&term->node))
        return Expression(std::sqrt(read->scalar + 0.3)).term;
      return term->is<term::Time, term::StepNumber, term::TimeStep>() ? Expression(0.7).term : nullptr;
    };
    return Expression(algebra::replaced(whole, with_number)).number().value_or(NAN);
  };
  const bool is_dominant = typical(linear.sum_of_tie_sizes().term) <= std::abs(typical(linear.centre().term));
  if (typical(linear.sum.term) != 0 && !is_dominant) return false;
  std::vector<double> coefficients(solve.coefficients.size());
  std::ranges::transform(solve.coefficients, coefficients.begin(), typical);
  return conditioning(solve, shape, coefficients).cancellation > kMostCancellation;
}

}  // namespace

std::optional<TransformSolve> spectrum_of(const Problem& problem, const LinearOperator& linear, int unknown) {
  const Index3& shape = problem.grid.shape;
  Polynomials polynomials;
  if (!linear.is_uniform() || !is_even(linear, polynomials)) return std::nullopt;
  Index3 reach{};
  for (const auto& entry : linear.coefficients) {
    const Index3& offset = entry.first;
    if (offset[kZ] + offset[kY] + offset[kX] > RealLines::kMostPower) return std::nullopt;
    reach = max_each(reach, offset);
  }
  // Multigrid is poor at higher derivatives, on any grid.
  if (std::ranges::max(shape) > kLongestLineThatPays && std::ranges::max(reach) == 1) return std::nullopt;

  TransformSolve solve;
  for (int axis = 0; axis < 3; ++axis) {
    for (int side = 0; side < 2 && reach[axis] > 0; ++side) {
      const std::optional<End> end = end_of(problem.fields[unknown].faces[axis][side].rule, reach[axis]);
      if (!end) return std::nullopt;
      solve.ends[axis][side] = *end;
    }
  }
  for (const auto& [powers, coefficient] : eigenvalue_of(linear, polynomials)) {
    solve.powers.push_back(powers);
    solve.coefficients.push_back(coefficient.term);
  }
  if (std::ssize(solve.powers) > RealLines::kMostTerms || transformed_axes(solve, shape).empty() ||
      has_free_waves(solve, linear, shape))
    return std::nullopt;
  return solve;
}

}  // namespace fp64sim
