#include "engine/transform/integrate/dormand_prince.hpp"

#include <fmt/core.h>

#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {

// Each update stores one derivative, and uses it at once for the next value.
EmbeddedPair dormand_prince(const Substep& substep) {
  const std::vector<double> times{1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
  const std::vector<std::vector<double>> weights{
      {1.0 / 5},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
      {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  const std::vector<double> error_weights{71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                          -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
  // Across a pole or a kink, that estimate may be near 0 by chance. The slopes' third divided difference is
  // not. A small share of it is the larger of the two elsewhere only at tolerances under about 1e-12.
  const std::vector<double> roughness_weights{-1 / 0.24, 0, 1 / 0.105, -1 / 0.08, 0, 0, 1 / 0.14};

  EmbeddedPair pair{.error_power = 5};
  std::vector<std::vector<Expression>> slopes;  // by unknown
  slopes.reserve(substep.slopes.size());
  for (const Variable& first : substep.slopes) slopes.push_back({first});
  for (std::size_t stage = 0; stage <= times.size(); ++stage) {
    const bool moves_on = stage < times.size();
    Update update;
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      const Unknown& u = substep.unknowns[i];
      std::vector<Expression> present = slopes[i];
      if (stage > 0) {
        const Variable stored = u.companion(substep.problem, fmt::format("slope {}", stage + 1));
        stored.set(update, u.derivative);
        slopes[i].push_back(stored);
        present.push_back(u.derivative);
      }
      if (moves_on) u.set(update, substep.starts[i] + substep.size * combination(weights[stage], present));
    }
    if (stage > 0) append(pair.stages, substep.integration.before);
    pair.stages.emplace_back(std::move(update));
    if (!moves_on) break;
    pair.stages.emplace_back(Update{.time = substep.time_at(times[stage])});
    append(pair.stages, substep.integration.after);
  }
  for (const std::vector<Expression>& all : slopes) {
    const Expression error = writing::size_of(combination(error_weights, all));
    const Expression roughness = 1e-4 * writing::size_of(combination(roughness_weights, all));
    pair.errors.push_back(substep.size * where(error < roughness, roughness, error));
    pair.last_slopes.push_back(all.back());
  }
  pair.dampings.assign(substep.components.size(), 1);
  return pair;
}

}  // namespace fp64sim::integrate
