#include <gmock/gmock.h>

#include "tests/engine/transform/written.hpp"
#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;
using testing::Not;

template <class Kind>
int count_of(const Stages& stages) {
  int count = 0;
  for_each_stage(stages, [&](const Stage& stage) { count += std::holds_alternative<Kind>(stage); });
  return count;
}

TEST(AsWritten, KeepsEquationsIntegrationsAndParams) {
  Written written(R"(params: {k: 2 * c, c: 3}
fields: {u: x, p: 0}
step:
  - integrate: {u: k * lap(u) - p}
    method: heun
    before: {solve: lap(p) == u, for: p}
)");
  EXPECT_EQ(written.step(), R"(integrate by heun:
  before:
    solve lap(p) == u for p, tolerance 1e-08, limit 50000
  du/dt = k * lap(u) - p
)");
  EXPECT_THAT(to_text(written.problem()), HasSubstr("param c = 3\nparam k = 2 * c\n"));
}

TEST(AsWritten, ShowsWhatUntilComputesInsideItsLoop) {
  EXPECT_EQ(
      Written("fields: {u: x}\nstep: {repeat: 9, do: {u: u / 2}, until: max(u) < 1 or max(u) > 99}").step(),
      "repeat at most 9:\n  u = u / 2\n  %1 = max(u)\n  until %1 < 1 or %1 > 99\n");
}

TEST(Integrators, EulerIsOneUpdate) {
  EXPECT_EQ(Written("params: {k: 2}\nfields: {u: x}\nstep: {integrate: {u: -k * u}, method: euler}")
                .after("integrators")
                .step(),
            "u = u + 0.5 * (-k * u)\n");
}

TEST(Integrators, HeunKeepsTheStartAndSetsTheTime) {
  EXPECT_EQ(Written("fields: {u: x}\nstep: {integrate: {u: t}, method: heun}").after("integrators").step(),
            R"($0 = t
u = u + 0.5 * t
  and {u's start} = u
t = $0 + 0.5
u = {u's start} + 0.5 * (u + 0.5 * t - {u's start})
t = $0 + 0.5
t = $0
)");
}

TEST(Integrators, Rkl2TakesTheFewestStagesThatCoverTheStep) {
  // (s^2 + s - 2) / 4 is 10 for s = 6, and the first stage stands before the loop.
  Written written("fields: {u: x}\nstep: {integrate: {u: lap(u)}, method: rkl2, euler_dt: 0.0501}");
  EXPECT_THAT(written.after("integrators").step(), HasSubstr("repeat 5:"));
}

TEST(Solves, ChooseTheMethodAndHalveTheGridToOneCell) {
  Written poisson("fields: {u: x, p: 0}\nstep: {solve: lap(p) - u * p == u, for: p}");
  const Problem& problem = poisson.after("solves").problem();
  EXPECT_EQ(count_of<Equation>(problem.step), 0);
  EXPECT_EQ(problem.solvers[0].method, "conjugate gradients");
  std::vector<Index> lengths;
  for (const Problem* grid = &problem; !grid->coarse.empty(); grid = &grid->coarse[0])
    lengths.push_back(grid->coarse[0].grid.shape[kX]);
  EXPECT_THAT(lengths, testing::ElementsAre(4, 2, 1));
  EXPECT_THAT(poisson.step(), HasSubstr("coarse grid 0: cycle("));

  Written advection("fields: {u: x, p: 0}\nstep: {solve: 'lap(p) - (p - p[x-1]) == u', for: p}");
  EXPECT_EQ(advection.after("solves").problem().solvers[0].method, "BiCGStab");
}

TEST(Solves, GiveMultigridOnlyToThePivotsThatTieCells) {
  const auto pivots_with_grids = [](const std::string& equations) {
    Written written("fields: {u: x, p: 0}\nstep: {for: [u, p], solve: [" + equations + "]}");
    return written.after("solves").problem().coarse.size();
  };
  EXPECT_EQ(pivots_with_grids("u + p == x, p - u == 1"), 0U);
  EXPECT_EQ(pivots_with_grids("u - lap(u) + p == x, p - u == 1"), 1U);
  EXPECT_EQ(pivots_with_grids("u - lap(p) == x, p + u == 1"), 1U);  // the Schur complement
  EXPECT_EQ(pivots_with_grids("'lap(u) - (p - p[x-1]) == x', 'u[x+1] == u'"), 2U);
}

TEST(Solves, MakeEachChannelAnUnknown) {
  Written written("fields: {u: {channels: 2}}\nstep: {for: u, solve: 'u - lap(u) + channel_sum(u) == x'}");
  EXPECT_THAT(written.after("solves").step(), HasSubstr("u[1]'s residual"));
  EXPECT_EQ(written.problem().solvers[0].method, "BiCGStab with block elimination");
}

TEST(Solves, ThatAnIntegratorCopiedShareTheirGrids) {
  Written written(
      "fields: {u: x, p: 0}\nstep: {integrate: {u: p}, before: {solve: lap(p) - x * p == u, for: p}}");
  EXPECT_EQ(count_of<Equation>(written.after("integrators").problem().step), 4);
  const Problem& problem = written.after("solves").problem();
  EXPECT_EQ(count_of<Loop>(problem.step), 4 * 2);  // of rounds, and of iterations
  EXPECT_EQ(problem.coarse.size(), 1U);
}

TEST(Solves, NameTheUnknownThatLacksABoundaryRule) {
  Written written("fields: {p: 0}\nstep: {solve: lap(p) == x, for: p}");
  written.problem().fields[0].faces = {};
  EXPECT_THAT(error_of([&] { written.after("solves"); }),
              HasSubstr("test.yaml:6:15: error: this reads neighbours of 'p' along x"));
}

TEST(Solves, KeepParams) {
  Written written("params: {kappa: 3}\nfields: {u: x, p: 0}\nstep: {solve: p - kappa * lap(p) == u, for: p}");
  EXPECT_THAT(written.after("solves").step(), HasSubstr("kappa"));
  EXPECT_THAT(to_text(written.after("fold").problem()), Not(HasSubstr("kappa")));
}

TEST(Usage, FindsWhatIsWrittenAndHowFarBackItIsRead) {
  Written written("fields: {u: x, c: 1}\nstep: {u: 'c * u[t-2]'}");
  const std::string text = to_text(written.after("usage").problem());
  EXPECT_THAT(text, HasSubstr("field u, written, kept back to t-2\n"));
  EXPECT_THAT(text, HasSubstr("field c\n"));
}

TEST(Usage, LetsUntilReadWhatTheLoopSets) {
  const std::string fields = "fields: {u: x, r: {scratch: true}}\n";
  EXPECT_NO_THROW(Written(fields + "step: {repeat: 9, do: {r: u}, until: max(r) < 1}").after("usage"));
  EXPECT_THAT(error_of([&] { Written(fields + "step: {repeat: 9, do: {u: r}}").after("usage"); }),
              HasSubstr("an earlier stage must set it"));
}

TEST(Usage, CountsAnUpdateOfABoxAsARead) {
  const auto with_box_on = [](int stage) {
    Written written("fields: {u: x, r: {scratch: true}}\nstep: [{r: 1}, {r: 2}, {u: r}]");
    std::get<Update>(written.problem().step[stage]).box = Box{{}, {1, 1, 4}};
    written.after("usage");
  };
  EXPECT_NO_THROW(with_box_on(1));
  EXPECT_THAT(error_of([&] { with_box_on(0); }), HasSubstr("an earlier stage must set it"));
}

TEST(Fold, PutsValuesInPlaceOfParams) {
  Written written(
      "params: {c: 3, b: [1, 2]}\nfields: {u: x}\nstep: {u: 'u + c^2 / 4 * lap(u) - channel_sum(b * c) * "
      "b[1]'}");
  EXPECT_EQ(written.step(), "u = u + c^2 / 4 * lap(u) - channel_sum(b * c) * b[1]\n");
  EXPECT_EQ(written.after("fold").step(), "u = u + 2.25 * lap(u) - 18\n");
}

TEST(Fold, SharesTermsThatTheValuesMakeEqual) {
  Written written("params: {a: 2, b: 2}\nfields: {u: x}\nstep: {u: sin(a * u) + sin(b * u)}");
  EXPECT_EQ(written.after("fold").step(), "%1 = sin(2 * u)\nu = %1 + %1\n");
}

TEST(Fold, ReachesEveryPlaceThatHasATerm) {
  Written written(R"(params: {kappa: 2}
scalars: {s: 0}
fields:
  u: {init: kappa * x, history: [kappa], boundary: {x_low: {dirichlet: kappa}, x_high: {robin: {h: kappa, ambient: kappa}}}}
setup: {u: kappa * u}
step: {repeat: 2, do: {u: "kappa * u[t-1]", s: kappa}, until: s > kappa}
sources: {field: u, at: {x: 1}, add: kappa}
monitors: {values: {m: kappa * sum(u)}, stop_when: m > kappa}
)");
  std::string text = to_text(written.problem(), written.monitors());
  int uses = 0;
  for (auto at = text.find("kappa"); at != std::string::npos; at = text.find("kappa", at + 1)) ++uses;
  EXPECT_EQ(uses, 13);
  EXPECT_THAT(to_text(written.after("fold").problem(), written.monitors()), Not(HasSubstr("kappa")));
}

TEST(Pipeline, TakesATermThatIsSharedTwoToTheFortyTimes) {
  Written written("params: {c: 2}\nfields: {u: x, v: 0}\n" + doubling_defines() +
                  "step: [{integrate: {u: d40}}, {solve: 'd40 * (1 + v^2) - lap(u) == x', for: u}]");
  lower_problem(written.problem(), written.monitors());
  EXPECT_EQ(count_of<Equation>(written.problem().step), 0);
  EXPECT_LT(to_text(written.problem()).size(), 100'000U);
}

}  // namespace
}  // namespace fp64sim
