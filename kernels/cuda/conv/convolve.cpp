#include "kernels/cuda/conv/convolve.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/conv/tables.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kHeight = 16;  // half a warp
constexpr int kMostOutputsPerThread = 10;
constexpr int kMostSums = 72;
constexpr int kMostUnrolledFmas = 2048;
constexpr int kMostThreads = 512;
constexpr int kOtherRegisters = 44;

struct Shape {
  int cells;   // of a thread, along x
  int planes;  // of a thread and of the tile
  int warps;   // side by side along x, for each group
  int groups;  // that share the outputs

  int width() const { return 2 * cells * warps; }
  int threads() const { return 32 * warps * groups; }
  Index3 tile() const { return {planes, kHeight, width()}; }
};

// What a block needs, as convolve.cuh lays it out.
struct Needs {
  Needs(const Pass& pass, const Shape& shape) {
    Index staging = 0;
    Index outputs = 0;
    for (const Convolution& convolution : pass.convolutions) {
      const Table& table = *convolution.table;
      const auto span = [&](int axis) { return (table.shape[axis] - 1) * table.dilation[axis]; };
      const Index staged = table.inputs * (kHeight + span(kY)) * ((shape.width() + span(kX)) | 1);
      const Index sums = ceil_div(table.outputs, shape.groups) * shape.cells * shape.planes;
      const Index planes = table.shape[kZ] + shape.planes - 1;
      staging = std::max(staging, staged);
      outputs += table.outputs;
      registers = std::max<int>(registers, kOtherRegisters + 2 * (sums + shape.cells + span(kX)));
      suits_tables &= sums <= kMostSums && sums * table.shape[kX] <= kMostUnrolledFmas &&
                      (shape.planes == 1 || (table.dilation[kZ] == 1 && table.shape[kZ] > 1));
      staged_values += planes * staged;
      shared_reads += planes * table.shape[kY] * table.inputs * (shape.cells + span(kX)) * shape.threads();
    }
    results =
        pass.convolutions.size() == 1 ? 0 : staging;  // one convolution is done with its staging by then
    const Index result_values = outputs * shape.planes * kHeight * (shape.width() + 1);
    shared_bytes = std::max(staging, results + result_values) * Index{sizeof(double)};
  }

  bool suits_tables = true;
  int registers = 0;
  Index results = 0;
  Index shared_bytes = 0;
  Index staged_values = 0;
  Index shared_reads = 0;
};

class Convolve : public TableSchedule {
 public:
  Convolve(Device& device, const Fusion& fusion, const Shape& shape)
      : TableSchedule(device, fusion),
        shape_(shape),
        needs_(pass(), shape),
        resident_(std::min<int>(
            resident_blocks(device.traits(), shape.threads(), needs_.registers, needs_.shared_bytes),
            ceil_div(kEnoughThreads, shape.threads()))) {}

  bool fits() const { return needs_.suits_tables && shape_.threads() <= kMostThreads && resident_ > 0; }

  std::string name() const override {
    return fmt::format("convolve_{}x{}x{}_by{}", shape_.planes, kHeight, shape_.width(), shape_.cells);
  }

  // Staging overlaps the FMAs only as far as other blocks are resident.
  double clocks(const Index3& extent) const override {
    const Traits& traits = device().traits();
    const Work work(pass());
    const auto cells = static_cast<double>(product(shape_.tile()));
    const double staging = static_cast<double>(needs_.staged_values) * kCacheClocks;
    const double each =
        std::max({cells * work.fp64_instructions / traits.fp64_per_clock + staging / resident_,
                  static_cast<double>(needs_.shared_reads) * kSharedClocks + staging,
                  cells * work.bytes / traits.bytes_per_clock});
    return clocks_in_waves(traits, product(tiles_over(extent, shape_.tile())), each,
                           resident_ * shape_.threads());
  }

  Index3 least_extent() const override { return shape_.tile(); }

  void run(const Layout& layout, const FusedLaunch& launch) override {
    launch_tiles(layout, launch, tiles_over(launch.box.extent(), shape_.tile()), shape_.threads());
  }

 private:
  // Constant memory serves one address at a time, which suits it only while all threads take all outputs.
  bool has_constant_weights() const override { return shape_.groups == 1; }
  Index shared_bytes() const override { return needs_.shared_bytes; }

  std::string print_rest() const override {
    return std::string(template_text("convolve.cuh")) +
           fmt::format(
               "struct Shape {{\n"
               "  static constexpr int planes = {}, height = {}, width = {}, cells = {};\n"
               "  static constexpr int groups = {}, results = {};\n"
               "}};\n",
               shape_.planes, kHeight, shape_.width(), shape_.cells, shape_.groups, needs_.results) +
           print_kernel(name(), "run_convolutions<Pass, Tables, Shape>", "PassArguments<Pass>",
                        shape_.threads(), resident_);
  }

  Shape shape_;
  Needs needs_;
  int resident_;
};

}  // namespace

Schedules convolve_schedules(Device& device, const Fusion& fusion) {
  constexpr std::size_t kEnough = 4;
  const Pass* pass = convolving_pass(fusion);
  if (pass == nullptr) return {};
  int outputs = 0;
  for (const Convolution& each : pass->convolutions) outputs = std::max(outputs, each.table->outputs);
  const int groups = static_cast<int>(ceil_div(outputs, kMostOutputsPerThread));

  Schedules schedules;  // from the most sums in a thread to the fewest
  for (const auto& [cells, planes] : {std::pair{8, 4}, {8, 2}, {8, 1}, {4, 1}}) {
    for (const int warps : {groups == 1 ? 2 : 1, groups == 1 ? 4 : 2, 5}) {
      auto schedule = std::make_unique<Convolve>(device, fusion, Shape{cells, planes, warps, groups});
      if (schedule->fits()) schedules.push_back(std::move(schedule));
    }
    if (schedules.size() >= kEnough) break;
  }
  return schedules;
}

}  // namespace fp64sim::cuda
