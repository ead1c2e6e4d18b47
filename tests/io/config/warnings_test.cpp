// What is said about a config that is valid, but seldom meant.
#include <gmock/gmock.h>

#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

std::string instability(const std::string& fields, const std::string& step,
                        std::vector<std::string> more = {}) {
  more.insert(more.end(), {"fields={" + fields + ", u: 0}", "step.u=" + step});
  return sample(more).instability.warning;
}

// On this grid the limit for heat is 1 / (6 k), and that for waves 1 / (c sqrt(3)).
TEST(Stability, OfStaticCoefficientsIsThatOfTheWorstCell) {
  const std::string heat = "u + dt * k * lap(u)";
  const auto limit = [](const std::string& dt) { return EndsWith("the largest stable dt is " + dt); };
  EXPECT_THAT(instability("k: 2", heat), limit("0.08333"));
  EXPECT_THAT(instability("k: 'where(iz == 3, 2, 0.1)'", heat), limit("0.08333"));
  EXPECT_THAT(instability("k: 'where(iy == 777, 2, 0.1)'", heat, {"grid.shape=1024"}), limit("0.08333"));
  EXPECT_THAT(instability("k: '1 + (uniform(1) > 0.9)'", heat), limit("0.08333"));
  EXPECT_THAT(instability("a: [0, ix == 2], k: 0", heat, {"setup={k: '1 + a[1]'}"}), limit("0.08333"));
  EXPECT_THAT(instability("k: dt * (1 + (ix == 2))", "u + k * lap(u)"), limit("0.08333"));
  EXPECT_THAT(instability("k: 0", "u + dt * (1 + ix) * lap(u)"), limit("0.02083"));
  EXPECT_THAT(instability("rho: ix", "where(rho > 0, u + dt * lap(u) / rho, 0)"), limit("0.1666"));
  EXPECT_THAT(instability("c: 1 + (z > 4)", "2*u - u[t-1] + (c*dt)^2 * lap(u)"), limit("0.2886"));
  EXPECT_THAT(instability("v: 1 + ix", "u - dt * v * (u - u[x-1])"), limit("0.125"));
  EXPECT_THAT(
      instability("k: 1 + (x > 4)", "u + dt/2 * ((k + k[x+1]) * (u[x+1] - u) - (k + k[x-1]) * (u - u[x-1]))"),
      limit("0.25"));
  EXPECT_THAT(instability("k: 1 - 2 * (x > 4)", heat, {"time.dt=0.1"}), HasSubstr("no smaller dt"));
}

TEST(Stability, IsSilentOnVaryingCoefficientsThatAreHarmlessOrUnknown) {
  const std::string heat = "u + dt * k * lap(u)";
  EXPECT_EQ(instability("k: 'where(x > 4, 9, 0.1)'", "where(x > 4, 0, " + heat + ")"), "");
  EXPECT_EQ(instability("k: 9", heat, {"setup={k: 0.1}"}), "");
  EXPECT_EQ(instability("k: 9", heat, {"setup={k: k / max(k) / 10}"}), "");
  EXPECT_EQ(instability("k: 9", heat, {"setup={repeat: 9, do: {k: k / 2}}"}), "");
  EXPECT_EQ(instability("k: 9", heat, {"sources={field: k, at: {x: 1, y: 1, z: 1}, add: 1}"}), "");
  // Waves in cylindrical coordinates, and across a jump in stiffness.
  EXPECT_EQ(
      instability("r: x", "2*u - u[t-1] + dt^2 * (lap(u) + (u[x+1] - u[x-1]) / (2*r))", {"time.dt=0.4"}), "");
  EXPECT_EQ(instability("k: 1 + (x > 4)", "2*u - u[t-1] + dt^2 * (k * (u[x+1] - u) - k[x-1] * (u - u[x-1]))",
                        {"time.dt=0.4"}),
            "");
}

}  // namespace
}  // namespace fp64sim
