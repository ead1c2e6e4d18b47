#include "engine/transform/solve/iterative/block_inverse.hpp"

#include <fmt/core.h>

#include <cmath>
#include <functional>

#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

std::array<GridAxis, 3> axes_of(const Problem& problem, int field) {
  std::array<GridAxis, 3> all;
  for (int axis = 0; axis < 3; ++axis)
    all[axis] = {problem.grid.shape[axis], problem.fields[field].faces[axis][0].rule == Rule::periodic};
  return all;
}

// Half of a cell on a `mirror` wall lies beyond it.
Expression mirror_weight(const Problem& problem, int field) {
  Expression weight = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const auto last = static_cast<double>(problem.grid.shape[axis] - 1);
    for (const int side : {0, 1}) {
      if (problem.fields[field].faces[axis][side].rule == Rule::mirror && last > 0)
        weight = weight * where(algebra::has_index(axis, side * last), 0.5, 1);
    }
  }
  return weight;
}

// A weak tie or sink matters only as far as the cells are not all held by sinks anyway.
Expression contrast_of(const Network& network) {
  Expression strongest = 0, weakest = kHuge;
  for (const Expression& tie : network.conductances) {
    if (tie.number() == 0.0) continue;
    strongest = larger(strongest, tie);
    weakest = smaller(weakest, where(0 < tie, tie, kHuge));
  }
  const Expression looseness = ratio(strongest, network.sink);
  const Expression has_free_cell = greatest(both(0 < strongest, opposite(network.sink)));
  const Expression of_ties = where(has_free_cell, greatest(strongest) / least(weakest), 1);
  return smaller(larger(larger(of_ties, greatest(looseness)), 1), 1e30);
}

struct Smoother {
  LinearOperator linear;
  Expression inverse_diagonal;
};

// Jacobi's sweeps blow up on central differences of a strong flow, so multigrid takes the flow half
// upwind, with shorter steps. That needs less than half the iterations of taking it wholly upwind.
// With at least half of the row's size, the eigenvalues of the operator over its diagonal are at most 2.
Smoother smoother_of(const LinearOperator& linear, bool is_symmetric) {
  const Expression sign = where(linear.centre() < 0, -1, 1);
  LinearOperator upwind = linear;
  Expression damping = 0;
  for (int axis = 0; axis < 3 && !is_symmetric; ++axis) {
    const Expression added = upwind_diffusion(linear, axis, sign) / 2;
    if (added.number() == 0.0) continue;
    damping = damping + 1.5 * added;
    for (const int side : {0, 1}) upwind.add_tie(across_face(face_number(axis, side)), -(sign * added));
  }
  const Expression size = larger(size_of(upwind.centre()), upwind.sum_of_sizes() / 2) + damping;
  // A row that is not finite counts as solved for, so that it is reported.
  return {upwind, where(size, where(size < HUGE_VAL, sign / size, size), 0)};
}

}  // namespace

BlockInverse::BlockInverse(System& system, const UnknownField& unknown, const Block& block,
                           std::string_view role, Stages& stages)
    : work_(unknown.work) {
  Problem& problem = system.problem;
  const LinearOperator& linear = block.linear;
  const auto field = [&](std::string_view name) {
    return system.field(unknown, fmt::format("{}{}", role, name));
  };
  const Smoother smoother = smoother_of(linear, block.is_symmetric);
  inverse_diagonal_ = where(unknown.factor, smoother.inverse_diagonal, 0);
  std::optional<int> mask;
  if (!linear.is_uniform() || differs_by_cell(unknown.factor)) {
    const int stored = field("inverse diagonal");
    stages.push_back(setting(stored, inverse_diagonal_));
    inverse_diagonal_ = value_of(stored);
    mask = unknown.direction;
  }
  if (system.is_coupled() && !linear.has_ties()) return;

  if (!role.empty()) work_ = {field("smoothed"), field("next smoothed")};
  if (block.is_symmetric) weight_ = mirror_weight(problem, unknown.field);
  const Expression scale = applied(Op::sign, {inverse_diagonal_}) * weight_;
  const GridOperator finest{std::bind_front(&LinearOperator::applied_to, smoother.linear), inverse_diagonal_,
                            scale, network_like(problem, linear, unknown.field, scale, mask), work_};
  multigrid_.emplace(problem, finest, axes_of(problem, unknown.field),
                     axis_strengths(problem, block.likeness), Multigrid::Traits{block.is_symmetric, !mask});
  set_up_ = {setting(unknown.direction, applied(Op::not_equal, {inverse_diagonal_, 0}))};
  contrast_ = kept(problem, add_update(set_up_), contrast_of(finest.network));
  append(set_up_, multigrid_->set_up());
}

int BlockInverse::add_cycle(const Expression& right_side, Stages& stages) const {
  if (multigrid_) return multigrid_->add_cycle(right_side, stages);
  stages.push_back(setting(work_[0], where(inverse_diagonal_, inverse_diagonal_ * right_side, 0)));
  return work_[0];
}

}  // namespace fp64sim
