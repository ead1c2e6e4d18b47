// What is said about a config that is valid, but seldom meant.
#include <gmock/gmock.h>

#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> warnings_of_step(const std::string& step) {
  return sample({"fields={u: 0, n: 0}", "step=" + step}, "define: {noise: uniform(2)}").warnings;
}

TEST(Warnings, ALoopThatDrawsTheSameNumbers) {
  for (const char* step :
       {"{repeat: 4, do: {u: u + normal(1)}}", "{repeat: 4, do: {u: u + normal(it)}}",
        "{repeat: 4, do: {u: noise * noise}}", "{repeat: 4, do: {repeat: 1, do: {u: u + normal(1)}}}",
        "{repeat: 4, do: {n: n + 1, u: 'u + normal(n[t-1])'}}",
        "{repeat: 2, do: [{n: n + 1}, {repeat: 4, do: {u: u + normal(n)}}]}"}) {
    EXPECT_THAT(warnings_of_step(step), ElementsAre(HasSubstr("16 times the variance of one, not 4")))
        << step;
  }
  EXPECT_THAT(sample({"setup={repeat: 3, do: {u: u + uniform(1)}}"}).warnings,
              ElementsAre(HasSubstr("9 times")));
}

TEST(Warnings, NotOneWhoseSeedCountsThePasses) {
  for (const char* step :
       {"{repeat: 4, do: {n: n + 1, u: u + normal(1 + 1000*n)}}", "{repeat: 1, do: {u: normal(1)}}",
        "[{repeat: 4, do: {u: u / 2}}, {u: u + normal(1)}]"}) {
    EXPECT_THAT(warnings_of_step(step), IsEmpty()) << step;
  }
}

std::vector<std::string> warnings_of_wall(const std::string& rule, const std::string& step) {
  return sample({"boundary=zero", "fields.u.boundary={x_low: " + rule + "}", "step.u=" + step}).warnings;
}

TEST(Warnings, AMovingWallUnderAPastLevel) {
  for (const char* rule :
       {"{constant: t}", "{dirichlet: y * sin(t)}", "{neumann: it}", "{robin: {h: t, ambient: 0}}"}) {
    EXPECT_THAT(warnings_of_wall(rule, "lap(u[t-1]) + u[t-2, x-1]"),
                ElementsAre(HasSubstr("u[t-1] beyond the wall x_low")))
        << rule;
  }
  EXPECT_THAT(warnings_of_wall("{dirichlet: y}", "lap(u[t-1])"), IsEmpty());
  for (const char* step : {"lap(u) - u[t-1]", "u[t-1, x+1]", "u[t-1, y-1]"}) {
    EXPECT_THAT(warnings_of_wall("{dirichlet: t}", step), IsEmpty()) << step;
  }
}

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
