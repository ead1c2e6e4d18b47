#include "kernels/cuda/conv/mma.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/conv/tables.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kWidth = 16, kSums = 8, kTerms = 4;  // of one mma: cells, sums for each, and taps
constexpr int kMostFragments = 16;                 // of four sums, in a thread
constexpr int kMostMmaThreads = 512;
constexpr int kOtherMmaRegisters = 60;

struct MmaShape {
  int rows;    // of a warp
  int warps;   // one above the other along y, for each group
  int groups;  // that share the sums

  int height() const { return rows * warps; }
  int threads() const { return 32 * warps * groups; }
};

Index column_blocks(const Table& table) { return ceil_div(table.shape[kZ] * table.outputs, kSums); }

class Mma : public TableSchedule {
 public:
  Mma(Device& device, const Fusion& fusion, const MmaShape& shape)
      : TableSchedule(device, fusion),
        table_(*pass().convolutions.front().table),
        shape_(shape),
        blocks_(ceil_div(column_blocks(table_), shape.groups)),
        rounds_(ceil_div(table_.shape[kY] * table_.inputs * table_.shape[kX], kTerms)),
        // Half a warp reads a few neighbouring cells of two inputs, which this puts in different banks.
        input_pitch_(round_up((shape.height() + span(kY)) * (kWidth + span(kX)) - 8, 16) + 8),
        resident_(resident_blocks(
            device.traits(), shape.threads(),
            kOtherMmaRegisters + static_cast<int>(8 * shape.rows * blocks_ + 4 * shape.rows + 3 * blocks_),
            shared_bytes())) {}

  bool fits() const {
    return shape_.rows * blocks_ <= kMostFragments && shape_.threads() <= kMostMmaThreads && resident_ > 0;
  }

  std::string name() const override {
    return fmt::format("mma_{}x{}_by{}", shape_.height(), kWidth, shape_.rows);
  }
  int family() const override { return 1; }
  Index3 least_extent() const override { return {1, shape_.height(), kWidth}; }
  double clocks(const Index3& extent) const override { return best_chunk(extent).first; }

  void run(const Layout& layout, const FusedLaunch& launch) override {
    const Index3 extent = launch.box.extent();
    if (extent != last_extent_) chunk_ = best_chunk(last_extent_ = extent).second;
    launch_tiles(layout, launch, tiles_over(extent, {chunk_, shape_.height(), kWidth}), shape_.threads());
  }

 private:
  Index span(int axis) const { return (table_.shape[axis] - 1) * table_.dilation[axis]; }
  bool has_constant_weights() const override { return false; }  // each lane takes another

  Index shared_bytes() const override {
    const Index results = Index{table_.outputs} * shape_.height() * (kWidth + 1);
    return (table_.inputs * input_pitch_ + results + ceil_div(rounds_ * kTerms, 2)) * Index{sizeof(double)};
  }

  std::string print_rest() const override {
    return std::string(template_text("mma.cuh")) +
           fmt::format(
               "struct Shape {{ static constexpr int rows = {}, warps = {}, groups = {}, input_pitch = {}; "
               "}};\n",
               shape_.rows, shape_.warps, shape_.groups, input_pitch_) +
           print_kernel(name(), "run_mma<Pass, Tables, Shape>", "PassArguments<Pass>", shape_.threads(),
                        resident_);
  }

  // Tensor cores have twice the FMA rate. Staging overlaps them only as far as other blocks are resident.
  std::pair<double, Index> best_chunk(const Index3& extent) const {
    constexpr Index kMostChunks = 256;
    const Traits& traits = device().traits();
    const auto warps = static_cast<double>(shape_.warps * shape_.groups);
    const auto products = static_cast<double>(rounds_ * shape_.rows * blocks_ * kWidth * kSums * kTerms);
    const auto reads = static_cast<double>(rounds_ * (2 * shape_.rows + blocks_ + 1) * 32);
    const double staging = static_cast<double>(table_.inputs * input_pitch_) * kCacheClocks;
    const double plane = std::max(warps * products / (2 * traits.fp64_per_clock) + staging / resident_,
                                  warps * reads * kSharedClocks + staging);
    std::pair<double, Index> best{std::numeric_limits<double>::infinity(), 0};
    for (Index chunks = 1; chunks <= std::min(extent[kZ], kMostChunks); ++chunks) {
      const Index chunk = ceil_div(extent[kZ], chunks);
      const Index blocks = product(tiles_over(extent, {chunk, shape_.height(), kWidth}));
      best = std::min(best, {clocks_in_waves(traits, blocks, static_cast<double>(chunk + span(kZ)) * plane,
                                             resident_ * shape_.threads()),
                             chunk});
    }
    return best;
  }

  const Table& table_;
  MmaShape shape_;
  Index blocks_;  // of eight columns, for each group
  Index rounds_;  // of four taps, for each plane
  Index input_pitch_;
  int resident_;
  Index3 last_extent_{};
  Index chunk_ = 0;
};

}  // namespace

Schedules mma_schedules(Device& device, const Fusion& fusion) {
  const Pass* pass = convolving_pass(fusion);
  if (pass == nullptr || pass->convolutions.size() != 1 || !device.traits().has_fp64_tensor_cores) return {};
  const Table& table = *pass->convolutions.front().table;
  if (table.outputs < 2 || (table.dilation[kZ] != 1 && table.shape[kZ] != 1)) return {};

  Schedules schedules;
  const int groups = static_cast<int>(ceil_div(column_blocks(table), kMostFragments));
  for (const auto& [rows, warps] : {std::pair{4, 4}, {4, 5}, {2, 8}, {2, 4}, {1, 8}, {1, 4}}) {
    auto schedule = std::make_unique<Mma>(device, fusion, MmaShape{rows, warps, groups});
    if (schedule->fits() && schedules.size() < 4) schedules.push_back(std::move(schedule));
  }
  return schedules;
}

}  // namespace fp64sim::cuda
