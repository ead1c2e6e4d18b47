// K(v) is linear in the weights w, so the sums g of a correlation must give sum(g * w) = sum(K(v) * c) for
// any w. They must also have the bits that the reference gives on one rank.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "engine/exec/executor.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/correlation.hpp"
#include "io/config/config.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/reference/reference_backend.hpp"

namespace fp64sim {
namespace {

struct Correlated {
  Index3 shape;
  std::string kernel;
  int inputs, outputs;
  std::string walls;
  std::string operand = "u";
  int split_axis = kZ;
  bool applies_kernel = true;  // which a compiler would take seconds over

  Config config() const {
    Config read = parse_config(
        {"test.yaml", fmt::format(R"yaml(grid: {{shape: [{0}]}}
time: {{steps: 100}}
boundary: zero
scalars: {{s: 0}}
fields:
  u: {{channels: {2}, init: uniform(1) - 0.3, boundary: {1}}}
  c: {{channels: {3}, init: uniform(2) - 0.6}}
  out: {{channels: {3}, scratch: true}}
  image: {{channels: {3}, scratch: true}}
kernels: {{K: {{fill: 1, {4}}}}}
step:
  - u: 0.5 * u + 0.25 * u[x+1]
  - image: "K({5})"
  - s: s + sum(image * c)
  - out: "K({5})"
  - c: -0.5 * c
)yaml",
                                  fmt::join(shape, ", "), walls, inputs, outputs, kernel, operand)});
    Stage& stage = *std::ranges::find_if(read.problem.step, [](const Stage& each) {
      return writes({&each, 1}, 2);
    });
    stage = Correlation{0, std::get<Update>(stage).assignments.front().value, 1};
    std::erase_if(read.problem.step, [&](const Stage& each) {
      return !applies_kernel && (writes({&each, 1}, 3) || writes_scalar({&each, 1}, 0));
    });
    Stencil& stencil = read.problem.stencils.front();
    stencil.factors.reset();
    std::minstd_rand dice;
    for (double& weight : stencil.weights) weight = std::uniform_real_distribution(-1.0, 1.0)(dice);
    return read;
  }
};

// Both kinds of lanes, one tile and many, and patches that are not full.
const std::vector<Correlated> kCorrelated{
    {{5, 6, 7}, "shape: [3, 2, 3]", 2, 2, "{z: mirror, y: periodic, x: reflect}"},
    {{9, 35, 41}, "shape: [2, 3, 1], dilation: [2, 1, 1]", 1, 1, "periodic", "u", kY},
    {{3, 18, 301}, "shape: [1, 1, 3, 2, 4]", 2, 4, "{dirichlet: 1 + t + y}", "u[t-1, y+1]", kX},
    {{70, 33, 3}, "shape: [2, 1, 2, 1, 8]", 1, 8, "nearest", "u * u[z-1] + mean(u) + x"},
    {{3, 4, 5}, "shape: [1, 3, 3, 15, 53]", 15, 53, "zero"},
    {{4, 9, 8}, "shape: [2, 1, 1, 3, 7]", 3, 7, "{neumann: 0.5}", "u", kY},
    {{1, 12, 9}, "shape: [1, 11, 9], method: fft", 1, 1, "reflect", "u", kY},
};

struct CorrelatedRun {
  CorrelatedRun(const Correlated& given, Backend& backend)
      : config(given.config()),
        plan(make_plan(config.problem, config.recording)),
        placement(place(plan, backend, world::size(), split_of(given))),
        kernels(backend.compile_for(plan.passes, placement.layout(world::rank()))),
        executor(plan, placement, backend, kernels) {
    executor.initialize();
    executor.advance(2);
  }

  static Index3 split_of(const Correlated& given) {
    Index3 split{1, 1, 1};
    split[given.split_axis] = world::size();
    return split;
  }

  Config config;
  Plan plan;
  Placement placement;
  std::vector<std::unique_ptr<Kernel>> kernels;
  Executor executor;
};

// Another thread is alone.
std::vector<double> sums_on_one_rank(const Correlated& given) {
  const auto find = [&] { return CorrelatedRun(given, *make_reference_backend(1)).executor.weight_sums(0); };
  return std::async(std::launch::async, find).get();
}

void expect_right_sums(Backend& backend, Correlated given) {
  SCOPED_TRACE(given.kernel);
  given.applies_kernel = backend.name() == "reference";
  CorrelatedRun run(given, backend);
  const std::vector<double> sums = run.executor.weight_sums(0);
  const std::vector<double>& weights = run.config.problem.stencils.front().weights;
  ASSERT_EQ(sums.size(), weights.size());
  EXPECT_EQ(sums, sums_on_one_rank(given));
  if (!given.applies_kernel) return;
  EXPECT_NEAR(std::inner_product(sums.begin(), sums.end(), weights.begin(), 0.0), run.executor.scalar(0),
              1e-9);
}

TEST(Correlation, IsTheGradientOfTheWeights) {
  for (const Correlated& given : kCorrelated) expect_right_sums(*make_reference_backend(1), given);
}

TEST(Correlation, HasTheSameBitsOnTheCpu) {
  for (const Correlated& given : kCorrelated) expect_right_sums(*make_cpu_backend(2), given);
}

TEST(Cuda, CorrelationHasTheSameBits) {
  for (const Correlated& given : kCorrelated) expect_right_sums(*make_cuda_backend(0), given);
}

TEST(Correlation, GoesOnFromSumsThatAreSet) {
  const std::unique_ptr<Backend> backend = make_reference_backend(1);
  CorrelatedRun whole(kCorrelated[4], *backend), resumed(kCorrelated[4], *backend);
  const std::vector<double> saved = resumed.executor.weight_sums(0);
  resumed.executor.clear_weight_sums();
  EXPECT_THAT(resumed.executor.weight_sums(0), testing::Each(0.0));
  resumed.executor.set_weight_sums(0, saved);
  for (CorrelatedRun* run : {&whole, &resumed}) run->executor.advance(1);
  EXPECT_NE(whole.executor.weight_sums(0), saved);
  EXPECT_EQ(resumed.executor.weight_sums(0), whole.executor.weight_sums(0));
}

TEST(Correlation, TestsBothKindsOfLanesOnSeveralTiles) {
  const auto order = [](const Correlated& given) {
    return CorrelationOrder(given.config().problem.stencils.front(), given.inputs, given.shape);
  };
  EXPECT_EQ(order(kCorrelated[2]).lanes, 4);
  EXPECT_GT(order(kCorrelated[2]).tiles[kX], 1);
  EXPECT_EQ(order(kCorrelated[3]).lanes, 1);
  EXPECT_GT(product(order(kCorrelated[3]).tiles), 1);
}

}  // namespace
}  // namespace fp64sim
