#include "engine/ir/weights.hpp"

#include <gmock/gmock.h>

#include <numeric>

namespace fp64sim {
namespace {

using testing::DoubleEq;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

Grid grid_of(const Index3& shape, const Real3& spacing = {1, 1, 1}) { return {shape, spacing, {}, {}}; }

TEST(Weights, AreTheTextbookDifferences) {
  const Grid line = grid_of({1, 1, 9});
  EXPECT_THAT(laplacian(line, 4).weights, ElementsAre(-1.0 / 12, 4.0 / 3, -2.5, 4.0 / 3, -1.0 / 12));
  EXPECT_THAT(derivative(line, kX, 1, 4, Stagger::none).weights,
              ElementsAre(1.0 / 12, -2.0 / 3, 0, 2.0 / 3, -1.0 / 12));
  EXPECT_THAT(derivative(line, kX, 1, 4, Stagger::forward).weights,
              ElementsAre(1.0 / 24, -1.125, 1.125, -1.0 / 24));
  EXPECT_THAT(derivative(line, kY, 1, 4, Stagger::backward).weights, ElementsAre(0));
  EXPECT_THAT(laplacian(grid_of({1, 5, 5}, {7, 0.5, 1}), 2).weights,
              ElementsAre(0, 4, 0, 1, -10, 1, 0, 4, 0));
}

// Of s^p at s = 0, the derivative of degree d is d! if p = d, and else 0.
TEST(Weights, DifferentiatePolynomialsUpToTheirOrder) {
  const std::tuple<int, Stagger, double> kinds[] = {
      {1, Stagger::none, 0}, {2, Stagger::none, 0}, {1, Stagger::forward, 0.5}, {1, Stagger::backward, -0.5}};
  for (int order = 2; order <= 16; order += 2) {
    for (const auto& [degree, stagger, taken_at] : kinds) {
      const Stencil stencil = derivative(grid_of({9, 1, 1}, {0.25, 1, 1}), kZ, degree, order, stagger);
      for (int power = 0; power <= order; ++power) {
        double sum = 0;
        double magnitude = 0;
        for (Index k = 0; k < stencil.shape[kZ]; ++k) {
          const double s = (static_cast<double>(stencil.offset({k, 0, 0})[kZ]) - taken_at) * 0.25;
          sum += stencil.weights[k] * std::pow(s, power);
          magnitude += std::abs(stencil.weights[k] * std::pow(s, power));
        }
        EXPECT_NEAR(sum, power == degree ? degree : 0, 1e-15 * magnitude)
            << order << ' ' << degree << ' ' << power;
      }
    }
  }
}

TEST(Weights, GaussianIsTheSampledBell) {
  const double side = std::exp(-0.125);
  EXPECT_THAT(gaussian({0, 2, 0}, {0, 1, 0}).weights,
              Pointwise(DoubleEq(), {side / (1 + 2 * side), 1 / (1 + 2 * side), side / (1 + 2 * side)}));
}

TEST(Weights, FactorsFollowEveryChange) {
  Stencil stencil = separable({{{1, 2}, {3, -1, 5}, {1, 4, 2, 7}}});
  flip(stencil);
  ASSERT_TRUE(normalize(stencil));
  scale(stencil, 3);
  EXPECT_DOUBLE_EQ(stencil.weights[0], 3.0 * (2 * 5 * 7) / (3 * 7 * 14));
  for (const Stencil& each : {stencil, adjoint(stencil), filled(Index3{2, 1, 3}, 0.5), box_mean({1, 0, 2})}) {
    EXPECT_THAT(separable(each.factors.value()).weights, Pointwise(DoubleNear(1e-15), each.weights));
  }
}

TEST(Weights, NormalizeWorksOnEachOutputAndRefusesAZeroSum) {
  Stencil mixing = dense(std::array<Index, 5>{1, 1, 1, 2, 2}, {1, 2, 3, 6});
  ASSERT_TRUE(normalize(mixing));
  EXPECT_THAT(mixing.weights, ElementsAre(0.25, 0.25, 0.75, 0.75));
  Stencil differences = laplacian(grid_of({9, 9, 9}, {0.1, 0.3, 0.7}), 8);
  EXPECT_FALSE(normalize(differences));
}

TEST(Weights, NormalizeRefusesWeightsThatNearlyCancel) {
  const auto accepts = [](Stencil stencil) { return normalize(stencil); };
  EXPECT_TRUE(accepts(dense(Index3{1, 1, 2}, {1e-20, -0.997e-20})));
  EXPECT_FALSE(accepts(dense(Index3{1, 1, 2}, {1e20, -0.999e20})));
  EXPECT_FALSE(accepts(dense(std::array<Index, 5>{1, 1, 1, 2, 2}, {1, 1, 1, -0.999})));
  EXPECT_FALSE(accepts(gaussian({0, 0, 2}, {0, 0, 8}, {0, 0, 2})));
  // Each line keeps a twentieth, and a kernel this wide holds only its lines.
  std::vector<double> line(131);
  line[0] = 1.05;
  line[1] = -0.95;
  EXPECT_FALSE(accepts(separable({line, line, line})));
}

// With more bits the last weight would break the tie, and the sum would round up to 1 + 2^-52.
TEST(Weights, NormalizeSumsIn64BitsOnEveryProcessor) {
  Stencil near_tie = dense(std::array<Index, 3>{1, 1, 3}, {1, 0x1p-53, 0x1p-70});
  ASSERT_TRUE(normalize(near_tie));
  EXPECT_THAT(near_tie.weights, ElementsAre(1, 0x1p-53, 0x1p-70));
}

TEST(Weights, AdjointNegatesOffsetsAndSwapsChannels) {
  Stencil stencil = dense(std::array<Index, 5>{1, 1, 2, 2, 3}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  stencil.dilation[kX] = 3;
  stencil.center[kX] = 1;  // taps at -1 and 2
  const Stencil transpose = adjoint(stencil);
  EXPECT_EQ(transpose.inputs, 3);
  EXPECT_EQ(transpose.outputs, 2);
  EXPECT_EQ(transpose.offset({0, 0, 0})[kX], -2);
  EXPECT_EQ(transpose.offset({0, 0, 1})[kX], 1);
  EXPECT_THAT(transpose.weights, ElementsAre(6, 9, 7, 10, 8, 11, 0, 3, 1, 4, 2, 5));
  EXPECT_EQ(reach(stencil, {0, -4, -3}), (Index3{0, 4, 4}));
}

}  // namespace
}  // namespace fp64sim
