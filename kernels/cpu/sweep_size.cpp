#include "kernels/cpu/sweep_size.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/compiled_pass.hpp"

namespace fp64sim {
namespace {

// In instructions for single cells: what a thread must have to do to be worth waking, and worth waiting for.
constexpr Index kWorkInASweep = 400'000, kWorkInAPass = 60'000;
constexpr double kWorkOfATransfer = 4;
constexpr Index kRoundsOfADeepSweep = 4;

struct BufferUse {
  const double* cells;
  double channels;
  Index first_pass;
  Index last_pass;
  double in_parts = 0;  // the channels that the parts of the last pass use, by their share of the block
};

}  // namespace

SweepSize::SweepSize(std::span<const Task> tasks, const Layout& layout) {
  thread_local std::vector<BufferUse> buffers;
  buffers.clear();
  const Kernel* first = nullptr;
  Index rounds = 0;       // of the first kernel
  Index3 reach_before{};  // the present pass, all of whose parts count as one
  for (const Task& task : tasks) {
    if (std::holds_alternative<GridTransfer>(task))
      work += kWorkOfATransfer * static_cast<double>(layout.block.cells());
    const auto* launch = std::get_if<Launch>(&task);
    if (launch != nullptr && launch->kernel->pass.wall) ++walls;
    if (launch == nullptr || launch->kernel->pass.wall) continue;
    const CompiledPass& pass = compiled(*launch);
    work += static_cast<double>(launch->box.cells()) * static_cast<double>(pass.work);
    if (launch->part.value_or(0) == 0) {
      if (passes++ == 0) first = launch->kernel;
      if (launch->kernel == first) ++rounds;
      reach_before = reach;
    }
    const double share = static_cast<double>(launch->box.cells()) / static_cast<double>(layout.block.cells());
    block_planes = std::lcm(block_planes, pass.block_planes);
    block_rows = std::lcm(block_rows, pass.block_rows);
    reads_cells_once &= pass.reads_cells_once;
    for (std::size_t i = 0; i < launch->buffers.size(); ++i) {
      const Footprint& use = pass.uses[i];
      if (use.channels == 0) continue;
      reach = max_each(reach, reach_before + use.reach);
      auto known = std::ranges::find(buffers, launch->buffers[i], &BufferUse::cells);
      if (known == buffers.end()) known = buffers.insert(known, {launch->buffers[i], 0, passes, passes});
      known->in_parts = (known->last_pass == passes ? known->in_parts : 0) +
                        share * (use.channels - pass.first_channels[i]);
      known->channels = std::max<double>(
          known->channels, launch->part ? std::min<double>(known->in_parts, use.channels) : use.channels);
      known->last_pass = passes;
    }
  }
  // The buffers of a gradient's tape each serve one step of many, and so can share a place in the cache.
  double all = 0, passing = 0;
  for (const BufferUse& buffer : buffers) {
    all += buffer.channels;
    if (rounds >= kRoundsOfADeepSweep && rounds * (buffer.last_pass - buffer.first_pass) < passes)
      passing += buffer.channels;
  }
  all_channels = std::llround(std::ceil(all));
  channels =
      std::llround(std::ceil(all - passing + (passing > 0 ? passing / static_cast<double>(rounds) : 0)));
}

int SweepSize::threads_worth_using(int most) const {
  const double threads = work / static_cast<double>(std::max(kWorkInASweep, passes * kWorkInAPass));
  return static_cast<int>(std::clamp<double>(threads, 1, most));
}

}  // namespace fp64sim
