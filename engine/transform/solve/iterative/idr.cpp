#include "engine/transform/solve/iterative/idr.hpp"

#include <fmt/core.h>

#include <vector>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

class Idr {
 public:
  explicit Idr(const Krylov& krylov) : krylov_(krylov), system_(krylov.system), problem_(system_.problem) {
    for (int k = 0; k < kIdrSteps; ++k) {
      for (const UnknownField& unknown : system_.unknowns) {
        steps_[k].push_back(system_.field(unknown, fmt::format("step {}", k + 1)));
        images_[k].push_back(k == 0 ? unknown.image : system_.field(unknown, fmt::format("image {}", k + 1)));
      }
      for (int j = 0; j <= k; ++j) products_[k].push_back(new_scalar(problem_));
      shadows_.push_back(new_scalar(problem_));
    }
  }

  Stages start() const {
    Update fields, scalars;
    for (int k = 0; k < kIdrSteps; ++k) {
      for (const Fields& each : {steps_[k], images_[k]}) {
        for (const int field : each) fields.assignments.push_back({field, Expression(0.0).term});
      }
      for (int j = 0; j <= k; ++j) set(scalars, products_[k][j], j == k ? 1 : 0);
    }
    return {fields, scalars};
  }

  Stages iteration() const {
    Stages stages;
    const Fields t = krylov_.spare();
    krylov_.set_to_image(t, krylov_.z, stages);
    const Expression omega = kept(problem_, add_update(stages), krylov_.step_along(t));
    Update& moved = add_update(stages);
    for (std::size_t i = 0; i < t.size(); ++i) move(moved, i, omega, value_of(krylov_.z[i]), value_of(t[i]));
    Update& sums = add_update(stages);
    for (int k = 0; k < kIdrSteps; ++k)
      set(sums, shadows_[k], krylov_.shadow_dot(system_.fields_of(&UnknownField::residual), k));
    for (int k = 0; k < kIdrSteps; ++k) {
      find_step(k, omega, stages);
      take_step(k, stages);
    }
    return stages;
  }

 private:
  using Fields = std::vector<int>;  // by unknown
  using Basis = std::array<Fields, kIdrSteps>;
  using Numbers = std::vector<Expression>;

  // With the rows and columns of `products_` from `first` up to `last`.
  Numbers solved_for(const Numbers& right_side, int first, int last, Update& stage) const {
    Numbers values, scalars;
    for (int i = first; i < last; ++i) {
      Expression rest = right_side[i];
      for (int j = first; j < i; ++j) rest = rest - products_[i][j] * values[j - first];
      values.push_back(ratio(rest, products_[i][i]));
      scalars.push_back(kept(problem_, stage, values.back()));
    }
    return scalars;
  }

  static Expression combined(const Basis& basis, int first, const Numbers& weights, std::size_t unknown) {
    Expression sum = 0;
    for (std::size_t j = 0; j < weights.size(); ++j)
      sum = added(sum, weights[j] * value_of(basis[first + j][unknown]));
    return sum;
  }

  void move(Update& stage, std::size_t number, const Expression& length, const Expression& step,
            const Expression& image) const {
    const UnknownField& unknown = system_.unknowns[number];
    stage.assignments.push_back(
        {unknown.correction, (value_of(unknown.correction) + (length * krylov_.unit) * step).term});
    stage.assignments.push_back(
        {unknown.residual, (unknown.without_mean(value_of(unknown.residual)) - length * image).term});
  }

  // The residual less the old images that leave it at right angles to every shadow gives the next step.
  void find_step(int k, const Expression& omega, Stages& stages) const {
    const Numbers weights = solved_for(shadows_, k, kIdrSteps, add_update(stages));
    Update directions, steps;
    for (std::size_t i = 0; i < system_.unknowns.size(); ++i) {
      const UnknownField& unknown = system_.unknowns[i];
      directions.assignments.push_back(
          {unknown.direction, (value_of(unknown.residual) - combined(images_, k, weights, i)).term});
      steps.assignments.push_back(
          {steps_[k][i], (combined(steps_, k, weights, i) + omega * value_of(krylov_.z[i])).term});
    }
    stages.push_back(std::move(directions));
    krylov_.preconditioner.add_cycle(system_.fields_of(&UnknownField::direction), stages);
    stages.push_back(std::move(steps));
    krylov_.set_to_image(images_[k], steps_[k], stages);
  }

  // The new image is first turned at right angles to the shadows before it. That needs no further sums.
  void take_step(int k, Stages& stages) const {
    Numbers products;
    Update sums, weights, column, moved, shadows;
    for (int i = 0; i < kIdrSteps; ++i)
      products.push_back(kept(problem_, sums, krylov_.shadow_dot(images_[k], i)));
    const Numbers earlier = solved_for(products, 0, k, weights);
    for (int i = k; i < kIdrSteps; ++i) {
      for (int j = 0; j < k; ++j) products[i] = products[i] - earlier[j] * products_[i][j];
      set(column, products_[i][k], products[i]);
    }
    const Expression length = kept(problem_, column, ratio(shadows_[k], products[k]));
    for (std::size_t i = 0; i < system_.unknowns.size(); ++i) {
      const Expression step = value_of(steps_[k][i]) - combined(steps_, 0, earlier, i);
      const Expression image = value_of(images_[k][i]) - combined(images_, 0, earlier, i);
      if (k > 0)
        moved.assignments.insert(moved.assignments.end(),
                                 {{steps_[k][i], step.term}, {images_[k][i], image.term}});
      move(moved, i, length, step, image);
    }
    for (int i = k + 1; i < kIdrSteps; ++i) set(shadows, shadows_[i], shadows_[i] - length * products_[i][k]);
    for (const Update& each : {sums, weights, column, moved, shadows}) add_unless_empty(stages, each);
  }

  const Krylov& krylov_;
  System& system_;
  Problem& problem_;
  Basis steps_, images_;
  // Scalars: each shadow's product with each image up to its own, and with the residual.
  std::array<Numbers, kIdrSteps> products_;
  Numbers shadows_;
};

}  // namespace

IdrStages idr_stages(const Krylov& krylov) {
  const Idr idr(krylov);
  return {idr.start(), idr.iteration()};
}

}  // namespace fp64sim
