#include "engine/transform/solve/krylov.hpp"

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

// With flow, the residual is nearly at right angles to its image, and the best step along it is so short that
// BiCGStab loses its way. Sleijpen and van der Vorst (1995) take the angle's cosine to be at least this.
constexpr double kLeastCosine = 0.7;

}  // namespace

// The direction is kept divided by z . r, so neither step length needs a number from the iteration before.
Stages Krylov::conjugate_gradients(const Expression& z_dot_residual) const {
  const Expression r = value_of(system.residual), d = value_of(system.direction);
  const Expression a_d = system.linear.applied_to_differences(system.direction);
  const Expression alpha = ratio(1, total(system.weight * d * a_d));
  return {setting(system.direction, d + ratio(1, z_dot_residual) * value_of(z)),
          Update{.assignments = {{system.correction, (value_of(system.correction) + (alpha * unit) * d).term},
                                 {system.residual, (system.without_mean(r) - alpha * a_d).term}}}};
}

// Van der Vorst (1992), preconditioned from the right, and begun at its second half. The usual beta equals
// -(shadow . t) / (shadow . v).
Stages Krylov::bicgstab() const {
  Stages stages;
  const auto apply_to_z = [&](int target) {
    stages.push_back(setting(target, system.linear.applied_to_differences(z)));
    if (system.mean_factor) stages.push_back(setting(target, system.without_mean(value_of(target))));
  };
  const auto moved_by = [&](const Expression& length) {
    return Assignment{system.correction, (value_of(system.correction) + (length * unit) * value_of(z)).term};
  };
  const Expression r = value_of(system.residual), p = value_of(system.direction), v = value_of(system.image);
  const Expression shadow = speckle() * system.row_scale;  // any vector serves that is unlike the residuals
  const auto dot = [&](const Expression& a, const Expression& b) {
    return total((system.row_scale * a) * (system.row_scale * b));
  };

  const int spare = system.work[0] == z ? system.work[1] : system.work[0];
  apply_to_z(spare);
  const Expression t = value_of(spare);
  const Expression best = ratio(dot(t, r), dot(t, t));
  const Expression shortest = kLeastCosine * applied(Op::sqrt, {ratio(dot(r, r), dot(t, t))});
  const Expression omega = where(size_of(best) < shortest, where(best < 0, -shortest, shortest), best);
  const Expression beta = -ratio(total(shadow * t), total(shadow * v));
  const Expression next = r - omega * t;
  stages.push_back(Update{.assignments = {moved_by(omega),
                                          {system.residual, next.term},
                                          {system.direction, (next + beta * (p - omega * v)).term}}});

  multigrid.add_cycle(p, stages);
  apply_to_z(system.image);
  const Expression alpha = ratio(total(shadow * r), total(shadow * v));
  stages.push_back(
      Update{.assignments = {moved_by(alpha), {system.residual, (system.without_mean(r) - alpha * v).term}}});
  return stages;
}

}  // namespace fp64sim
