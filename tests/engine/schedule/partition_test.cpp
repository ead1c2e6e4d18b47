#include "engine/schedule/partition.hpp"

#include <gmock/gmock.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/engine/schedule/swept.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A launch takes 1 clock, and a plain pass 100. There is a fused kernel for each listed number of nodes.
class ListedCosts : public CostModel {
 public:
  double launch_clocks() const override { return 1; }
  double plain_clocks(const Pass&, const Layout&) const override { return 100; }
  std::optional<double> fused_clocks(const Fusion& fusion, const Layout&) override {
    const auto found = by_nodes.find(fusion.nodes.size());
    return found == by_nodes.end() ? std::nullopt : std::optional(found->second);
  }

  std::map<std::size_t, double> by_nodes;
};

struct Cut : Swept {
  using Swept::Swept;

  // The nodes in each group, and 0 for one on the plain kernel.
  std::vector<int> sizes(int count) const {
    std::vector<int> all;
    for (const Group& group : partitioner.partition(steps(count)))
      all.push_back(group.fused ? group.end - group.begin : 0);
    return all;
  }
  std::string why_not_one(int count) const { return std::string(partitioner.obstacle(steps(count))); }

  ListedCosts costs;
  Layout layout{{8, 8, 8}, {{}, {8, 8, 8}}, {2, 2, 2}};
  Partitioner partitioner{plan, rules, layout, costs};
};

TEST(Partition, TakesTheQuickestWayAndNotTheLongestFirstGroup) {
  Cut heat(kHeat);
  heat.costs.by_nodes = {{1, 90}, {2, 100}, {3, 140}};
  EXPECT_THAT(heat.sizes(3), ElementsAre(3));
  EXPECT_THAT(heat.sizes(4), ElementsAre(2, 2));
  EXPECT_THAT(heat.why_not_one(4), HasSubstr("cannot hold"));
}

TEST(Partition, KeepsThePlainKernelWhereThatIsQuicker) {
  Cut swept("step: {u: 2 * u}");
  swept.costs.by_nodes = {{1, 101}, {2, 202}};
  EXPECT_THAT(swept.sizes(2), ElementsAre(0, 0));
  EXPECT_THAT(swept.why_not_one(2), HasSubstr("slower"));
}

TEST(Partition, BlamesMemoryOnlyIfSparesWouldMakeOneKernel) {
  Cut swept("step: [{u: 2 * u}, {v: lap(u)}]");  // fused, the first needs a spare
  EXPECT_THAT(swept.why_not_one(1), HasSubstr("cannot hold"));
  swept.costs.by_nodes = {{1, 90}, {2, 500}};
  EXPECT_THAT(swept.why_not_one(1), HasSubstr("slower"));
  swept.costs.by_nodes[2] = 100;
  EXPECT_THAT(swept.why_not_one(1), HasSubstr("no memory"));
}

TEST(Partition, ChargesAPlainPassForItsWalls) {
  Cut heat(kHeat);
  const Group plain = heat.partitioner.partition(heat.steps(1)).front();
  EXPECT_EQ(plain.launches, 7);
  EXPECT_EQ(plain.clocks, 107);
  heat.costs.by_nodes = {{1, 105}};
  const Group fused = heat.partitioner.partition(heat.steps(1)).front();
  EXPECT_TRUE(fused.fused.value().fusion.fills_ghosts);
  EXPECT_EQ(fused.clocks, 106);
}

TEST(Partition, LooksNoFurtherThanTheFirstKernelThatIsTooLarge) {
  Cut heat(kHeat);
  heat.costs.by_nodes = {{1, 90}, {3, 1}};
  EXPECT_THAT(heat.sizes(3), ElementsAre(1, 1, 1));
}

TEST(Partition, FusesAtMost64Nodes) {
  Cut swept("step: {u: 2 * u}");
  for (std::size_t nodes = 1; nodes <= 65; ++nodes) swept.costs.by_nodes[nodes] = 1;
  EXPECT_THAT(swept.sizes(64), ElementsAre(64));
  EXPECT_EQ(swept.sizes(65).size(), 2U);
  EXPECT_THAT(swept.why_not_one(65), HasSubstr("cannot hold"));
}

TEST(Partition, UsesOnlyTheFusionsThatAreAllowed) {
  Cut heat(kHeat);
  heat.costs.by_nodes = {{1, 1}, {2, 1}, {3, 1}, {4, 1}};
  heat.partitioner.is_allowed = [](const Fusion& fusion) { return fusion.steps() == 2; };
  EXPECT_THAT(heat.sizes(4), ElementsAre(2, 2));
  EXPECT_THAT(heat.sizes(1), ElementsAre(0));
}

TEST(Partition, GivesATableAKernelWithItsGhostsInMemory) {
  Cut swept("step: {u: table(u)}");
  swept.costs.by_nodes = {{1, 50}, {2, 50}};
  EXPECT_THAT(swept.sizes(2), ElementsAre(1, 1));
  const Group group = swept.partitioner.partition(swept.steps(1)).front();
  EXPECT_FALSE(group.fused.value().fusion.fills_ghosts);
  EXPECT_EQ(group.launches, 7);
  EXPECT_THAT(swept.why_not_one(2), HasSubstr("over 64 taps"));
}

TEST(Partition, FusesRoundABoxAndChargesItByItsCells) {
  Cut swept("step: [{u: 2 * u}, {u: u + 1}, {u: u - 3}]", box_on_stage(1));
  swept.costs.by_nodes = {{1, 1}, {2, 1}, {3, 1}};
  EXPECT_THAT(swept.sizes(2), ElementsAre(1, 0, 2, 0, 1));
  EXPECT_EQ(swept.partitioner.partition(swept.steps(1))[1].clocks, 26);  // a quarter of the grid
}

}  // namespace
}  // namespace fp64sim
