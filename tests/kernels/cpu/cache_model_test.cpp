#include "kernels/cpu/cache_model.hpp"

#include <gmock/gmock.h>

namespace fp64sim {
namespace {

constexpr CacheSizes kSmallNear{512 << 10, 8 << 20, 64 << 20};

SweepProfile steps_of(Index steps, Index channels, Index reach) {
  const Index all = steps * reach;
  return {steps, channels, channels, {all, all, all}, 2, 1, false};
}

// Each output is its own channel times the sum of all.
Pass coupled_channels(int channels, int written_buffer) {
  using Kind = Instruction::Kind;
  Pass pass{};
  pass.buffers = 2;
  const auto add = [&](const Instruction& each) {
    pass.code.push_back(each);
    return static_cast<Value>(pass.code.size()) - 1;
  };
  for (int channel = 0; channel < channels; ++channel) add({.kind = Kind::load, .access = {0, channel}});
  Value sum = 0;
  for (Value load = 1; load < channels; ++load) sum = add({Kind::apply, Op::add, {sum, load}});
  for (Value load = 0; load < channels; ++load)
    pass.stores.push_back({written_buffer, load, add({Kind::apply, Op::multiply, {sum, load}})});
  return pass;
}

TEST(CacheModel, StreamsOnlyAPassWithManyOutputsThatNoCacheHolds) {
  const auto depth = [](const Pass& pass, Index side) {
    return choose_depth({{side, side, side}, {1, 1, 1}, 2 * std::ssize(pass.stores), 100, &pass}, kSmallNear);
  };
  EXPECT_EQ(depth(coupled_channels(19, 1), 160), 0);
  EXPECT_GT(depth(coupled_channels(19, 1), 32), 1);
  EXPECT_GT(depth(coupled_channels(19, 0), 160), 1);  // in place, so it has to read the lines anyway
  EXPECT_GT(depth(coupled_channels(4, 1), 160), 1);
}

TEST(CacheModel, GivesEachThreadEquallyManyThinTilesOfAWideStencil) {
  const SweepProfile sweep = steps_of(4, 3, 4);
  for (const int threads : {1, 2, 3, 4}) {
    const Tiling tiling = choose_tiling({384, 384, 384}, sweep, threads, kSmallNear);
    EXPECT_EQ(tiling.tile[kZ], sweep.block_planes);
    EXPECT_EQ(ceil_div(384 + sweep.reach[kY], tiling.tile[kY]) % threads, 0) << threads;
  }
}

TEST(CacheModel, TakesSlabsInTheLastCacheOnlyWhereTilesWouldKeepThreadsWaiting) {
  EXPECT_TRUE(is_best_in_slabs({64, 64, 64}, steps_of(16, 3, 4), 2, kSmallNear));
  EXPECT_FALSE(is_best_in_slabs({96, 96, 96}, steps_of(16, 2, 1), 2, kSmallNear));
  EXPECT_FALSE(is_best_in_slabs({128, 128, 128}, steps_of(16, 3, 4), 2, kSmallNear));
}

}  // namespace
}  // namespace fp64sim
