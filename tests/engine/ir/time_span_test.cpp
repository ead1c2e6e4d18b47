#include <gtest/gtest.h>

#include <random>
#include <string>

#include "engine/ir/problem.hpp"

namespace fp64sim {
namespace {

double decimal(Index digits, int places) {
  return std::stod(std::to_string(digits) + "e-" + std::to_string(places));
}

Index steps_to(double end, const Clock& clock) {
  return TimeSpan{clock.dt, std::nullopt, end, {}}.last_step(clock).value();
}

// The times are decimals whose quotient is known in whole numbers.
TEST(TimeSpan, CountsTheStepsToAnEndAtAnySize) {
  std::mt19937_64 random(1);
  for (Index size = 1; size <= 10'000'000'000'000; size *= 10) {
    for (int trial = 0; trial < 200; ++trial) {
      const auto steps = size + static_cast<Index>(random() % (9 * size));
      const auto digits = 4 * (1 + static_cast<Index>(random() % 999));
      const auto places = static_cast<int>(random() % 12);
      const double dt = decimal(digits, places);
      EXPECT_EQ(steps_to(decimal(steps * digits, places), {dt}), steps);
      EXPECT_EQ(steps_to(decimal(steps * digits + digits / 4, places), {dt}), steps + 1);
      EXPECT_EQ(steps_to(decimal(steps * digits - digits / 4, places), {dt}), steps);
      const Clock restarted{dt, steps, Clock{dt}.time_at(steps)};
      EXPECT_EQ(steps_to(decimal((steps + 3) * digits, places), restarted), steps + 3);
    }
  }
}

TEST(TimeSpan, AtTheEdges) {
  EXPECT_EQ(steps_to(0, {0.1}), 0);
  EXPECT_EQ(steps_to(1e-3, {1}), 1);
  EXPECT_EQ(steps_to(1, {0.33333333333}), 3);
  EXPECT_EQ(steps_to(0x1p53, {1}), Index{1} << 53);
  EXPECT_LT(steps_to(1, {1e-3, 5, 1e300}), 5);
}

}  // namespace
}  // namespace fp64sim
