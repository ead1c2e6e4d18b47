#include "kernels/cuda/stream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <set>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

constexpr Index kSector = 4;  // doubles that memory moves together
constexpr int kOtherRegisters = 42;
// In a thread's move. A longer one strains the instruction cache, and may spill in spite of `registers()`.
constexpr std::size_t kMostInstructions = 1500;

struct Shape {
  int threads_y;
  int threads_x;
  int rows;  // of a thread's patch, which is two cells wide

  int threads() const { return threads_y * threads_x; }
  int cells() const { return 2 * rows; }
  int height() const { return threads_y * rows; }
  int width() const { return 2 * threads_x; }
};

constexpr std::array kShapes{Shape{16, 32, 2}, Shape{8, 32, 4},  Shape{12, 32, 3},
                             Shape{16, 24, 2}, Shape{16, 16, 3}, Shape{16, 16, 2}};

// The values that a thread reads from other patches in a move: in all, and for its busiest step.
std::pair<int, int> count_shared_reads(const Pipeline& pipeline, const Shape& shape) {
  int all = 0;
  int most = 0;
  for (const Pipeline::Level& level : pipeline.levels) {
    std::set<Access> reads;
    for (const Instruction& each : level.pass.code) {
      if (each.kind != Instruction::Kind::load) continue;
      for (int cell = 0; cell < shape.cells(); ++cell) {
        const Index3 place = each.access.offset + Index3{0, cell / 2, cell % 2};
        if (!Box{{}, {1, shape.rows, 2}}.contains(place)) reads.insert({each.access.buffer, 0, place});
      }
    }
    all += static_cast<int>(reads.size());
    most = std::max(most, static_cast<int>(reads.size()));
  }
  return {all, most};
}

class Stream : public Schedule {
 public:
  Stream(Device& device, const Pass& pass, std::shared_ptr<const Pipeline> pipeline, const Shape& shape)
      : device_(device),
        pass_(pass),
        pipeline_(std::move(pipeline)),
        shape_(shape),
        rim_y_(depth() * pipeline_->reach[kY]),
        rim_x_(round_up(depth() * pipeline_->reach[kX], 2)),
        shared_reads_(count_shared_reads(*pipeline_, shape)),
        resident_(resident_blocks(device.traits(), shape.threads(), registers(), shared_bytes())) {}

  // At least a third of a tile has to be written.
  bool fits() const {
    const Index3 own = own_part(1);
    return resident_ > 0 && own[kY] > 0 && 3 * product(own) >= Index{shape_.height()} * shape_.width() &&
           depth() * pass_.code.size() * shape_.cells() <= kMostInstructions;
  }

  std::string name() const override {
    return fmt::format("stream{}_{}x{}_by{}", depth(), shape_.height(), shape_.width(), shape_.rows);
  }

  double clocks(const Index3& extent) const override { return best_chunk(extent).first; }

  void compile() override {
    if (module_) return;
    std::string source = module_text({"stream.cuh"});
    for (int i = 0; i < depth(); ++i) {
      source += print_pass(pipeline_->levels[i].pass, fmt::format("Step{}", i));
      source += fmt::format(
          "struct Level{0} : Step{0} {{ static constexpr int lag = {1}, first_uniform = {2}; }};\n", i,
          pipeline_->levels[i].lag, i * pass_.uniforms);
    }
    source += fmt::format(
        "struct Shape {{\n"
        "  static constexpr int threads_y = {}, threads_x = {}, rows = {}, rim_y = {}, rim_x = {};\n"
        "  static constexpr int slots = {}, planes = {}, padding = {}, buffers = {}, uniforms = {};\n"
        "  static constexpr int warm_up = {}, drain = {};\n"
        "  template <class Patch>\n"
        "  static FP64SIM_INLINE void move(Patch& patch) {{\n"
        "{}"
        "  }}\n"
        "}};\n",
        shape_.threads_y, shape_.threads_x, shape_.rows, rim_y_, rim_x_, pipeline_->slots,
        pipeline_->published.size(), padding(), pass_.buffers, depth() * pass_.uniforms, pipeline_->warm_up,
        drain(), print_move());
    module_.emplace(device_, source + print_kernel(name(), "run_stream<Shape>", "StreamArguments<Shape>",
                                                   shape_.threads(), resident_));
    function_ = module_->function(name(), shared_bytes());
  }

  void run(const Layout& layout, Steps steps) override {
    compile();
    const Box& box = steps.back()->box;
    if (box.extent() != last_extent_) chunk_ = best_chunk(last_extent_ = box.extent()).second;
    const gpu::March march = march_for(layout, steps);
    const Index3 tiles = tiles_over(box.extent() + Index3{0, 0, march.shift}, own_part(chunk_));
    Arguments arguments;
    arguments.add(frame_of(layout, box, tiles)).add(march);
    add_operands(arguments, layout, steps);
    function_.launch(product(tiles), {1, 1, shape_.threads()}, arguments, device_.stream(Lane::compute));
  }

 private:
  int depth() const { return static_cast<int>(pipeline_->levels.size()); }
  int drain() const { return pipeline_->levels.back().lag; }

  Index3 own_part(Index planes) const {
    return {planes, shape_.height() - 2 * rim_y_, shape_.width() - 2 * rim_x_};
  }

  // The most threads between one and its farthest neighbour.
  Index padding() const {
    return ceil_div(pipeline_->reach[kY], shape_.rows) * shape_.threads_x + ceil_div(pipeline_->reach[kX], 2);
  }

  Index shared_bytes() const {
    const Index half = std::ssize(pipeline_->published) * shape_.cells() * shape_.threads() + 2 * padding();
    return 2 * half * Index{sizeof(double)};
  }

  // Fitted to what the compiler takes: the queues and the fetches, an eighth more, and some neighbours.
  int registers() const {
    const int values = shape_.cells() * (pipeline_->live_slots + static_cast<int>(pipeline_->fetches.size()));
    return kOtherRegisters + 2 * values + values / 4 + std::min(shared_reads_.second, 16);
  }

  // Short chunks of z give every multiprocessor its share, and long ones repeat less of the warm-up.
  std::pair<double, Index> best_chunk(const Index3& extent) const {
    constexpr Index kMostChunks = 256;
    constexpr double kRimFromMemory = 0.25;  // the cache has most of what the next tile fetches too
    constexpr double kLatency = 600;         // of a fetch, which a move cannot beat
    const Traits& traits = device_.traits();
    const Work work(pass_);
    const double cells = shape_.cells() * shape_.threads();
    const auto own = static_cast<double>(product(own_part(1)));
    const auto shared =
        static_cast<double>(shared_reads_.first + shape_.cells() * pipeline_->published.size());
    const double move = std::max(
        {cells * depth() * work.fp64_instructions / traits.fp64_per_clock,
         shared * shape_.threads() * kSharedClocks,
         cells * static_cast<double>(pipeline_->fetches.size()) * kCacheClocks,
         (own + kRimFromMemory * (cells - own)) * work.bytes / traits.bytes_per_clock, kLatency / resident_});
    std::pair<double, Index> best{std::numeric_limits<double>::infinity(), 0};
    for (Index chunks = 1; chunks <= std::min(extent[kZ], kMostChunks); ++chunks) {
      const Index chunk = ceil_div(extent[kZ], chunks);
      const Index blocks = product(tiles_over(extent, own_part(chunk)));
      const auto moves =
          static_cast<double>(round_up(pipeline_->warm_up + chunk + drain(), gpu::kMovesPerRound));
      const Index sharing = std::min<Index>(resident_, ceil_div(blocks, traits.multiprocessors));
      best =
          std::min(best, {clocks_in_waves(traits, blocks, moves * move, sharing * shape_.threads()), chunk});
    }
    return best;
  }

  gpu::March march_for(const Layout& layout, Steps steps) const {
    const Index3 corner = steps.back()->box.lo;
    const Box& inner = steps.front()->box;
    Box readable = intersect(inner.grown(pipeline_->reach), layout.block.grown(layout.halo));
    readable.hi = readable.hi - Index3{1, 1, 1};
    for (Index3* end : {&readable.lo, &readable.hi}) {  // cells are fetched in aligned pairs
      (*end)[kX] -= wrap((*end)[kX] - layout.block.lo[kX], 2);
    }
    gpu::March march{};
    march.chunk = static_cast<int>(chunk_);
    march.shift = static_cast<int>(wrap(corner[kX] - layout.block.lo[kX], kSector));
    for (int axis = 0; axis < 3; ++axis) {
      march.first_readable[axis] = static_cast<int>(readable.lo[axis] - corner[axis]);
      march.last_readable[axis] = static_cast<int>(readable.hi[axis] - corner[axis]);
      march.inner_lo[axis] = static_cast<int>(inner.lo[axis] - corner[axis]);
      march.inner_hi[axis] = static_cast<int>(inner.hi[axis] - corner[axis]);
    }
    return march;
  }

  std::string print_move() const {
    std::string text;
    for (const auto& [slot, buffer, channel, lag, only_if_written] : pipeline_->fetches) {
      text += fmt::format("    patch.template fetch<{}, {}, {}, {}, {}>();\n", slot, buffer, channel, lag,
                          only_if_written);
    }
    for (int i = 0; i < depth(); ++i) text += fmt::format("    patch.template compute<Level{}>();\n", i);
    for (const Pipeline::Transfer& each : pipeline_->writes) {
      text += fmt::format("    patch.template write<{}, {}, {}, {}>();\n", each.slot, each.buffer,
                          each.channel, each.lag);
    }
    for (std::size_t i = 0; i < pipeline_->published.size(); ++i) {
      text += fmt::format("    patch.template publish<{}, {}>();\n", i, pipeline_->published[i]);
    }
    return text;
  }

  Device& device_;
  const Pass& pass_;
  std::shared_ptr<const Pipeline> pipeline_;
  Shape shape_;
  Index rim_y_;
  Index rim_x_;
  std::pair<int, int> shared_reads_;
  int resident_;
  std::optional<Module> module_;
  Function function_;
  Index3 last_extent_{};
  Index chunk_ = 0;
};

// Each step must leave all that the next one reads, and no tile may write what another one reads.
bool can_repeat(const Pass& pass, const Feeds& feeds) {
  std::set<std::pair<int, int>> stored;
  for (const Store& store : pass.stores) stored.emplace(store.buffer, store.channel);
  return std::ranges::none_of(footprints(pass),
                              [](const Footprint& use) { return use.read && use.written; }) &&
         std::ranges::none_of(pass.code, [&](const Instruction& each) {
           return each.kind == Instruction::Kind::load && feeds.contains(each.access.buffer) &&
                  !stored.contains({feeds.at(each.access.buffer), each.access.channel});
         });
}

}  // namespace

Schedules stream_schedules(Device& device, const Pass& pass, const Feeds& feeds, int depth) {
  if (pass.stores.empty() || !pass.convolutions.empty() || pass.wall ||
      pass.code.size() > kMostInstructions || !operands_fit(pass, depth) ||
      (depth > 1 && !can_repeat(pass, feeds))) {
    return {};
  }
  const auto pipeline = std::make_shared<const Pipeline>(make_pipeline(pass, feeds, depth));
  Schedules schedules;
  for (const Shape& shape : kShapes) {
    auto schedule = std::make_unique<Stream>(device, pass, pipeline, shape);
    if (pipeline->reach != Index3{} && schedule->fits()) schedules.push_back(std::move(schedule));
  }
  return schedules;
}

bool can_stream(const Layout& layout) {
  constexpr Index kLargest = Index{1} << 30;
  return layout.block.extent()[kX] >= Layout::kAlignment && layout.plane < kLargest &&
         layout.block.extent()[kZ] < kLargest;
}

}  // namespace fp64sim::cuda
