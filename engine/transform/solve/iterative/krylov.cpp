#include "engine/transform/solve/iterative/krylov.hpp"

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

// With flow, the residual is nearly at right angles to its image, and the best step along it is so short that
// BiCGStab loses its way. Sleijpen and van der Vorst (1995) take the angle's cosine to be at least this.
constexpr double kLeastCosine = 0.7;

Expression weighted(const Krylov& krylov, std::size_t number, const Expression& value) {
  return krylov.system.is_coupled() ? value * krylov.row_weights[number] : value;
}

Expression scaled_dot(const Krylov& krylov, const std::vector<int>& a, const std::vector<int>& b) {
  Expression sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const Expression& scale = krylov.system.unknowns[i].row_scale;
    sum =
        added(sum, weighted(krylov, i, scale * value_of(a[i])) * weighted(krylov, i, scale * value_of(b[i])));
  }
  return total(sum);
}

}  // namespace

std::vector<int> Krylov::spare() const {
  std::vector<int> fields;
  for (const UnknownField& unknown : system.unknowns)
    fields.push_back(unknown.work[unknown.work[0] == z[fields.size()] ? 1 : 0]);
  return fields;
}

void Krylov::set_to_image(const std::vector<int>& targets, const std::vector<int>& vector,
                          Stages& stages) const {
  Update images, centred;
  for (std::size_t i = 0; i < vector.size(); ++i) {
    const UnknownField& row = system.unknowns[i];
    images.assignments.push_back({targets[i], system.applied(row, vector).term});
    if (row.mean_factor)
      centred.assignments.push_back({targets[i], row.without_mean(value_of(targets[i])).term});
  }
  stages.push_back(std::move(images));
  add_unless_empty(stages, centred);
}

Expression Krylov::step_along(const std::vector<int>& image) const {
  const std::vector<int> r = system.fields_of(&UnknownField::residual);
  const Expression length = scaled_dot(*this, image, image),
                   best = ratio(scaled_dot(*this, image, r), length);
  const Expression shortest = kLeastCosine * applied(Op::sqrt, {ratio(scaled_dot(*this, r, r), length)});
  return where(size_of(best) < shortest, where(best < 0, -shortest, shortest), best);
}

// Any vectors serve as shadows that are unlike the residuals, and each other.
Expression Krylov::shadow_dot(const std::vector<int>& vector, std::size_t shadow) const {
  Expression sum = 0;
  for (std::size_t i = 0; i < vector.size(); ++i) {
    const Expression pattern = added(speckle(shadow * vector.size() + i), shadow == 0 ? 0 : -0.5);
    sum = added(sum, weighted(*this, i, pattern * system.unknowns[i].row_scale * value_of(vector[i])));
  }
  return total(sum);
}

Expression Krylov::squares() const {
  const UnknownField& first = system.unknowns.front();
  if (system.is_symmetric()) return total(first.weight * value_of(z.front()) * value_of(first.residual));
  const std::vector<int> r = system.fields_of(&UnknownField::residual);
  return scaled_dot(*this, r, r);
}

// The direction is kept divided by z . r, so neither step length needs a number from the iteration before.
// Its image is needed before and after a reduction. That is worth storing if the ties must be loaded too.
Stages Krylov::conjugate_gradients(const Expression& z_dot_residual, const Expression& mean) const {
  const UnknownField& only = system.unknowns.front();
  const Expression r = value_of(only.residual), d = value_of(only.direction);
  Stages stages{setting(only.direction, d + ratio(1, z_dot_residual) * value_of(z.front()))};
  Expression a_d = system.applied(only, {only.direction});
  if (only.blocks.front().sum_of_tie_sizes().term->contains<term::FieldRead>()) {
    stages.push_back(setting(z.front(), a_d));
    a_d = value_of(z.front());
  }
  const Expression alpha = ratio(1, total(only.weight * d * a_d));
  const Expression centred = only.mean_factor ? r - only.solved * mean : r;
  stages.push_back(
      Update{.assignments = {{only.correction, (value_of(only.correction) + (alpha * unit) * d).term},
                             {only.residual, (centred - alpha * a_d).term}}});
  return stages;
}

// Van der Vorst (1992), preconditioned from the right, and begun at its second half. The usual beta equals
// -(shadow . t) / (shadow . v).
Stages Krylov::bicgstab() const {
  Stages stages;
  const std::vector<int> r = system.fields_of(&UnknownField::residual),
                         p = system.fields_of(&UnknownField::direction),
                         v = system.fields_of(&UnknownField::image);
  const auto moved_by = [&](std::size_t i, const Expression& length) {
    const int correction = system.unknowns[i].correction;
    return Assignment{correction, (value_of(correction) + (length * unit) * value_of(z[i])).term};
  };
  const std::vector<int> t = spare();
  set_to_image(t, z, stages);
  const Expression omega = step_along(t);
  const Expression beta = -ratio(shadow_dot(t), shadow_dot(v));
  Update& first_half = add_update(stages);
  for (std::size_t i = 0; i < z.size(); ++i) {
    const Expression next = value_of(r[i]) - omega * value_of(t[i]);
    first_half.assignments.insert(first_half.assignments.end(),
                                  {moved_by(i, omega),
                                   {r[i], next.term},
                                   {p[i], (next + beta * (value_of(p[i]) - omega * value_of(v[i]))).term}});
  }

  preconditioner.add_cycle(p, stages);
  set_to_image(v, z, stages);
  const Expression alpha = ratio(shadow_dot(r), shadow_dot(v));
  Update& second_half = add_update(stages);
  for (std::size_t i = 0; i < z.size(); ++i) {
    const Expression next = system.unknowns[i].without_mean(value_of(r[i])) - alpha * value_of(v[i]);
    second_half.assignments.insert(second_half.assignments.end(), {moved_by(i, alpha), {r[i], next.term}});
  }
  return stages;
}

}  // namespace fp64sim
