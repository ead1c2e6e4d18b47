#include "engine/transform/solve/iterative/preconditioner.hpp"

#include <algorithm>
#include <span>

#include "engine/transform/solve/iterative/elimination.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

using Pivots = std::span<const Preconditioner::Pivot>;

// What the unknowns of earlier pivots add to this one's row.
Expression met_before(const Preconditioner::Pivot& row, Pivots earlier, const std::vector<int>& z) {
  Expression sum = 0;
  for (const Preconditioner::Pivot& column : earlier) {
    const LinearOperator& block = row.blocks[column.unknown];
    if (!block.empty()) sum = added(sum, block.applied_to_differences(z[column.unknown]));
    if (column.rest && block.sum.number() != 0.0) sum = added(sum, block.sum * value_of(column.rest->field));
  }
  return sum;
}

// And those of later ones, as far as they were eliminated: exactly, or through their row sums.
Expression met_after(const Preconditioner::Pivot& row, Pivots later, const std::vector<int>& z) {
  Expression sum = 0;
  for (const Preconditioner::Pivot& column : later) {
    const LinearOperator& block = row.blocks[column.unknown];
    if (row.is_exact && !block.empty()) sum = added(sum, block.applied_to_differences(z[column.unknown]));
    if (row.rest && block.sum.number() != 0.0) sum = added(sum, block.sum * value_of(z[column.unknown]));
  }
  return sum;
}

}  // namespace

Preconditioner::Preconditioner(System& system, Stages& stages) {
  pivots_ = eliminate(system, stages, set_up_);
  if (system.is_coupled()) rest_ = system.field(system.unknowns.front(), "rest");
}

// The way back only divides by each diagonal. A second cycle would gain less than an iteration does.
std::vector<int> Preconditioner::add_cycle(const std::vector<int>& right_sides, Stages& stages) const {
  std::vector<int> z(pivots_.size());
  for (auto pivot = pivots_.begin(); pivot != pivots_.end(); ++pivot) {
    Expression rest = value_of(right_sides[pivot->unknown]);
    if (const Expression met = met_before(*pivot, {pivots_.begin(), pivot}, z); met.number() != 0.0) {
      stages.push_back(setting(rest_, where(pivot->inverses.front().inverse_diagonal(), rest - met, 0)));
      rest = value_of(rest_);
    }
    const int own = z[pivot->unknown] = pivot->inverses.front().add_cycle(rest, stages);
    if (const auto& left = pivot->rest)
      stages.push_back(setting(
          left->field,
          where(left->response, left->response * (rest - left->pivot.applied_to_differences(own)), 0)));
    if (pivot->inverses.size() == 1) continue;
    const BlockInverse& second = pivot->inverses.back();
    const Expression more =
        second.multigrid() ? value_of(second.add_cycle(rest, stages)) : second.inverse_diagonal() * rest;
    stages.push_back(setting(own, value_of(own) + more));
  }
  for (auto pivot = pivots_.rbegin(); pivot != pivots_.rend(); ++pivot) {
    const Expression met = met_after(*pivot, {pivot.base(), pivots_.end()}, z);
    if (met.number() == 0.0) continue;
    const Expression& inverse = pivot->inverses.front().inverse_diagonal();
    stages.push_back(
        setting(z[pivot->unknown], where(inverse, value_of(z[pivot->unknown]) - inverse * met, 0)));
  }
  return z;
}

int Preconditioner::grids() const {
  int most = 1;
  for (const Pivot& pivot : pivots_) {
    for (const BlockInverse& inverse : pivot.inverses)
      most = std::max(most, inverse.multigrid() ? inverse.multigrid()->grids() : 1);
  }
  return most;
}

double Preconditioner::coarse_values() const {
  double sum = 0;
  for (const Pivot& pivot : pivots_) {
    for (const BlockInverse& inverse : pivot.inverses)
      sum += inverse.multigrid() ? inverse.multigrid()->coarse_values() : 0;
  }
  return sum;
}

}  // namespace fp64sim
