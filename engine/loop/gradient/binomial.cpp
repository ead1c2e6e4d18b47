#include "engine/loop/gradient/binomial.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fp64sim {
namespace {

constexpr double kMostStates = 4096;  // that a move looks ahead to

double taped_steps(const Room& room, double states) {
  return std::max(1.0, std::floor((room.free - states * room.state) / room.step));
}

// c(F, r) and c(F - S, r) for each r, up to the first at which `steps` can be reversed.
struct Capacities {
  Capacities(double steps, const Room& room) {
    const double states =
        std::clamp(std::floor((room.free - room.largest_step) / room.state), 1.0, kMostStates);
    std::vector<double> by_states(static_cast<std::size_t>(states) + 1);
    for (std::size_t kept = 0; kept < by_states.size(); ++kept)
      by_states[kept] = taped_steps(room, static_cast<double>(kept));
    const double without_states = by_states.back();
    for (;;) {
      whole.push_back(by_states[0]);
      less_a_state.push_back(by_states[1]);
      if (whole.back() >= steps) return;
      by_states.back() += without_states;
      for (std::size_t kept = by_states.size() - 1; kept-- > 0;) by_states[kept] += by_states[kept + 1];
    }
  }

  std::vector<double> whole;
  std::vector<double> less_a_state;
};

double roughly_repeated(double steps, const Room& room) {
  const double taped = taped_steps(room, 0);
  if (!room.holds_a_state()) {
    const double rounds = std::ceil(steps / taped) - 1;
    return rounds * steps - taped * rounds * (rounds + 1) / 2;
  }
  double repeated = 0;
  for (const double capacity : Capacities(steps, room).whole) repeated += std::max(0.0, steps - capacity);
  return repeated;
}

}  // namespace

// The steps before the state are as many as can be, so that the fewest states take room from the later ones.
Move next_move(Index steps, const Room& room) {
  const auto count = static_cast<double>(steps);
  if (count <= taped_steps(room, 0)) return {};
  if (!room.holds_a_state() || count <= 2 * taped_steps(room, 0))
    return {steps - static_cast<Index>(taped_steps(room, 0)), false};
  const Capacities found(count, room);
  const std::size_t fewer = found.whole.size() - 2;
  return {static_cast<Index>(std::min(found.whole[fewer], count - found.less_a_state[fewer])), true};
}

double repeated_steps(Index steps, Room room) {
  double repeated = 0;
  for (Move move = next_move(steps, room); move.steps > 0; move = next_move(steps, room)) {
    repeated += static_cast<double>(move.steps) + roughly_repeated(static_cast<double>(move.steps), room);
    steps -= move.steps;
    if (move.keeps_state) room.free -= room.state;
  }
  return repeated;
}

}  // namespace fp64sim
