#include <gmock/gmock.h>

#include <bit>
#include <random>
#include <set>

#include "engine/plan/boxes/range.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/plan.hpp"
#include "io/config/config.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// One stage, on a grid that is 2 long each way.
class SplitStage {
 public:
  explicit SplitStage(const std::string& stage, const std::string& shape = "200")
      : config_(parse_config({"test.yaml", "grid: {shape: " + shape + R"(, spacing: 0.01}
time: {steps: 1}
boundary: zero
fields: {u: x, v: y, w: z, p: 1}
kernels: {lap: {type: laplacian, order: 8}, wide: {type: laplacian, order: 16}}
step: {)" + stage + "}"})),
        plan(make_plan(config_.problem, config_.recording)) {}

  const Call& call() const { return std::get<Compute>(plan.step.front().node).calls.back(); }

  std::vector<Box> boxes() const {
    std::vector<Box> all;
    for (const BoxPart& part : call().parts) all.push_back(part.box);
    return all;
  }

  std::size_t kernels() const {
    std::set<int> passes;
    for (const BoxPart& part : call().parts) passes.insert(part.pass);
    return passes.size();
  }

  const Pass& pass_at(const Index3& cell) const {
    const auto has_cell = [&](const BoxPart& part) { return part.box.contains(cell); };
    const std::vector<BoxPart>& parts = call().parts;
    return plan.passes[parts.at(std::ranges::find_if(parts, has_cell) - parts.begin()).pass];
  }

 private:
  Config config_;

 public:
  Plan plan;
};

const Box kGridOf200{{}, {200, 200, 200}};
Box slab(int axis, Index from, Index to) { return kGridOf200.with_range(axis, from, to); }
std::string only_where(const std::string& condition) {
  return "u: 'where(" + condition + ", u + lap(p), u)'";
}

long count_of(const Pass& pass, Op op) {
  return std::ranges::count_if(pass.code, [&](const Instruction& each) {
    return each.kind == Instruction::Kind::apply && each.op == op;
  });
}

TEST(Boxes, FindTheSameSlabsInAnySpelling) {
  for (const char* near : {"x < 0.2 or x > 1.8", "abs(x - 1) > 0.8", "min(x, 2 - x) < 0.2",
                           "(x - 1)^2 > 0.64", "not (ix >= 20 and ix < 180)", "(x < 0.2) + (x > 1.8)",
                           "max(0, 20 - ix, ix - 179)", "floor((ix - 20) / 160) != 0"}) {
    const SplitStage split(only_where(near));
    ASSERT_THAT(split.boxes(), ElementsAre(slab(kX, 0, 20), slab(kX, 180, 200))) << near;
    EXPECT_EQ(split.kernels(), 1U) << near;
    EXPECT_EQ(count_of(split.pass_at({}), Op::where), 0) << near;
  }
}

TEST(Boxes, CutWhereTheRoundedPositionSays) {
  Index cells = 0;
  while ((static_cast<double>(cells) + 0.5) * 0.01 <= 0.175) ++cells;
  ASSERT_EQ(cells, 17);  // exact arithmetic would give 18
  EXPECT_THAT(SplitStage(only_where("y <= 0.175")).boxes(), ElementsAre(slab(kY, 0, cells)));
}

TEST(Boxes, FollowConditionsAcrossAxes) {
  EXPECT_THAT(SplitStage(only_where("iz == 0 and not y > 1")).boxes(), ElementsAre(Box{{}, {1, 100, 200}}));
  EXPECT_THAT(SplitStage(only_where("min(y, z) < 0.1")).boxes(),
              ElementsAre(slab(kZ, 0, 10), Box{{10, 0, 0}, {200, 10, 200}}));
  EXPECT_THAT(SplitStage(only_where("(x - 1)^2 + (y - 1)^2 + (z - 1)^2 < 0.04")).boxes(),
              ElementsAre(Box{{80, 80, 80}, {120, 120, 120}}));
}

TEST(Boxes, LeaveOpenWhatTheClockOrAFieldDecides) {
  for (const char* other : {"t < 1", "v > 0", "mod(iy, 2) == 0"}) {
    const SplitStage split(only_where(std::string("z < 0.3 and ") + other));
    ASSERT_THAT(split.boxes(), ElementsAre(slab(kZ, 0, 30))) << other;
    EXPECT_EQ(count_of(split.pass_at({}), Op::where), 1) << other;
  }
}

TEST(Boxes, TakeStoresApartUnlessTheyNeedEachOthersOldValues) {
  const SplitStage apart("u: 'where(x < 0.2, lap(p), u)', v: 'where(y < 0.2, u + lap(p), v)'");
  EXPECT_THAT(apart.boxes(), ElementsAre(slab(kY, 0, 20), slab(kX, 0, 20)));
  const SplitStage cycle("u: 'where(x < 0.2, v + lap(p), u)', v: 'where(y < 0.2, u + lap(p), v)'");
  EXPECT_EQ(cycle.pass_at({}).stores.size(), 2U);
}

TEST(Boxes, GiveEdgesAndCornersNoKernelsOfTheirOwn) {
  const SplitStage split(
      "p: 'p + where(abs(x - 1) > 0.8, wide(u), 0) + where(abs(y - 1) > 0.8, wide(v), 0) + "
      "where(abs(z - 1) > 0.8, wide(w), 0)'");
  EXPECT_EQ(split.kernels(), 5U);
  Index cells = 0;
  for (const Box& box : split.boxes()) cells += box.cells();
  EXPECT_EQ(cells, kGridOf200.cells());
  EXPECT_EQ(bytes_per_cell(split.pass_at({100, 100, 100})), 16);
  EXPECT_EQ(bytes_per_cell(split.pass_at({100, 0, 100})), 24);
}

TEST(Boxes, CopyAFewCellsBackRatherThanAllOthersAcross) {
  const SplitStage outlet("u: 'where(ix == 199, u[x-1], u)'");
  EXPECT_THAT(outlet.boxes(), ElementsAre(slab(kX, 199, 200), slab(kX, 199, 200)));
  EXPECT_EQ(outlet.call().traded_by_parts.size(), 1U);
  EXPECT_EQ(step_cost(outlet.plan).bytes, 0);
  const SplitStage half("u: 'where(z < 1, wide(u), u)'");
  EXPECT_THAT(half.boxes(), UnorderedElementsAre(slab(kZ, 0, 100), slab(kZ, 100, 200)));
  EXPECT_THAT(half.call().traded_by_parts, IsEmpty());
}

TEST(Boxes, KeepWhatSignedZerosAndNaNsNeed) {
  EXPECT_EQ(count_of(SplitStage("u: 'u + where(z < 0.2, lap(p), 0)'").pass_at({100, 0, 0}), Op::add), 1);
  EXPECT_THAT(SplitStage("u: u + (z < 0.2) * lap(p)").boxes(), IsEmpty());
  const SplitStage masked("u: (z > 0.2) * u");
  EXPECT_THAT(masked.boxes(), ElementsAre(slab(kZ, 0, 20)));
  EXPECT_EQ(bytes_per_cell(masked.pass_at({})), 16);
}

TEST(Boxes, KeepAProductUnfusedThatTheWhereHeldApart) {
  const SplitStage split("u: 'where(z < 1.8, v * w, lap(p)) + u'");
  EXPECT_EQ(count_of(split.pass_at({}), Op::multiply), 1);
  EXPECT_EQ(count_of(split.pass_at({}), Op::fma), 0);
}

TEST(Boxes, LeaveCheapConditionsAndSmallGridsAlone) {
  EXPECT_THAT(SplitStage("u: 'u + lap(u) + where(x < 0.2 and y < 0.2, v, 0)'").boxes(), IsEmpty());
  EXPECT_THAT(SplitStage("u: 'where(ix == 0, 1, u + lap(u))'").boxes(), IsEmpty());
  EXPECT_THAT(SplitStage(only_where("x < 0.05"), "24").boxes(), IsEmpty());
}

TEST(Boxes, CutAVeryLongAxisWithoutVisitingItsCells) {
  EXPECT_THAT(SplitStage(only_where("ix < 1000"), "{x: 1000000000}").boxes(),
              ElementsAre(Box{{}, {1, 1, 1000}}));
}

TEST(ValueRange, HoldsEveryResult) {
  constexpr std::array kNumbers{-1e300, -7.5, -1.0, -0.3, -1e-310, -0.0, 0.0,
                                1e-310, 0.3,  1.0,  2.0,  700.0,   1e300};
  const auto is_at_most = [](double a, double b) {
    return std::bit_cast<std::uint64_t>(apply(Op::min, a, b)) == std::bit_cast<std::uint64_t>(a);
  };
  std::mt19937 random(1);
  for (const OpInfo& each : all_ops()) {
    for (int trial = 0; trial < 1000 && needs_only_operands(each.op) && each.op != Op::philox; ++trial) {
      std::array<ValueRange, 3> operands;
      std::array<double, 3> inside{};
      for (int i = 0; i < 3; ++i) {
        std::array<std::size_t, 3> places{};
        for (std::size_t& place : places) place = random() % kNumbers.size();
        std::ranges::sort(places);
        operands[i] = {kNumbers[places[0]], kNumbers[places[2]]};
        inside[i] = kNumbers[places[1]];
      }
      const ValueRange range = range_of({Instruction::Kind::apply, each.op, {0, 1, 2}}, operands);
      const double value = apply(each.op, inside[0], inside[1], inside[2]);
      ASSERT_TRUE(!range.is_finite() || (is_at_most(range.lo, value) && is_at_most(value, range.hi)))
          << each.name << " gives " << value << " outside " << range.lo << " to " << range.hi;
    }
  }
}

}  // namespace
}  // namespace fp64sim
