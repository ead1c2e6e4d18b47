// `place`, `Sweep` and `Executor` on the reference backend, in a process that never starts MPI.
#include "engine/exec/executor.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/exec/sweep/sweep.hpp"
#include "io/config/config.hpp"
#include "kernels/reference/host_backend.hpp"
#include "kernels/reference/reference_backend.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using Values = std::vector<double>;

// The reference backend, with a depth of the test's choice, and a count of the passes in each sweep.
class CountingBackend : public HostBackend {
 public:
  explicit CountingBackend(int depth) : HostBackend(1), depth_(depth) {}

  std::string name() const override { return "counting"; }
  std::string description() const override { return name(); }
  int sweep_depth(const StepProfile&) const override { return depth_; }
  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    return reference_->compile(passes);
  }
  void run(const Layout& layout, std::span<const Task> tasks) override {
    if (!tasks.empty()) sweeps.push_back(std::ssize(tasks));
    reference_->run(layout, tasks);
  }
  void transform(const FourierLines& lines) override { reference_->transform(lines); }
  void transform_real(const RealLines& lines) override { reference_->transform_real(lines); }

  std::vector<Index> sweeps;

 private:
  int depth_;
  std::unique_ptr<Backend> reference_ = make_reference_backend(1);
};

struct Setting {
  Setting(const std::string& text, int depth)
      : config(parse_config({"test.yaml", "time: {steps: 100}\n" + text})),
        plan(make_plan(config.problem, config.recording)),
        backend(depth) {}

  Config config;
  Plan plan;
  CountingBackend backend;
};

struct Started : Setting {
  explicit Started(const std::string& text, int depth = 0)
      : Setting(text, depth),
        kernels(backend.compile(plan.passes)),
        executor(plan, place(plan, backend, 1, {}, depth), backend, kernels) {
    executor.initialize();
  }

  Values values(int level = 0) {
    Values all(executor.block().cells() * config.problem.fields[0].channels);
    executor.read(0, level, executor.block(), all);
    return all;
  }

  std::vector<std::unique_ptr<Kernel>> kernels;
  Executor executor;
};

std::string shifting(const std::string& shape, const std::string& boundary) {
  return "grid: {shape: " + shape + "}\nboundary: " + boundary +
         "\nfields: {u: ix + 1}\nstep:\n  u: u[x-1]\n";
}

TEST(Place, SplitsWhereNothingIsExchanged) {
  Setting setting(shifting("[8, 1, 4096]", "zero"), 0);
  const Placement placement = place(setting.plan, setting.backend, 4);
  EXPECT_EQ(placement.decomposition.split(), (Index3{4, 1, 1}));
  EXPECT_EQ(placement.layout(3).block, (Box{{6, 0, 0}, {8, 1, 4096}}));
}

TEST(Place, WidensTheHaloByTheDepthOnlyAlongExchangedAxes) {
  Setting setting(shifting("{x: 4096}", "zero"), 8);
  EXPECT_EQ(place(setting.plan, setting.backend, 1).halo, (Index3{0, 0, 1}));
  EXPECT_EQ(place(setting.plan, setting.backend, 2).halo, (Index3{0, 0, 8}));
  EXPECT_EQ(place(setting.plan, setting.backend, 2, {}, 3).halo, (Index3{0, 0, 3}));
}

TEST(Place, HoldsTheRepeatedWorkToTwelvePercent) {
  Setting setting(shifting("{x: 60}", "periodic"), 16);
  EXPECT_EQ(place(setting.plan, setting.backend, 1).depth, 7);
  const Placement split = place(setting.plan, setting.backend, 2);
  EXPECT_EQ(split.depth, 3);
  EXPECT_EQ(split.depth_reason, "a deeper halo would outweigh the block");
}

TEST(Place, CountsBothBuffersAndRefusesAnImpossibleSplit) {
  Setting setting(shifting("256", "zero"), 0);
  constexpr double kBytes = 2 * 8.0 * 256 * 256 * 256;
  EXPECT_NEAR(place(setting.plan, setting.backend, 1).bytes, kBytes, 0.05 * kBytes);
  EXPECT_THROW(place(setting.plan, setting.backend, 4, Index3{1, 1, 3}), ConfigError);
}

TEST(Sweep, HoldsStagesBackUntilItIsFullOrRun) {
  Setting setting(shifting("{x: 6}", "zero"), 3);
  const Plan& plan = setting.plan;
  const Placement placement = place(plan, setting.backend, 1);
  const auto kernels = setting.backend.compile(plan.passes);
  Storage storage(plan, plan.slots, placement.layout(0), setting.backend);
  Exchanger exchanger(setting.backend);
  Sweep sweep({plan, placement, storage.layout(), kernels}, placement.decomposition, storage, exchanger, {});
  const int slot = plan.fields[0].levels[0];
  Values values{1, 2, 3, 4, 5, 6};
  storage.write(slot, storage.layout().block, values);

  const auto add_step = [&] {
    sweep.add(std::get<Compute>(plan.step[0].node), Values(plan.scalars), {});
    sweep.swap(std::get<Swap>(plan.step[1].node));
    sweep.end_stages();
    sweep.next_step();
  };
  for (int step = 0; step < 3; ++step) add_step();
  EXPECT_THAT(setting.backend.sweeps, ElementsAre());
  add_step();
  EXPECT_THAT(setting.backend.sweeps, ElementsAre(3));
  sweep.run();
  EXPECT_THAT(setting.backend.sweeps, ElementsAre(3, 1));
  storage.read(slot, storage.layout().block, values);
  EXPECT_THAT(values, ElementsAre(0, 0, 0, 0, 1, 2));
}

TEST(Sweep, WrapsAPeriodicAxisAtAnyDepth) {
  for (const int depth : {0, 1, 2, 5}) {
    Started run(shifting("{x: 5}", "periodic"), depth);
    run.executor.advance(7);
    EXPECT_THAT(run.values(), ElementsAre(4, 5, 1, 2, 3)) << "depth " << depth;
  }
}

TEST(Executor, RotatesPastLevels) {
  Started run("grid: {shape: 1}\nfields: {u: {init: 1, history: [0]}}\nstep:\n  u: u + u[t-1]\n", 4);
  run.executor.advance(9);
  EXPECT_EQ(run.executor.step(), 9);
  EXPECT_THAT(run.values(0), ElementsAre(55));
  EXPECT_THAT(run.values(1), ElementsAre(34));
}

TEST(Executor, TakesMonitorsProbesAndTheFirstBadCell) {
  Started run(R"(grid: {shape: {x: 4}}
fields: {u: ix}
step: {u: u + 10}
monitors: {values: {total: sum(u)}, stop_when: total > 100}
probes: {middle: {field: u, every: 2, at: {x: 2, y: 0.5, z: 0.5}}})");
  run.executor.advance(4);
  EXPECT_THAT(run.executor.monitors(), ElementsAre(166));
  EXPECT_TRUE(run.executor.stop_condition(Values{166}));
  EXPECT_FALSE(run.executor.stop_condition(Values{86}));
  const std::vector<ProbeRow> rows = run.executor.take_probe_rows();
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[1].step, 4);
  EXPECT_THAT(rows[1].values, ElementsAre(41.5));

  EXPECT_FALSE(run.executor.find_non_finite());
  run.executor.write(0, 0, {{0, 0, 2}, {1, 1, 4}}, Values{INFINITY, NAN});
  EXPECT_EQ(run.executor.find_non_finite().value().cell, (Index3{0, 0, 2}));
}

TEST(Executor, MovesValuesInAnyOrder) {
  Started run("grid: {shape: {x: 3}}\nfields: {u: {channels: 2}}\nstep: {u: u}\n");
  Values given(6);
  std::iota(given.begin(), given.end(), 0);
  run.executor.write(0, 0, {given.data(), run.executor.block(), {3, 0, 0, 1}});
  EXPECT_THAT(run.values(), ElementsAre(0, 3, 1, 4, 2, 5));
  run.executor.read(0, 0, {&given[2], run.executor.block(), {3, 0, 0, -1}});
  EXPECT_THAT(given, ElementsAre(2, 1, 0, 5, 4, 3));
}

TEST(Executor, DealsAnArrayOutIntoPhases) {
  Started run("grid: {shape: {x: 3}}\nfields: {u: {channels: 2}}\nstep: {u: u}\n");
  const std::vector<StridedRanges> one_cell{{StridedRange{}}};
  // The even indices, and the odd ones backwards. Each phase begins a cell before the grid.
  const CellMap map{one_cell, one_cell, {{{0, -1, 4, 2, 1}}, {{7, -1, 4, -2, 1}}}};
  const Values given{10, 11, 12, 13, 14, 15, 16, 17};
  const ConstView whole{given.data(), {{}, {1, 1, 8}}, {0, 0, 0, 1}};
  run.executor.write(0, map, whole.part({{0, 0, 3}, {1, 1, 6}}));
  EXPECT_THAT(run.values(), ElementsAre(0, 15, 14, 13, 0, 0));
  run.executor.write(0, map, whole);
  EXPECT_THAT(run.values(), ElementsAre(12, 15, 14, 13, 16, 11));

  Values back(8, -1);
  run.executor.read(0, map, {back.data(), whole.box, whole.strides});
  EXPECT_THAT(back, ElementsAre(-1, 11, 12, 13, 14, 15, 16, -1));
}

}  // namespace
}  // namespace fp64sim
