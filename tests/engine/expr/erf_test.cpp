#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "engine/expr/op.hpp"

namespace fp64sim {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// In units of the last place, against the C library's long double.
double error_at(double x) {
  const long double exact = std::erf(static_cast<long double>(x));
  const double size = std::abs(static_cast<double>(exact));
  return static_cast<double>(std::abs(apply(Op::erf, x) - exact) / (std::nextafter(size, 2.0) - size));
}

TEST(Erf, IsRightToTheLastPlaces) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (const double scale : {1e-310, 1e-300, 1e-8, 0.1, 1.0, 2.0, 7.0, 1e300}) {
    double worst = 0;
    for (int i = 0; i < 20000; ++i) worst = std::max(worst, error_at(scale * unit(random)));
    EXPECT_LT(worst, 1.5) << scale;
  }
  for (const double seam : {1.0, 6.0})
    for (const double toward : {0.0, seam, 7.0}) EXPECT_LT(error_at(std::nextafter(seam, toward)), 1.5);
}

TEST(Erf, HasItsLimitsAndSigns) {
  EXPECT_EQ(apply(Op::erf, 6), 1);
  EXPECT_EQ(apply(Op::erf, kInfinity), 1);
  EXPECT_EQ(apply(Op::erf, -kInfinity), -1);
  EXPECT_TRUE(std::signbit(apply(Op::erf, -0.0)));
  EXPECT_TRUE(std::isnan(apply(Op::erf, std::nan(""))));
}

}  // namespace
}  // namespace fp64sim
