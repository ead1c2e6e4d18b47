// Many random arguments, against the C library's long double. tests/end_to_end/numerics/test_functions.py has
// the hard and the special ones, against mpmath.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/expr/op.hpp"

namespace fp64sim {
namespace {

// In units of the last place.
double error_of(double got, long double exact) {
  if (got == static_cast<double>(exact) || (std::isnan(got) && std::isnan(exact))) return 0;
  const auto error = std::ldexp(std::abs(got - exact), 52 - std::max(std::ilogb(exact), -1022));
  return std::isnan(error) ? HUGE_VAL : static_cast<double>(error);
}

class Elementary : public testing::Test {
 protected:
  static constexpr int kDraws = 20000;

  double up_to(double size) { return std::uniform_real_distribution<double>(-size, size)(random_); }
  double of_any_size() { return std::ldexp(up_to(1), static_cast<int>(random_() % 2090) - 1065); }

  void expect_within(double bound, Op op, long double (*exact)(long double)) {
    for (const double size : {0.0, 0.1, 1.0, 2.0, 7.0, 40.0, 750.0, 1e6, 3e14}) {
      double worst = 0;
      for (int i = 0; i < kDraws; ++i) {
        double x = size == 0 ? of_any_size() : up_to(size);
        if (op == Op::log) x = std::abs(x);
        worst = std::max(worst, error_of(apply(op, x), exact(x)));
      }
      EXPECT_LT(worst, bound) << info(op).name << " up to " << size;
    }
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_F(Elementary, FunctionsOfOneArgumentAreRightToTheLastPlace) {
  expect_within(1, Op::exp, expl);
  expect_within(1, Op::log, logl);
  expect_within(1, Op::sin, sinl);
  expect_within(1, Op::cos, cosl);
  expect_within(1.5, Op::tan, tanl);
  expect_within(1.5, Op::sinh, sinhl);
  expect_within(1.5, Op::cosh, coshl);
  expect_within(1.5, Op::tanh, tanhl);
  expect_within(1.5, Op::atan, atanl);
  expect_within(1.5, Op::erf, erfl);
  expect_within(1.5, Op::asin, asinl);
  expect_within(1.5, Op::acos, acosl);
  expect_within(1.5, Op::asinh, asinhl);
  expect_within(1.5, Op::acosh, acoshl);
  expect_within(1.5, Op::atanh, atanhl);
  expect_within(1.5, Op::expm1, expm1l);
  expect_within(1.5, Op::log1p, log1pl);
  expect_within(1.5, Op::log2, log2l);
  expect_within(1.5, Op::log10, log10l);
  expect_within(1.5, Op::erfc, erfcl);
  expect_within(1.5, Op::cbrt, cbrtl);
}

TEST_F(Elementary, PowersAreRightUpToOverflowAndUnderflow) {
  double worst = 0;
  for (int i = 0; i < 5 * kDraws; ++i) {
    const double x = i % 2 == 0 ? std::abs(of_any_size()) : 1 + up_to(0.5), y = up_to(750) / std::log(x);
    worst = std::max(worst, error_of(apply(Op::pow, x, y), powl(x, y)));
  }
  EXPECT_LT(worst, 1.5);
}

TEST_F(Elementary, AnglesAreRightAtAnyScale) {
  double worst = 0;
  for (int i = 0; i < 5 * kDraws; ++i) {
    const double x = of_any_size(), y = i % 2 == 0 ? of_any_size() : x * up_to(3);
    worst = std::max(worst, error_of(apply(Op::atan2, y, x), atan2l(y, x)));
  }
  EXPECT_LT(worst, 2);
}

TEST_F(Elementary, PowersThatADoubleHoldsAreExact) {
  for (int base = 2; base < 100; ++base) {
    EXPECT_EQ(apply(Op::pow, base * base, 0.5), base);
    double power = 1;
    for (int exponent = 0; power < 0x1p53; ++exponent, power *= base)
      EXPECT_EQ(apply(Op::pow, base, exponent), power) << base << "^" << exponent;
  }
  for (int exponent = -1074; exponent < 1024; ++exponent)
    EXPECT_EQ(apply(Op::pow, 2, exponent), std::ldexp(1, exponent));
}

TEST_F(Elementary, WholeRootsAndLogarithmsAreExact) {
  for (int exponent = -1074; exponent < 1024; ++exponent)
    EXPECT_EQ(apply(Op::log2, std::ldexp(1, exponent)), exponent);
  for (int exponent = -22; exponent <= 22; ++exponent)
    EXPECT_EQ(apply(Op::log10, fold(Op::pow, 10, exponent)), exponent);
  for (int whole = -2000; whole <= 2000; ++whole) {
    const double n = whole;
    EXPECT_EQ(apply(Op::cbrt, n * n * n), n);
    EXPECT_EQ(apply(Op::hypot, n * n - 1, 2 * n), n * n + 1);
  }
}

TEST_F(Elementary, BoundedFunctionsStayWithinTheirBounds) {
  for (int i = 0; i < 5 * kDraws; ++i) {
    for (const Op op : {Op::tanh, Op::erf}) ASSERT_LE(std::abs(apply(op, up_to(25))), 1);
    ASSERT_GE(apply(Op::cosh, up_to(1e-7)), 1);
    ASSERT_LE(apply(Op::cos, up_to(1e-7)), 1);
  }
}

}  // namespace
}  // namespace fp64sim
