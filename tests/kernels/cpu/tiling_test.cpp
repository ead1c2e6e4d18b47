#include "kernels/cpu/tiling.hpp"

#include <gmock/gmock.h>

#include <map>
#include <mutex>

namespace fp64sim {
namespace {

const Box kGrid{{}, {13, 14, 11}};
constexpr Index kSteps = 5;

using Runner = std::function<void(std::span<const TiledTask>, const Layout&, const RunPart&)>;

// Steps between two buffers. A cell may take a step only when it and its neighbours stand just before or
// after it. Returns the number of parts.
Index expect_each_cell_once_and_in_order(const Runner& runner) {
  const Index3 reach{1, 2, 1};
  const Layout layout(kGrid.hi, kGrid, reach);
  const std::vector<double> memory(2 * layout.doubles(1));
  const auto buffer = [&](Index step) { return &memory[step % 2 * layout.doubles(1) + layout.origin]; };
  std::vector<TiledTask> tasks;
  for (Index step = 0; step < kSteps; ++step)
    tasks.push_back(
        {kGrid, {{buffer(step), {.read = true, .reach = reach}}, {buffer(step + 1), {.written = true}}}, {}});
  std::map<Index3, Index> steps_taken;
  std::mutex mutex;
  Index out_of_order = 0;
  Index parts = 0;
  runner(tasks, layout, [&](const TaskPart& part) {
    EXPECT_FALSE(part.is_alone);
    const std::lock_guard lock(mutex);
    ++parts;
    const auto step = static_cast<Index>(part.task);
    for (const Box& cell : slabs(intersect(part.cells.grown(reach), kGrid), 1)) {
      const Index taken = steps_taken[cell.lo];
      out_of_order += static_cast<int>(taken != step && (taken != step + 1 || part.cells.contains(cell.lo)));
    }
    for (const Box& cell : slabs(part.cells, 1)) ++steps_taken[cell.lo];
  });
  EXPECT_EQ(out_of_order, 0);
  EXPECT_THAT(steps_taken, testing::AllOf(testing::SizeIs(kGrid.cells()),
                                          testing::Each(testing::Pair(testing::_, kSteps))));
  return parts;
}

TEST(Tiling, RunsEachCellOnceAndInOrder) {
  const Index parts =
      expect_each_cell_once_and_in_order([](auto tasks, const Layout& layout, const RunPart& run) {
        run_tiled(tasks, layout, {{2, 3, 8}, 2}, 3, run);
      });
  EXPECT_GT(parts, 20 * kSteps);
}

TEST(Tiling, KeepsASlabForEachThread) {
  const Index parts = expect_each_cell_once_and_in_order(
      [](auto tasks, const Layout& layout, const RunPart& run) { run_in_slabs(tasks, layout, 3, run); });
  EXPECT_EQ(parts, 3 * kSteps);
}

}  // namespace
}  // namespace fp64sim
