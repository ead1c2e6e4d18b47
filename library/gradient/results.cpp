#include "library/gradient/results.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/grid_runtime.hpp"
#include "engine/exec/points/point_cotangents.hpp"
#include "library/gradient/field_gradient.hpp"

namespace fp64sim {
namespace {

InputCotangents cotangents_in(Executor& executor) {
  GridRuntime& grid = executor.grid();
  const Gradient::Cotangents& results = grid.plan.problem.gradient.value().results;
  InputCotangents found;
  for (const auto& [name, scalars] : results.params) {
    for (const int scalar : scalars) found.params[name].push_back(executor.scalar(scalar));
  }
  for (const auto& [number, scalar] : results.scalars) found.scalars[number] = executor.scalar(scalar);
  for (const Correlate& each : grid.plan.correlations) {
    if (!found.stencils.contains(each.stencil))
      found.stencils[each.stencil] = executor.weight_sums(each.stencil);
  }
  found.sources = executor.point_cotangents().amounts(grid.sweep.value());
  return found;
}

}  // namespace

std::vector<std::vector<double>> gradients_but_of_fields(const Config& config, Executor& executor) {
  const Gradient& gradient = config.problem.gradient.value();
  const InputCotangents found = cotangents_in(executor);
  std::vector<std::vector<double>> gradients;
  world::on_root([&] {
    gradients = gradients_as_given(config, found);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const GradientInput& input = config.gradient.inputs[i];
      if (!std::ranges::all_of(gradients[i], [](double value) { return std::isfinite(value); })) {
        throw Error(ErrorKind::diverged, gradient.where,
                    fmt::format("diverged: the gradient for {} is NaN or infinite", in_quotes(input.name)),
                    "look for a function with no finite slope in the params or weights that follow from it");
      }
      const bool is_field = input.kind == GradientInput::Kind::field;
      if (is_field ? gradient.results.fields.contains(input.number) : is_reached(config, found, input))
        continue;
      if (gradient.has_objective && (i == 0 || config.gradient.inputs[i - 1].name != input.name))
        log::notice(
            fmt::format("the objective does not depend on {}, so its gradient is 0", in_quotes(input.name)));
    }
  });
  return gradients;
}

Gradients whole_gradients(const Config& config, Executor& executor) {
  const std::vector<std::vector<double>> on_root = gradients_but_of_fields(config, executor);
  Gradients gradients;
  for (std::size_t i = 0; i < config.gradient.inputs.size(); ++i) {
    const GradientInput& input = config.gradient.inputs[i];
    if (input.kind == GradientInput::Kind::field) {
      gradients.emplace(input.key(), FieldGradient(config.problem, input.number, true).whole(executor));
      continue;
    }
    const NdArray array(input.shape);
    if (world::is_root()) std::ranges::copy(on_root[i], array.values().begin());
    world::broadcast_bytes(std::as_writable_bytes(array.values()));
    gradients.emplace(input.key(), array);
  }
  return gradients;
}

}  // namespace fp64sim
