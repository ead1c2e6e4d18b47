#include "kernels/cpu/tiling.hpp"

#include <gmock/gmock.h>

#include <map>
#include <mutex>

namespace fp64sim {
namespace {

// Steps between two buffers. A cell may take a step only when it and its neighbours stand just before or
// after it.
TEST(Tiling, RunsEachCellOnceAndInOrder) {
  constexpr Index kSteps = 5;
  const Box grid{{}, {9, 14, 11}};
  const Index3 reach{1, 2, 1};
  const std::array<double, 2> buffers{};
  std::vector<TiledTask> tasks;
  for (Index step = 0; step < kSteps; ++step) {
    tasks.push_back(
        {grid,
         {{&buffers[step % 2], {.read = true, .reach = reach}}, {&buffers[1 - step % 2], {.written = true}}},
         {}});
  }
  std::map<Index3, Index> steps_taken;
  std::mutex mutex;
  Index out_of_order = 0;
  Index parts = 0;
  run_tiled(tasks, Layout(grid.hi, grid, reach), {{2, 3, 8}, 2}, 3,
            [&](int, std::size_t task, const Box& part, bool is_alone) {
              EXPECT_FALSE(is_alone);
              const std::lock_guard lock(mutex);
              ++parts;
              const auto step = static_cast<Index>(task);
              for (const Box& cell : slabs(intersect(part.grown(reach), grid), 1)) {
                const Index taken = steps_taken[cell.lo];
                out_of_order +=
                    static_cast<int>(taken != step && (taken != step + 1 || part.contains(cell.lo)));
              }
              for (const Box& cell : slabs(part, 1)) ++steps_taken[cell.lo];
            });
  EXPECT_EQ(out_of_order, 0);
  EXPECT_GT(parts, 20 * kSteps);
  EXPECT_THAT(steps_taken, testing::AllOf(testing::SizeIs(grid.cells()),
                                          testing::Each(testing::Pair(testing::_, kSteps))));
}

}  // namespace
}  // namespace fp64sim
