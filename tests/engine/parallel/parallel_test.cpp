#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "engine/parallel/halo_schedule.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLargest = std::numeric_limits<double>::max();

double sum(std::initializer_list<double> terms) {
  Total total;
  for (const double term : terms) total.add_to_sum(term);
  return total.sum();
}

TEST(Total, RoundsOnceToNearestEven) {
  EXPECT_EQ(sum({1e100, 1, -1e100}), 1);
  EXPECT_EQ(sum({1, 0x1p-53}), 1);
  EXPECT_EQ(sum({1, 0x1p-53, 0x1p-1074}), 1 + 0x1p-52);
  EXPECT_EQ(sum({-1, -0x1p-52, -0x1p-53}), -1 - 0x1p-51);
  EXPECT_EQ(sum({0x1p-1074, 0x1p-1073}), 0x3p-1074);
  EXPECT_EQ(sum({kLargest, kLargest, -kLargest}), kLargest);
  EXPECT_EQ(sum({kLargest, 0x1p970}), kInfinity);
  EXPECT_EQ(sum({}), 0);
}

TEST(Total, KeepsInfinitiesAndNans) {
  EXPECT_EQ(sum({1, -kInfinity}), -kInfinity);
  EXPECT_TRUE(std::isnan(sum({kInfinity, -kInfinity})));
  Total total;
  for (const double term : {1.0, std::nan(""), -3.0}) total.add_to_min(term);
  EXPECT_TRUE(std::isnan(total.min()));
}

TEST(Total, MergesToTheSumOfIntegers) {
  std::mt19937_64 random(1);
  std::array<Total, 3> parts;
  std::int64_t expected = 0;
  for (int i = 0; i < 1000; ++i) {
    const std::int64_t term = static_cast<std::int64_t>(random()) >> 11;
    expected += term;
    parts[i % 3].add_to_sum(std::ldexp(static_cast<double>(term), -77));
  }
  parts[0].merge(parts[1]);
  parts[2].merge(parts[0]);
  EXPECT_EQ(parts[2].sum(), std::ldexp(static_cast<double>(expected), -77));
}

TEST(Total, OrdersNegativeZeroBelowZero) {
  Total low;
  Total high;
  for (const double term : {0.0, -0.0, 0.0}) {
    low.add_to_min(term);
    high.add_to_max(term);
  }
  EXPECT_TRUE(std::signbit(low.min()));
  EXPECT_FALSE(std::signbit(high.max()));
}

TEST(Decomposition, CutsUnevenlyAndFindsOwners) {
  const Decomposition blocks({7, 4, 10}, {3, 1, 4}, 12);
  EXPECT_EQ(blocks.block(0), (Box{{0, 0, 0}, {3, 4, 3}}));
  EXPECT_EQ(blocks.block(11), (Box{{5, 0, 8}, {7, 4, 10}}));
  for (const Box& cell : slabs({{}, blocks.shape()}, 1))
    EXPECT_TRUE(blocks.block(blocks.owner(cell.lo)).contains(cell.lo));
}

TEST(Decomposition, TakesTheLeastHaloAndRefusesEmptyBlocks) {
  EXPECT_EQ(Decomposition::least_halo({64, 64, 64}, {1, 1, 1}, 8).split(), (Index3{2, 2, 2}));
  EXPECT_EQ(Decomposition::least_halo({64, 64, 64}, {1, 1, 1}, 2).split(), (Index3{2, 1, 1}));
  EXPECT_EQ(Decomposition::least_halo({64, 64, 64}, {4, 0, 4}, 4).split(), (Index3{1, 4, 1}));
  EXPECT_EQ(Decomposition::least_halo({1, 10, 1000}, {0, 1, 1}, 4).split(), (Index3{1, 1, 4}));
  EXPECT_THROW(Decomposition::least_halo({4, 4, 4}, {1, 1, 1}, 5), ConfigError);
  EXPECT_THROW(Decomposition({4, 4, 4}, {5, 1, 1}, 5), ConfigError);
  EXPECT_THROW(Decomposition({4, 4, 4}, {2, 1, 1}, 3), ConfigError);
}

// Halos wider than the blocks, and than the grid.
TEST(HaloSchedule, FillsEachHaloCellOnceFromItsOwner) {
  const Decomposition blocks({3, 5, 4}, {3, 2, 1}, 6);
  const HaloShape halo{{4, 3, 1}, {true, false, true}, true};
  for (int rank = 0; rank < blocks.ranks(); ++rank) {
    const HaloSchedule schedule = halo_schedule(blocks, rank, halo);
    std::map<Index3, int> filled;
    for (const auto& transfers : {schedule.local, schedule.receives}) {
      for (const Transfer& transfer : transfers) {
        EXPECT_EQ(intersect(transfer.from, blocks.block(transfer.peer)), transfer.from);
        const Index3 shift = transfer.to.lo - transfer.from.lo;
        EXPECT_TRUE(shift[kZ] % 3 == 0 && shift[kY] == 0 && shift[kX] % 4 == 0);
        for (const Box& cell : slabs(transfer.to, 1)) EXPECT_EQ(++filled[cell.lo], 1);
      }
    }
    const Box padded = blocks.block(rank).grown(halo.width);
    EXPECT_EQ(std::ssize(filled),
              intersect(padded, padded.with_range(kY, 0, 5)).cells() - blocks.block(rank).cells());

    for (int peer = 0; peer < blocks.ranks(); ++peer) {
      std::vector<Box> sent;
      std::vector<Box> received;
      for (const Transfer& each : halo_schedule(blocks, peer, halo).sends) {
        if (each.peer == rank) sent.push_back(each.to);
      }
      for (const Transfer& each : schedule.receives) {
        if (each.peer == peer) received.push_back(each.to);
      }
      EXPECT_EQ(sent, received);
    }
  }
}

TEST(HaloSchedule, AStarNeedsSixMessagesAndABoxTwentySix) {
  const Decomposition blocks({9, 9, 9}, {3, 3, 3}, 27);
  EXPECT_EQ(halo_schedule(blocks, 13, {{1, 1, 1}, {}, false}).sends.size(), 6U);
  EXPECT_EQ(halo_schedule(blocks, 13, {{1, 1, 1}, {}, true}).sends.size(), 26U);
}

TEST(Agree, KeepsTheExitCodeAndTheMessage) {
  try {
    world::agree([] { throw ConfigError("no such key"); });
    FAIL();
  } catch (const AgreedError& error) {
    EXPECT_EQ(error.kind(), ErrorKind::config);
    EXPECT_THAT(error.what(), testing::HasSubstr("no such key"));
  }
}

}  // namespace
}  // namespace fp64sim
