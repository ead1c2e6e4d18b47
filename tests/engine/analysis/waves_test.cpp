#include "engine/analysis/waves.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace fp64sim {
namespace {

using End = TransformSolve::End;

TransformSolve with_laplacian(End end) {
  return {.ends = {{{}, {end, end}, {end, end}}}, .powers = {{0, 1, 0}, {0, 0, 1}, {0, 0, 0}}};
}

TEST(Conditioning, OfALaplacianIsTheRatioOfItsExtremeEigenvalues) {
  const double longest = 2 - 2 * std::cos(std::numbers::pi / 100);
  const Conditioning held =
      conditioning(with_laplacian(End::odd_at_wall), {1, 100, 100}, std::array{-1., -1., 0.});
  EXPECT_NEAR(held.condition, 4 / longest, 1e-6);
  EXPECT_EQ(held.cancellation, 1);
  const Conditioning free =
      conditioning(with_laplacian(End::even_at_wall), {1, 100, 100}, std::array{-1., -1., 0.});
  EXPECT_NEAR(free.condition, 2 * (4 - longest) / longest, 1e-6);
}

TEST(Conditioning, FindsTheWaveNearestToAResonance) {
  const auto s = [](int wave, int cells) { return 2 - 2 * std::cos(std::numbers::pi * wave / cells); };
  for (const double shift : {0.003, 0.37, 2.2, 7.9}) {
    double worst = 0;
    for (int y = 1; y <= 90; ++y) {
      for (int x = 1; x <= 61; ++x)
        worst = std::max(worst, (s(y, 90) + s(x, 61) + shift) / std::abs(s(y, 90) + s(x, 61) - shift));
    }
    const double found =
        conditioning(with_laplacian(End::odd_at_wall), {1, 90, 61}, std::array{-1., -1., shift}).cancellation;
    EXPECT_GE(found, worst / 2) << shift;
    EXPECT_LE(found, worst * 1.001) << shift;
  }
}

TEST(Conditioning, IsHugeIfAnAxisHasNoTies) {
  EXPECT_EQ(conditioning(with_laplacian(End::periodic), {1, 8, 8}, std::array{0., -1., 0.}).condition, 1e300);
}

}  // namespace
}  // namespace fp64sim
