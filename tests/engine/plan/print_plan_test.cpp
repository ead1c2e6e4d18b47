#include "engine/plan/print_plan.hpp"

#include <gmock/gmock.h>

#include <sstream>
#include <string>

#include "io/config/config.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;

std::string printed(const std::string& rest, const std::string& shape = "{x: 100}") {
  const Config config =
      parse_config({"test.yaml", "grid: {shape: " + shape + "}\ntime: {steps: 1}\n" + rest});
  return to_text(make_plan(config.problem, config.recording));
}

TEST(PrintPlan, ShowsAWholeSmallPlan) {
  EXPECT_EQ(printed(R"(params: {k: 0.2}
fields: {u: {init: ix, boundary: {x_low: zero, x_high: {dirichlet: 3}}}}
kernels: {lap: {type: laplacian}}
step: {u: u + k * lap(u)})"),
            R"(grid [1, 1, 100]
slots
  u: 1 channel
  u': 1 channel, spare
walls
  u at x_low, 1 ghost: zero
  u at x_high, 1 ghost: dirichlet
    pass 3
      ghost of u = 6 - u
start
  pass 0
    u = ix
step
  stage, reaching [0, 0, 1]
    pass 1
      u' = fma(0.2, fma(-2, u, u[x-1] + u[x+1]), u)
  swap u, u'
)");
}

TEST(PrintPlan, NamesLevelsAndChannelsAsAConfigDoes) {
  const std::string text =
      printed("boundary: periodic\nfields: {u: {channels: 2}}\nstep: {u: ['u[t-1, x+2, 1]', 'u[0]']}");
  EXPECT_THAT(text, HasSubstr("  u[t-1]: 2 channels\n  u': 2 channels, for one step\n"));
  EXPECT_THAT(text, HasSubstr("u at x_low, 2 ghosts: periodic\n"));
  EXPECT_THAT(text, HasSubstr("u'[0] = u[t-1, x+2, 1]\n      u'[1] = u[0]\n"));
  EXPECT_THAT(text, HasSubstr("swap u, u'\n  swap u', u[t-1]\n"));
}

TEST(PrintPlan, TakesLikeProfilesInOnePass) {
  const std::string text = printed(R"(fields: {u: x}
step: {u: u + 1}
profiles:
  average: {value: mean(u), along: z}
  weighted: {value: iz * sum(u), along: z})",
                                   "[4, 1, 3]");
  EXPECT_THAT(text, HasSubstr("  for each iz\n"));
  EXPECT_THAT(text, HasSubstr("    average = $r1 / 3\n    weighted = $r1 * iz\n"));
}

TEST(PrintPlan, KeepsTheOrderOfRoundings) {
  const auto step = [](const std::string& value) {
    return printed("fields: {a: 1, b: 2, c: 3}\nstep:\n  a: " + value);
  };
  for (const std::string value : {"a + b + c", "a + (b + c)", "(a - b) / c", "a / (b / c)", "-(a + b)",
                                  "(a < b) == c", "not (a or b) and c", "where(a < 0, abs(b), 2.5)"}) {
    EXPECT_THAT(step(value), HasSubstr("a = " + value + "\n"));
  }
  EXPECT_THAT(step("sqrt(a + b) / (a + b)"), HasSubstr("%1 = a + b\n      a = sqrt(%1) / %1\n"));
  EXPECT_THAT(step("a / exp(sin(t))"), HasSubstr("%1 = exp(sin(t))\n      a = a / %1\n"));
}

TEST(PrintPlan, IndentsLoopsAndNamesTheResultsOfReductions) {
  const std::string text = printed(R"(fields: {u: x}
scalars: {n: 0}
step:
  - repeat: 9
    until: max(u) < 2
    do: [{u: u / sum(u)}, {n: n + 1}])");
  EXPECT_THAT(text, testing::EndsWith(R"(step
  repeat at most 9
    stage
      pass 1
        $r0 = sum over cells of u
    stage
      pass 2
        u = u / $r0
    on the host
      n = n + 1
    stage
      pass 3
        $r1 = max over cells of u
    until $r1 < 2
)"));
}

TEST(PrintPlan, ShowsTheBoxOfEachPass) {
  Config config = parse_config(
      {"test.yaml",
       "grid: {shape: 8}\ntime: {steps: 1}\nboundary: zero\nfields: {u: x}\nstep: {u: 'u[x+1]'}"});
  std::get<Update>(config.problem.step.front()).box = Box{{0, 1, 6}, {8, 3, 9}};
  EXPECT_THAT(to_text(make_plan(config.problem, config.recording)), testing::EndsWith(R"(
    pass 1 on [0:8, 1:3, 6:8]
      u' = u[x+1]
    pass 2 on [0:8, 1:3, 6:8]
      u = u'
)"));
}

TEST(PrintPlan, ShowsSourcesProbesAndMonitors) {
  const std::string text = printed(R"(fields: {u: 0}
step: {u: u}
sources: [{field: u, at: {x: 3, y: 0.5, z: 0.5}, add: sin(t)}]
probes: {middle: {field: u, at: {x: 50, y: 0.5, z: 0.5}}}
monitors: {values: {top: max(u)}, stop_when: top > 7})");
  EXPECT_THAT(text, HasSubstr("sources\n  u += sin(t) at 1 point\n"));
  EXPECT_THAT(text, HasSubstr("probes\n  middle: 1 channel of u at 1 point\n"));
  EXPECT_THAT(text, HasSubstr("top = $r0\n  stop when top > 7\n"));
}

TEST(PrintPlan, SummarisesTablesLayersAndFfts) {
  const auto applying = [](const std::string& kernel, const std::string& boundary = "zero") {
    return printed("fields: {u: {boundary: " + boundary + "}}\nkernels: {K: " + kernel + "}\nstep: {u: K(u)}",
                   "16");
  };
  EXPECT_THAT(
      applying("{radius: 2, profile: 1 + r}"),
      HasSubstr("%1 = table of [5, 5, 5] taps, 1 to 1 channel, from u[z-2, y-2, x-2]\n      u' = %1\n"));
  EXPECT_THAT(applying("{type: box, radius: [2, 3, 4]}"), HasSubstr("{tmp1}: 1 channel, for one stage\n"));
  const std::string fft = applying("{radius: 2, profile: 1 + r, method: fft}", "{constant: 7}");
  EXPECT_THAT(fft, HasSubstr("{tmp0} = K(u) by FFT, padded to [20, 20, 20]\n    its ghosts at z_low\n"));
  EXPECT_THAT(fft, HasSubstr("padded = 7\n"));

  std::string row = "[2";
  for (int output = 1; output < 40; ++output) row += ", 2";
  const std::string layer =
      printed("boundary: zero\nfields: {u: x, v: {channels: 40}}\nkernels: {K: {weights: [[[[" + row +
              "]]]]]}}\nstep: {v: K(u)}");
  EXPECT_THAT(layer, testing::EndsWith("v = layer of u: table of [1, 1, 1] taps, 1 to 40 channels\n"));
}

TEST(PrintPlan, ShowsEachCoarseGridOfASolveInShortLines) {
  const std::string text = printed(R"(fields: {p: {boundary: {dirichlet: 0}}}
kernels: {lap: {type: laplacian}}
step: [{solve: lap(p) - x * p == x, for: p}])",
                                   "16");
  EXPECT_THAT(text, HasSubstr("hand {p's smoothed} to routine cycle of coarse grid 0, and replace"));
  EXPECT_THAT(text, HasSubstr("\ncoarse grid 0\n  grid [8, 8, 8]\n  slots\n"));
  EXPECT_THAT(text, HasSubstr("\n  routine cycle\n"));
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), 160U) << line;
}

}  // namespace
}  // namespace fp64sim
