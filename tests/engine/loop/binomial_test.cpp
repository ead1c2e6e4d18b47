#include "engine/loop/gradient/binomial.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace fp64sim {
namespace {

// Follows the moves, and counts how often each step is taken without the tape.
void reverse(Index first, Index end, Room room, std::vector<int>& counts) {
  while (first < end) {
    const Move move = next_move(end - first, room);
    if (move.steps == 0) {
      EXPECT_LE(static_cast<double>(end - first) * room.step, room.free);
      return;
    }
    ASSERT_LT(move.steps, end - first);
    for (Index step = first; step < first + move.steps; ++step) ++counts[step];
    Room rest = room;
    if (move.keeps_state) rest.free -= room.state;
    reverse(first + move.steps, end, rest, counts);
    end = first + move.steps;
  }
}

std::vector<int> counts_of(Index steps, const Room& room) {
  std::vector<int> counts(steps);
  reverse(0, steps, room, counts);
  return counts;
}

double total(const std::vector<int>& counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

Index choose(Index n, Index k) { return k <= 0 ? Index{k == 0} : choose(n - 1, k - 1) * n / k; }

// With states and steps of one size, c(1, r) = r + 1, and Pascal's rule gives the rest.
TEST(Binomial, ReversesAsManyStepsAsTheBoundAllows) {
  for (const Index room : {1, 2, 5, 12}) {
    for (int repeats = 0; repeats < 5; ++repeats) {
      const Index steps = choose(room + repeats, repeats + 1) + choose(room + repeats - 1, repeats - 1);
      const Room given{static_cast<double>(room), 1, 1, 1};
      EXPECT_EQ(std::ranges::max(counts_of(steps, given)), repeats) << room;
      EXPECT_EQ(std::ranges::max(counts_of(steps + 1, given)), repeats + 1) << room;
    }
  }
}

TEST(Binomial, TwiceTheRootOfTheStepsInStatesTakesNoStepMoreThanTwice) {
  const Room room{2 * 2 * 50, 2, 1, 1};
  const std::vector<int> counts = counts_of(2500, room);
  EXPECT_EQ(std::ranges::max(counts), 1);
  EXPECT_EQ(repeated_steps(2500, room), total(counts));
}

TEST(Binomial, RoomForOneStepTakesATriangle) {
  EXPECT_EQ(total(counts_of(40, {3.5, 2, 3, 3})), 40 * 39 / 2);
  EXPECT_EQ(repeated_steps(40, {3.5, 2, 3, 3}), 40 * 39 / 2);
}

TEST(Binomial, MoreMemoryRepeatsFewerSteps) {
  double before = total(counts_of(300, {4, 2, 1, 1}));
  for (int free = 8; free < 300; free *= 2) {
    const Room room{static_cast<double>(free), 2, 1, 1};
    const double repeated = total(counts_of(300, room));
    EXPECT_LT(repeated, before);
    EXPECT_NEAR(repeated_steps(300, room), repeated, 0.1 * repeated);
    before = repeated;
  }
}

}  // namespace
}  // namespace fp64sim
