// An empty --set removes its key.
#include <gmock/gmock.h>

#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;
using Overrides = std::vector<std::string>;

std::string settings_of(const Config& config) {
  std::string text;
  for (const Fact& setting : config.settings()) text += setting.key + " = " + setting.value + "\n";
  return text;
}

TEST(EmptyOverride, GivesTheConfigThatNeverHadTheKey) {
  const std::string lines =
      "params: {a: 1}\ndefine: {b: 2}\nmonitors: {values: {c: max(u)}}\n"
      "probes: {d: {field: u, at: {x: 1, y: 1, z: 1}}}\n";
  const std::pair<Overrides, Overrides> cases[] = {
      {{"params={a: 1, k: 2}"}, {"params.k="}},
      {{"define.e=3"}, {"define.e= "}},
      {{"fields.v=7", "step.v=3"}, {"step.v=", "fields.v="}},
      {{"kernels.k={type: box, radius: 1}"}, {"kernels.k="}},
      {{"kernels.lap.order=4"}, {"kernels.lap.order="}},
      {{"monitors.values.e=min(u)"}, {"monitors.values.e="}},
      {{"probes.e={field: u, at: {x: 2, y: 2, z: 2}}"}, {"probes.e="}},
      {{"snapshots.every=2"}, {"snapshots="}},
      {{}, {"time.end=", "snapshots.every=", "fields.u.boundary=", "sources="}}};
  for (auto [overrides, removals] : cases) {
    overrides.insert(overrides.end(), removals.begin(), removals.end());
    const Config config = sample(overrides, lines);
    EXPECT_EQ(settings_of(config), settings_of(sample({}, lines))) << removals[0];
    EXPECT_EQ(settings_of(parse_config({"as run", config.text})), settings_of(config)) << removals[0];
  }
}

TEST(EmptyOverride, RemovesAnItemOfAList) {
  EXPECT_EQ(settings_of(sample({"step=[{u: 1}, {u: 2}, {u: 3}]", "step.1="})),
            settings_of(sample({"step=[{u: 1}, {u: 3}]"})));
}

TEST(EmptyOverride, MayLeaveASectionEmpty) {
  const Config config =
      sample({"monitors.values.c=", "probes.d=", "sources.0=", "setup.u=", "fields.u.init="},
             "monitors: {values: {c: max(u)}}\nprobes: {d: {field: u, at: &p {x: 1, y: 1, z: 1}}}\n"
             "sources: [{field: u, at: *p, add: 1}]\nsetup: {u: 1}\n");
  for (const Config& each : {config, parse_config({"as run", config.text})}) {
    EXPECT_TRUE(each.recording.monitors.values.empty() && each.recording.probes.empty());
    EXPECT_TRUE(each.problem.sources.empty() && each.problem.setup.empty());
    EXPECT_EQ(std::get<term::Constant>(std::get<TermPtr>(each.problem.fields[0].init)->node).values[0], 0);
  }
}

TEST(EmptyOverride, RefusesANameThatIsNotThere) {
  EXPECT_THAT(error_of([] { sample({"kernels.lpa="}); }), HasSubstr("'kernels' has no 'lpa' to remove"));
  EXPECT_THAT(error_of([] { sample({"grid.shpae="}); }), HasSubstr("did you mean 'shape'"));
  EXPECT_THAT(error_of([] { sample({"kernels.lap="}); }), HasSubstr("'lap'"));
}

}  // namespace
}  // namespace fp64sim
