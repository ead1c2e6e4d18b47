#include "engine/transform/integrate/growth.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "engine/core/limits.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

using CellMatrix = std::map<int, std::map<int, Expression>>;  // by row and column, which are components

std::map<int, Expression> sums_by_column(const SparseRow& slopes) {
  std::map<int, Expression> sums;
  for (const auto& [column, slope] : slopes) {
    Expression& sum = sums.emplace(column.first, 0).first->second;
    sum = added(sum, slope);
  }
  return sums;
}

// Diffusion and waves with constant coefficients cannot: their sums make a triangle with no gain.
bool may_grow(const Jacobian& jacobian) {
  std::set<bool> sides;
  for (int number = 0; const SparseRow& row : jacobian.rows) {
    for (const auto& [column, sum] : sums_by_column(row)) {
      if (column == number && sum.number().value_or(1) > 0) return true;
      if (column != number && sum.number() != 0.0) sides.insert(column < number);
    }
    ++number;
  }
  return sides.size() > 1;
}

// Weight * J within one cell. The sum over a stencil is what a smooth seed feels. But walls or a front may
// hold plain growth back, so for that it counts only where the cell is seen to speed up.
struct CellMatrices {
  CellMatrix smooth, seen;

  void add_row(const Substep& substep, const EmbeddedPair& pair, int number, const SparseRow& slopes,
               Seeds seeds, const Expression& weight) {
    const Component& component = substep.components[number];
    const std::map<int, Expression> sums = sums_by_column(slopes);
    const Expression start = substep.part_of(substep.starts, component);
    const Expression change = substep.part_of(substep.unknowns, component) - start;
    const Expression moves = kFewRoundings * size_of(start) < size_of(change);
    const Expression gain =
        substep.part_of(pair.last_slopes, component) - substep.part_of(substep.slopes, component);
    const Expression least_rate = sums.contains(number) ? larger(sums.at(number) / 4, 0) : 0;
    const Expression speeds_up = least_rate < ratio(gain, change);
    const auto counted = [&](const Expression& entry) {
      return seeds == Seeds::everywhere ? weight * entry : where(moves, weight * entry, 0);
    };
    std::map<int, Expression>&smooth_row = smooth[number], &seen_row = seen[number];
    for (const auto& [column, sum] : sums) {
      if (sum.number() != 0.0) smooth_row.emplace(column, counted(sum));
      const auto centre = slopes.find({column, {}});
      const bool may_be_held = seeds == Seeds::where_moving && reads_neighbours(slopes);
      seen_row.emplace(
          column,
          counted(may_be_held ? where(speeds_up, sum, centre != slopes.end() ? centre->second : 0) : sum));
    }
  }
};

// Markowitz's rule, as in elimination.cpp.
int sparsest(const CellMatrix& matrix, bool from_last) {
  std::map<int, std::size_t> readers;
  for (const auto& row : matrix) {
    for (const auto& entry : row.second) ++readers[entry.first];
  }
  std::vector<std::pair<std::size_t, int>> costs;
  for (const auto& [number, row] : matrix)
    costs.emplace_back((readers[number] - 1) * (row.size() - 1), from_last ? -number : number);
  const int best = std::ranges::min(costs).second;
  return from_last ? -best : best;
}

// Eliminates in 1 - matrix with no exchange of rows, and gives 1 less the least pivot. That is over 1 if the
// unknowns so far, with the rest held, have a real eigenvalue over 1. None if it is too much work.
std::optional<Expression> highest_feedback(CellMatrix matrix, bool from_last) {
  constexpr Index kSize = limits::kCoupledUnknowns;
  // What is conserved has an eigenvalue of 0, which rounding must not raise.
  for (auto& [number, row] : matrix) {
    Expression& own = row.emplace(number, 0).first->second;
    own = own - 1e-13 * size_of(own);
  }
  Expression highest = 0;
  for (Index work = 0; !matrix.empty();) {
    const int number = sparsest(matrix, from_last);
    std::map<int, Expression> row = std::move(matrix.extract(number).mapped());
    const Expression own = row.extract(number).mapped();
    highest = where(highest < own, own, highest);
    const Expression inverse = where(own < 1, 1 / (1 - own), 0);
    for (auto& other : matrix) {
      const auto read = other.second.extract(number);
      if (read.empty()) continue;
      for (const auto& [column, value] : row) {
        Expression& entry = other.second.emplace(column, 0).first->second;
        entry = added(entry, read.mapped() * inverse * value);
      }
      work += std::ssize(row);
    }
    if (work > kSize * kSize * kSize / 3) return std::nullopt;
  }
  return highest;
}

// A sum of products, and the sum of their sizes, beside which rounding must not pass for growth.
struct SignedSum {
  Expression value = 0, size = 0;

  void add(double sign, const std::vector<Expression>& factors) {
    Expression product = sign;
    for (const Expression& factor : factors) {
      if (factor.number() == 0.0) return;
      product = product * factor;
    }
    value = added(value, product);
    size = added(size, size_of(product));
  }
};

// The size of a pair of complex eigenvalues that grow, among two or three components; else 0. With the
// polynomial s^3 + a s^2 + b s + c, they grow if a b < c (Routh and Hurwitz). Their size is about sqrt(c / a)
// if the third is much faster.
Expression growing_swing(const CellMatrix& matrix, const std::vector<int>& block) {
  constexpr double kRounding = 1e-9;
  const auto at = [&](std::size_t row, std::size_t column) {
    const std::map<int, Expression>& entries = matrix.at(block[row % block.size()]);
    const auto found = entries.find(block[column % block.size()]);
    return found != entries.end() ? found->second : Expression(0.0);
  };
  SignedSum a, b, c;
  for (std::size_t i = 0; i < block.size(); ++i) {
    a.add(-1, {at(i, i)});
    if (block.size() == 2 && i > 0) continue;
    b.add(1, {at(i, i), at(i + 1, i + 1)});
    b.add(-1, {at(i, i + 1), at(i + 1, i)});
    if (block.size() == 2) continue;
    c.add(-1, {at(0, i), at(1, i + 1), at(2, i + 2)});
    c.add(1, {at(0, i), at(1, i + 2), at(2, i + 1)});
  }
  const auto root = [](Op op, const Expression& value) { return applied(op, {size_of(value)}); };
  if (block.size() == 2) {
    const Expression grows = a.value < -kRounding * a.size;
    if (grows.number() == 0.0) return 0;
    return where(both(grows, a.value * a.value < 4 * b.value), root(Op::sqrt, b.value), 0);
  }
  const Expression grows = a.value * b.value + kRounding * (a.size * b.size + c.size) < c.value;
  const Expression bound = root(Op::sqrt, b.value) + root(Op::cbrt, c.value);
  return where(grows, where(0 < a.value, smaller(bound, root(Op::sqrt, c.value / a.value)), bound), 0);
}

// In each group of components that all act on each other. One of more than three is taken in twos and threes.
Expression fastest_growing_swing(const CellMatrix& matrix) {
  constexpr std::size_t kMostBlocks = 128;
  std::map<int, std::set<int>> reached;
  for (const auto& row : matrix) {
    std::set<int>& found = reached[row.first];
    for (std::vector<int> pending{row.first}; !pending.empty();) {
      const int next = pending.back();
      pending.pop_back();
      for (const auto& entry : matrix.at(next)) {
        if (found.insert(entry.first).second) pending.push_back(entry.first);
      }
    }
  }
  const auto reads = [&](int row, int column) { return matrix.at(row).contains(column); };
  std::vector<std::vector<int>> blocks, rings;
  for (const auto& row : matrix) {
    const int first = row.first;
    std::vector<int> group;
    for (const int other : reached[first]) {
      if (reached[other].contains(first)) group.push_back(other);
    }
    if (group.size() > 1 && group.size() <= 3 && group.front() == first) blocks.push_back(group);
    for (const int second : group) {
      if (group.size() <= 3 || second <= first || !reads(first, second)) continue;
      if (reads(second, first)) blocks.push_back({first, second});
      for (const int third : group) {
        const bool is_ring = first < third && third != second && reads(second, third) && reads(third, first);
        if (is_ring && !(reads(first, third) && reads(third, second) && reads(second, first)))
          rings.push_back({first, second, third});
      }
    }
  }
  blocks.insert(blocks.end(), rings.begin(), rings.end());
  blocks.resize(std::min(blocks.size(), kMostBlocks));
  Expression fastest = 0;
  for (const std::vector<int>& block : blocks) {
    const Expression swing = growing_swing(matrix, block);
    if (swing.number() != 0.0) fastest = where(fastest < swing, swing, fastest);
  }
  return fastest;
}

}  // namespace

// Over a substep in which a mode grows by exp(z), its relative error is at most about (z / 4)^5. An unknown
// that feeds itself may be held by another, so growth must show in two orders of elimination.
std::optional<Expression> growth_in_substep(const Substep& substep, const EmbeddedPair& pair,
                                            const Jacobian& jacobian, Seeds seeds, Stages& stages) {
  if (substep.integration.method == Integration::Method::dopri5 &&
      std::ranges::any_of(jacobian.rows, reads_neighbours) && !may_grow(jacobian))
    return std::nullopt;
  Stages own;
  const Expression most = smaller(larger(4 * applied(Op::pow, {substep.tolerance, 0.2}), 0.25), 2);
  const Expression weight = kept(substep.problem, add_update(own), substep.size / most);
  CellMatrices of_fields, of_scalars;
  for (int number = 0; const Component& component : substep.components) {
    (substep.unknowns[component.unknown].is_scalar ? of_scalars : of_fields)
        .add_row(substep, pair, number, jacobian.rows[number], seeds, weight);
    ++number;
  }
  std::optional<Expression> growth;
  for (const CellMatrices* matrices : {&of_fields, &of_scalars}) {
    const CellMatrix& seen = matrices->seen;
    if (std::ranges::all_of(seen, [](const auto& row) { return row.second.empty(); })) continue;
    const auto forwards = highest_feedback(seen, false), backwards = highest_feedback(seen, true);
    if (!forwards || !backwards) continue;
    Expression in_cell = smaller(*forwards, *backwards);
    if (const Expression swing = fastest_growing_swing(matrices->smooth); swing.number() != 0.0)
      in_cell = larger(in_cell, swing);
    growth = larger(growth.value_or(0), greatest_anywhere(smaller(in_cell, kHuge)));
  }
  if (!growth) return std::nullopt;
  growth = with_reductions_kept(substep.problem, {*growth}, own).front();
  append(stages, own);
  return growth;
}

}  // namespace fp64sim::integrate
