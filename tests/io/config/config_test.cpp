#include <gmock/gmock.h>

#include <fstream>
#include <iterator>

#include "io/config/section.hpp"
#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Overrides = std::vector<std::string>;

const Term& first_value(const Config& config) {
  return *std::get<Update>(config.problem.step[0]).assignments[0].value;
}

std::string identity_of(const Config& config) {
  std::string text;
  for (const Fact& fact : config.identity()) text += fact.key + " = " + fact.value + "\n";
  return text;
}

TEST(Config, ConstantsUseEachOtherInAnyOrder) {
  const Config config =
      sample({"grid={shape: [1, n, 0.3/0.1], size: {x: 6}, origin: -h}", "time={end: 1, dt: h/8}"},
             "params: {h: dx / ny, n: 2 * m, m: nx - 1}");
  EXPECT_EQ(config.problem.grid.shape, (Index3{1, 4, 3}));
  EXPECT_EQ(config.problem.grid.spacing, (Real3{1, 1, 2}));
  EXPECT_EQ(config.problem.grid.origin, (Real3{-0.5, -0.5, -0.5}));
  EXPECT_EQ(config.problem.time.last_step({.dt = config.problem.time.dt}), 16);
}

TEST(Config, ALongChainOfParamsNeedsNoDeepStack) {
  std::string params = "params:\n";
  for (int i = 0; i < 30'000; ++i)
    params += "  p" + std::to_string(i) + ": p" + std::to_string(i + 1) + " + 1\n";
  EXPECT_EQ(sample({"time.steps=p0"}, params + "  p30000: 0\n").problem.time.steps, 30'000);
}

TEST(Config, FoldsConstantsAndSharesDefines) {
  const Config folded =
      sample({"fields.u.channels=3", "step.u=clamp(b * ic, 1, max(2, 7, 5)) + channel_sum(b)"},
             "params: {b: [1, 2, 4]}");
  EXPECT_THAT(std::get<term::Constant>(first_value(folded).node).values, ElementsAre(8, 9, 14));
  const Config shared = sample({"step.u=g * g"}, "define: {g: sin(u)}");
  EXPECT_EQ(first_value(shared).operands[0], first_value(shared).operands[1]);
}

TEST(Config, ADefineSeesTheChannelOfEachUse) {
  const Config config = sample({"fields.u.channels=2", "step.u=[g, g]"}, "define: {g: 10 + ic}");
  EXPECT_THAT(std::get<term::Constant>(first_value(config).node).values, ElementsAre(10, 11));
}

TEST(Config, IndicesShiftEachChannelAndCompose) {
  const Config config = sample({"fields.u.channels=2", "step.u=g[1 + z, t-1, swap]"},
                               "params: {c: [1, -2], swap: [1, 0]}\ndefine: {g: 'u[x-c, t-1]'}");
  const auto& read = std::get<term::FieldRead>(first_value(config).node);
  EXPECT_EQ(read.level, 2);
  EXPECT_EQ(read.reads[0].channel, 1);
  EXPECT_EQ(read.reads[0].shift, (Index3{1, 0, 2}));
  EXPECT_EQ(read.reads[1].shift, (Index3{1, 0, -1}));
}

TEST(Config, KnowsWhichFieldsAreWrittenAndHowFarBackTheyAreRead) {
  const Config config = sample({"fields={u: 0, a: 0, b: 0}"},
                               "setup: {a: 1}\nsources: [{field: b, at: {x: 0, y: 8, z: 3}, rate: 1}]\n"
                               "monitors: {values: {m: 'sum(u[t-3])'}}");
  const std::vector<Field>& fields = config.problem.fields;
  EXPECT_THAT((std::array{fields[0].written, fields[1].written, fields[2].written}),
              ElementsAre(true, false, true));
  EXPECT_EQ(fields[0].past_levels, 3);
  EXPECT_EQ(config.problem.sources[0].points[0], (Point{3, 8, 0}));
}

TEST(Config, ADilatedStaggerKeepsItsTapOnTheCell) {
  const auto center = [](const std::string& stagger) {
    return sample(
               {"kernels.lap={type: derivative, axis: x, order: 4, dilation: 3, stagger: " + stagger + "}"})
        .problem.stencils[0]
        .center[kX];
  };
  EXPECT_EQ(center("forward"), 3);
  EXPECT_EQ(center("backward"), 6);
  EXPECT_EQ(center("none"), 6);
}

TEST(Config, OverridesReachOneKeyAndAppearInTheText) {
  const Config config =
      sample({"probes.b.at.x=5", "time.end=7", "run.decomposition=1,2,3", "fields.u.boundary=zero"},
             "probes: {a: &a {field: u, at: {x: 1, y: 1, z: 1}}, b: {<<: *a, every: 2}}");
  for (const Config& each : {config, parse_config({"again", config.text})}) {
    EXPECT_EQ(each.recording.probes[0].points[0][kX], 1);
    EXPECT_EQ(each.recording.probes[1].points[0][kX], 5);
    EXPECT_EQ(each.problem.time.steps, std::nullopt);
    EXPECT_EQ(each.run.decomposition, (Index3{1, 2, 3}));
    EXPECT_EQ(each.problem.fields[0].faces[kX][0].rule, Rule::zero);
    EXPECT_TRUE(
        std::holds_alternative<term::Coordinate>(std::get<TermPtr>(each.problem.fields[0].init)->node));
  }
}

TEST(Config, EmptySectionsAreAbsent) {
  const Config config =
      sample({}, "params:\nmonitors: {}\nsnapshots:\nsources: []\ncheckpoint: {}\nsetup:\n");
  EXPECT_FALSE(config.recording.snapshots);
  EXPECT_EQ(config.recording.checkpoints.interval_seconds, 1800);
}

// Run folders hold these words. If this test fails, fix the code: existing runs would be refused.
TEST(Identity, IsAStoredFormat) {
  const Config config = parse_config({"c.yaml", R"(
grid: {shape: [1, 4, 8], size: {x: 2}, origin: {y: -1}}
params: {c: 1/10, w: [1, 2], k: sin(1), m: 2*k}
time: {steps: 5, dt: dx**2/6}
fields:
  u: {init: [x, 1e21], history: [1], boundary: {x_low: {robin: {h: 2, ambient: t}}, x_high: {dirichlet: w}}}
  s: {scratch: true}
define: {g: "u[x+1, t-1]"}
kernels:
  a: {type: derivative, axis: x, stagger: backward, scale: 2}
  b: {type: gaussian, sigma: {x: 0.25}, flip: true, normalize: true}
  d: {adjoint: a}
  e: {weights: [[[1, 0.50]]], dilation: 2}
  f: {shape: [1, 1, 2], fill: 3}
  h: {separable: {y: [1, 2]}}
  p: {radius: 1, profile: r}
  l: {type: laplacian}
setup: {u: 0}
step:
  - s: 1
  - {repeat: 2, until: max(s) > 0, do: {u: g*(c)}}
sources: [{field: "u[1]", at: {x: 1, y: 0, z: 0.5}, rate: t}]
)"});
  EXPECT_EQ("\n" + identity_of(config), R"(
params.c = 0.1
params.k = sin(1)
params.m = 2 * k
params.w = [1, 2]
define.g = u[t - 1, x + 1]
fields.s.channels = 1
fields.s.init = 0
fields.s.scratch = true
fields.u.boundary.x_high = dirichlet
fields.u.boundary.x_high.value = w
fields.u.boundary.x_low = robin
fields.u.boundary.x_low.ambient = t
fields.u.boundary.x_low.h = 2
fields.u.channels = 2
fields.u.history.0 = 1
fields.u.init = [x, 1e+21]
grid.origin = [0, -1, 0]
grid.shape = [1, 4, 8]
grid.spacing = [1, 1, 0.25]
kernels.a.axis = x
kernels.a.center = [0, 0, 1]
kernels.a.degree = 1
kernels.a.dilation = [1, 1, 1]
kernels.a.order = 2
kernels.a.scale = 2
kernels.a.stagger = backward
kernels.a.type = derivative
kernels.b.center = [0, 0, 4]
kernels.b.dilation = [1, 1, 1]
kernels.b.flip = true
kernels.b.normalize = true
kernels.b.radius = [0, 0, 4]
kernels.b.sigma = [0, 0, 0.25]
kernels.b.type = gaussian
kernels.d.adjoint = a
kernels.e.center = [0, 0, 1]
kernels.e.dilation = [2, 2, 2]
kernels.e.shape = [1, 1, 2]
kernels.e.weights = [1, 0.5]
kernels.f.center = [0, 0, 0]
kernels.f.dilation = [1, 1, 1]
kernels.f.fill = 3
kernels.f.shape = [1, 1, 2]
kernels.h.center = [0, 0, 0]
kernels.h.dilation = [1, 1, 1]
kernels.h.separable.y = [1, 2]
kernels.l.center = [0, 1, 1]
kernels.l.dilation = [1, 1, 1]
kernels.l.order = 2
kernels.l.type = laplacian
kernels.p.center = [0, 1, 1]
kernels.p.dilation = [1, 1, 1]
kernels.p.profile = r
kernels.p.radius = [0, 1, 1]
setup.0.u = 0
sources.0.at = [0.5, 0, 1]
sources.0.field = u[1]
sources.0.rate = t
step.0.s = 1
step.1.do.0.u = g * c
step.1.repeat = 2
step.1.until = max(s) > 0
time.dt = dx^2 / 6
)");
}

// The hashes were computed apart from this code, with the xxHash library.
TEST(Identity, HashesAreAStoredFormat) {
  const std::string file = "{file: " FP64SIM_SOURCE_DIR "/tests/fuzz/seeds/npy/fortran.npy}";  // twelve ones
  std::string line = "1";
  for (int i = 1; i < 28; ++i) line += ", 1";
  const std::string identity = identity_of(sample(
      {"grid=", "fields.u=" + file, "kernels.lap=" + file, "kernels.long={weights: [[[" + line + "]]]}"}));
  EXPECT_THAT(identity, HasSubstr("fields.u.init = [2, 3, 2, 1] values with hash 1114a7b655524f9d\n"));
  EXPECT_THAT(identity, HasSubstr("kernels.lap.file = [2, 3, 2] values with hash 1114a7b655524f9d\n"));
  EXPECT_THAT(identity, HasSubstr("kernels.long.weights = [28] values with hash 9b6c0568b9619583\n"));
}

TEST(Identity, IgnoresSpellingButNotMeaning) {
  const std::string plain = identity_of(sample());
  for (const char* same : {"grid={size: 8, shape: [8, 4*2, 8.0], origin: 0}", "time={end: 3, dt: 2/2}",
                           "boundary={x: periodic, default: periodic}", "fields.u={channels: 1, init: (x)}",
                           "kernels.lap={order: 2, scale: 1, flip: false, type: laplacian}",
                           "step=[{u: u+1e-1*lap( u )}]", "snapshots.every=3", "run.threads=2"}) {
    EXPECT_EQ(identity_of(sample({same})), plain) << same;
  }
  for (const char* other : {"grid.origin=1", "time.dt=0.5", "boundary=zero", "fields.u=y",
                            "fields.u.channels=2", "kernels.lap.order=4", "kernels.lap.center=0",
                            "step.u=u + 0.10000000000000002 * lap(u)", "setup.u=u"}) {
    EXPECT_NE(identity_of(sample({other})), plain) << other;
  }
}

std::string shipped(const std::string& path) {
  std::ifstream stream(FP64SIM_SOURCE_DIR "/" + path);
  return {std::istreambuf_iterator<char>(stream), {}};
}

TEST(Manual, HasEveryKeyInTheSchemaAndInTheTour) {
  const std::string schema = shipped("configs/fp64sim.schema.json");
  std::string tour = shipped("configs/everything.yaml");
  std::ranges::replace_if(
      tour, [](char letter) { return letter == '{' || letter == '\n'; }, ' ');
  for (const auto& [section, keys] : config_keys()) {
    for (const std::string_view key : keys) {
      EXPECT_NE(schema.find('"' + std::string(key) + "\":"), std::string::npos) << key << " of " << section;
      EXPECT_NE(tour.find(' ' + std::string(key) + ":"), std::string::npos) << key << " of " << section;
    }
  }
}

TEST(Manual, HasEveryKeyUnderItsHeading) {
  std::string manual;
  for (const std::string page : {"config", "kernels", "equations", "records", "inputs", "gradients"})
    manual += shipped("docs/" + page + ".md") + "\n## ";
  const std::map<std::string_view, std::string> headings{{"the config", "# The config file"},
                                                         {"a triple", "## Writing values"},
                                                         {"a point", "## Writing values"},
                                                         {"a file of points", "## Writing values"},
                                                         {"a field", "## fields"},
                                                         {"a field's file", "## Fields from files"},
                                                         {"a rule with a value", "## boundary"},
                                                         {"robin", "## boundary"},
                                                         {"a loop", "## step and setup"},
                                                         {"an integration", "## integrate"},
                                                         {"an equation", "## solve"},
                                                         {"a table", "## tables"},
                                                         {"a source", "## sources"},
                                                         {"a source's file", "## sources"},
                                                         {"a slice", "## images"},
                                                         {"a file of observations", "## probes"},
                                                         {"an entry of profiles", "## profiles"},
                                                         {"a probe", "## probes"},
                                                         {"gradient", "## Keys"}};
  for (const auto& [section, keys] : config_keys()) {
    std::string heading = section.starts_with('a') ? "## Forms" : "## " + std::string(section);
    if (headings.contains(section)) heading = headings.at(section);
    const std::size_t start = manual.find(heading + "\n");
    ASSERT_NE(start, std::string::npos) << heading;
    const std::string text = manual.substr(start, manual.find("\n## ", start) - start);
    for (const std::string_view key : keys) {
      EXPECT_NE(text.find("`" + std::string(key) + "`"), std::string::npos) << key << " under " << heading;
    }
  }
}

}  // namespace
}  // namespace fp64sim
