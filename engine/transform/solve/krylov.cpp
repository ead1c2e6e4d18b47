#include "engine/transform/solve/krylov.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using algebra::total;
using algebra::value_of;

// Both are 0 once the residual is.
Expression ratio(const Expression& above, const Expression& below) {
  return algebra::where(below, above / below, 0);
}

// BiCGStab may test against any vector that is unlike the residuals. This one takes no memory.
Expression shadow_residual() {
  const auto fraction = [](const Expression& value) { return value - applied(Op::floor, {value}); };
  const auto index = [](int axis) { return Expression(algebra::make_term(term::CellIndex{axis})); };
  const Expression phase = fraction(0.5497 * index(kZ) + 0.6710 * index(kY) + 0.8191725 * index(kX) + 0.3);
  return fraction(7919 * phase * phase);
}

}  // namespace

Expression Krylov::without_mean(const Expression& values) const {
  return mean_factor ? values - solved * (*mean_factor * total(weight * values)) : values;
}

// The direction is kept divided by z . r, so neither step length needs a number from the iteration before.
Stages Krylov::conjugate_gradients() const {
  Stages stages;
  const int smoothed = multigrid.add_cycle(value_of(residual), stages);
  const Expression r = value_of(residual), z = value_of(smoothed), d = value_of(direction);
  stages.push_back(Update{.assignments = {{direction, (d + ratio(1, total(weight * z * r)) * z).term}}});
  const Expression a_d = linear.applied_to(direction);
  const Expression alpha = ratio(1, total(weight * d * a_d));
  stages.push_back(Update{.assignments = {{unknown, (value_of(unknown) + (alpha * unit) * d).term},
                                          {residual, (without_mean(r) - alpha * a_d).term}}});
  return stages;
}

// Van der Vorst (1992), preconditioned from the right. The usual beta equals -(shadow . t) / (shadow . v).
Stages Krylov::bicgstab(int image) const {
  Stages stages;
  const auto apply_to = [&](int source, int target) {
    stages.push_back(Update{.assignments = {{target, linear.applied_to(source).term}}});
    if (mean_factor) stages.push_back(Update{.assignments = {{target, without_mean(value_of(target)).term}}});
  };
  const Expression u = value_of(unknown), r = value_of(residual), p = value_of(direction),
                   v = value_of(image);
  const Expression shadow = shadow_residual();

  const int smoothed = multigrid.add_cycle(p, stages);
  const Expression z = value_of(smoothed);
  apply_to(smoothed, image);
  const Expression alpha = ratio(total(shadow * r), total(shadow * v));
  stages.push_back(Update{.assignments = {{unknown, (u + (alpha * unit) * z).term},
                                          {residual, (without_mean(r) - alpha * v).term}}});

  multigrid.add_cycle(r, stages);
  const int spare = work[0] == smoothed ? work[1] : work[0];
  apply_to(smoothed, spare);
  const Expression t = value_of(spare);
  const Expression omega = ratio(total(t * r), total(t * t));
  const Expression beta = -ratio(total(shadow * t), total(shadow * v));
  const Expression next = r - omega * t;
  stages.push_back(Update{.assignments = {{unknown, (u + (omega * unit) * z).term},
                                          {residual, next.term},
                                          {direction, (next + beta * (p - omega * v)).term}}});
  return stages;
}

}  // namespace fp64sim
