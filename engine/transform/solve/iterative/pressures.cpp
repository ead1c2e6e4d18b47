#include "engine/transform/solve/iterative/pressures.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

#include "engine/transform/solve/operator_traits.hpp"

namespace fp64sim {
namespace {

const LinearOperator& block_at(const System& system, std::size_t row, std::size_t column) {
  return system.unknowns[row].blocks[column];
}

// An unknown that its own equation does not read takes all that it is coupled to.
std::vector<std::size_t> possible_velocities(const System& system, std::size_t pressure) {
  std::vector<std::size_t> found;
  for (std::size_t other = 0; other < system.unknowns.size(); ++other) {
    const LinearOperator &gradient = block_at(system, other, pressure),
                         &divergence = block_at(system, pressure, other);
    if (other == pressure || gradient.empty() || divergence.empty() || block_at(system, other, other).empty())
      continue;
    if (block_at(system, pressure, pressure).empty() ||
        share_first_derivative(system.problem, gradient, divergence))
      found.push_back(other);
  }
  return found;
}

}  // namespace

// Of two that are coupled so, the pressure is the one that its own equation does not read, or that has more
// partners, or no ties of its own.
std::vector<std::vector<std::size_t>> velocities_of_pressures(const System& system) {
  const std::size_t count = system.unknowns.size();
  std::vector<std::vector<std::size_t>> partners(count), velocities(count);
  std::vector<std::size_t> order(count);
  for (std::size_t number = 0; number < count; ++number) {
    partners[number] = possible_velocities(system, number);
    order[number] = number;
  }
  std::ranges::sort(order, std::greater(), [&](std::size_t each) {
    const LinearOperator& own = block_at(system, each, each);
    return std::tuple(own.empty(), partners[each].size(), !own.has_ties(), each);
  });
  std::vector<bool> is_velocity(count);
  for (const std::size_t number : order) {
    if (is_velocity[number]) continue;
    for (const std::size_t other : partners[number]) {
      if (!velocities[other].empty()) continue;
      velocities[number].push_back(other);
      is_velocity[other] = true;
    }
  }
  return velocities;
}

}  // namespace fp64sim
