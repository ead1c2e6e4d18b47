// The box is cut into layers across the kept axis, and a thread fills the totals of one layer at a time. So
// the memory does not grow with the threads. A layer across z or y is one cell thick, and any kernel can take
// it. One across x is as wide as the kernel's columns, since rows are read in vectors.
#include "kernels/cpu/cpu_profile.hpp"

#include <algorithm>
#include <mutex>
#include <vector>

#include "engine/core/float_mode.hpp"

namespace fp64sim {

void run_keeping_axis(const Launch& launch, const Layout& stored, const Box& box, int threads) {
  const auto& pass = static_cast<const CompiledPass&>(*launch.kernel);
  const int axis = pass.kept_axis.value();
  const Index width = pass.columns;
  const Index first = box.lo[axis] - (box.lo[axis] - stored.block.lo[axis]) % width;
  const Index layers = ceil_div(box.hi[axis] - first, width);

  // Where the layers are too few to share out evenly, each is cut again, along z or y if it can be.
  Index3 room = box.extent();
  room[axis] = 0;
  const int longer = room[kZ] >= room[kY] ? kZ : kY;
  const int cut = room[longer] < std::min<Index>(threads, room[kX]) ? kX : longer;
  const Index parts = layers >= 8 * threads ? 1 : std::min<Index>(threads, room[cut]);

  const Index accumulations = std::ssize(pass.pass.accumulations);
  std::mutex merging;
#pragma omp parallel num_threads(threads)
  {
    const DefaultFloatMode mode;
    std::vector<Total> own(accumulations * width);
#pragma omp for schedule(static) nowait
    for (Index number = 0; number < parts * layers; ++number) {
      const Index part = number / layers, lo = first + number % layers * width;
      const Box cells = intersect(box, box.with_range(axis, lo, lo + width))
                            .with_range(cut, box.lo[cut] + room[cut] * part / parts,
                                        box.lo[cut] + room[cut] * (part + 1) / parts);
      std::ranges::fill(own, Total());
      pass.run(launch, stored, {cells, true}, own.data());
      std::unique_lock lock(merging, std::defer_lock);
      if (parts > 1) lock.lock();
      for (Index i = 0; i < accumulations; ++i) {
        Total* totals = launch.scalars.totals + i * stored.shape[axis] + cells.lo[axis];
        for (Index column = 0; column < cells.extent()[axis]; ++column)
          totals[column].merge(own[i * width + column]);
      }
    }
  }
}

}  // namespace fp64sim
