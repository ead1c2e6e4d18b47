#include "engine/transform/integrate/growth.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/core/limits.hpp"
#include "engine/transform/integrate/jacobian.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

using CellMatrix = std::map<int, std::map<int, Expression>>;  // by row and column, which are components

bool reads_neighbours(const SparseRow& row) {
  return std::ranges::any_of(row, [](const auto& entry) { return entry.first.second != Index3{}; });
}

std::optional<Jacobian> jacobian_unless_too_large(const Substep& substep) {
  const std::size_t fields = substep.problem.fields.size();
  try {
    return jacobian_of(substep);
  } catch (const ConfigError&) {
    substep.problem.fields.resize(fields);
    return std::nullopt;
  }
}

// An explicit method does without a Jacobian that is costly. With stencils, stability keeps its substeps
// short.
std::optional<Jacobian> affordable_jacobian(const Substep& substep) {
  if (substep.integration.method == Integration::Method::stiff) return jacobian_of(substep);
  std::optional<Jacobian> jacobian = jacobian_unless_too_large(substep);
  return jacobian && std::ranges::none_of(jacobian->rows, reads_neighbours) ? jacobian : std::nullopt;
}

Expression size_of_block(const SparseRow& row, int component) {
  Expression size = 0;
  for (const auto& [column, slope] : row) {
    if (column.first == component) size = added(size, size_of(slope));
  }
  return size;
}

// A row of weight * J within one cell. It is 0 where the component rests, since then nothing is there to
// grow. The sum over a stencil is what a smooth seed feels. But walls or a front may hold that growth back,
// so it counts only where the cell is seen to speed up.
std::map<int, Expression> row_in_cell(const Substep& substep, const EmbeddedPair& pair,
                                      const Component& component, int number, const SparseRow& slopes,
                                      const Expression& weight) {
  std::map<int, Expression> sums;
  for (const auto& [column, slope] : slopes) {
    Expression& sum = sums.emplace(column.first, 0).first->second;
    sum = added(sum, slope);
  }
  const Expression start = substep.part_of(substep.starts, component);
  const Expression change = substep.part_of(substep.unknowns, component) - start;
  const Expression moves = kFewRoundings * size_of(start) < size_of(change);
  const Expression gain =
      substep.part_of(pair.last_slopes, component) - substep.part_of(substep.slopes, component);
  const Expression least_rate = sums.contains(number) ? larger(sums.at(number) / 4, 0) : 0;
  const Expression speeds_up = least_rate < ratio(gain, change);
  const bool has_stencil = reads_neighbours(slopes);
  for (auto& [column, entry] : sums) {
    const auto centre = slopes.find({column, {}});
    if (has_stencil) entry = where(speeds_up, entry, centre != slopes.end() ? centre->second : 0);
    entry = where(moves, weight * entry, 0);
  }
  return sums;
}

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

}  // namespace

// Over a substep in which a mode grows by exp(z), its relative error is at most about (z / 4)^5. An unknown
// that feeds itself may be held by another, so growth must show in two orders of elimination.
std::optional<Expression> growth_in_substep(const Substep& substep, const EmbeddedPair& pair,
                                            Stages& stages) {
  const std::optional<Jacobian> jacobian = affordable_jacobian(substep);
  if (!jacobian) return std::nullopt;
  Stages own;
  const Expression most = smaller(larger(4 * applied(Op::pow, {substep.tolerance, 0.2}), 0.25), 2);
  const Expression weight = kept(substep.problem, add_update(own), substep.size / most);
  CellMatrix of_fields, of_scalars;
  for (int number = 0; const Component& component : substep.components) {
    (substep.unknowns[component.unknown].is_scalar ? of_scalars : of_fields)
        .emplace(number, row_in_cell(substep, pair, component, number, jacobian->rows[number], weight));
    ++number;
  }
  std::optional<Expression> growth;
  for (const CellMatrix* matrix : {&of_fields, &of_scalars}) {
    if (std::ranges::all_of(*matrix, [](const auto& row) { return row.second.empty(); })) continue;
    const auto forwards = highest_feedback(*matrix, false), backwards = highest_feedback(*matrix, true);
    if (!forwards || !backwards) continue;
    const Expression in_cell = smaller(smaller(*forwards, *backwards), kHuge);
    growth = larger(growth.value_or(0), matrix == &of_fields ? greatest(in_cell) : in_cell);
  }
  if (!growth) return std::nullopt;
  growth = with_reductions_kept(substep.problem, {*growth}, own).front();
  append(stages, own);
  return growth;
}

// A checkerboard feels the mean of its rows' sizes, and a single cell its own decay. Two unknowns that read
// each other add the frequency at which they swing.
std::optional<Expression> fastest_rate(const Substep& substep, Stages& stages) {
  const std::optional<Jacobian> jacobian = jacobian_unless_too_large(substep);
  if (!jacobian) return std::nullopt;
  Expression fastest = 0;
  for (int number = 0; const SparseRow& row : jacobian->rows) {
    const auto centre = row.find({number, {}});
    const Expression decay = centre != row.end() ? -centre->second : 0.0;
    Expression rate = size_of_block(row, number) + (decay - size_of(decay));
    for (int other = 0; other < std::ssize(jacobian->rows); ++other) {
      const Expression there = size_of_block(row, other), back = size_of_block(jacobian->rows[other], number);
      if (other != number && there.number() != 0.0 && back.number() != 0.0)
        rate = rate + applied(Op::sqrt, {there * back});
    }
    const bool is_scalar = substep.unknowns[substep.components[number++].unknown].is_scalar;
    fastest = larger(fastest,
                     is_scalar ? rate : larger(algebra::reduced(ReductionKind::mean, rate), greatest(decay)));
  }
  return with_reductions_kept(substep.problem, {fastest}, stages).front();
}

}  // namespace fp64sim::integrate
