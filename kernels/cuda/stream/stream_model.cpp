#include "kernels/cuda/stream/stream_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {
namespace {

// In a thread's move. A longer one strains the instruction cache, and may spill in spite of `registers()`.
constexpr int kMostOperations = 1500;
// From so many for a cell, a move is long. It is then in the code once, not four times, and may be longer.
constexpr int kLeastLongOperationsPerCell = 500;
constexpr int kMostLongOperations = 3000;
constexpr int kMostAccumulations = 8;

// Limits that are nearly reached together also get in each other's way.
double soft_maximum(std::initializer_list<double> clocks) {
  double sum = 0;
  for (const double each : clocks) sum += each * each * each * each;
  return std::sqrt(std::sqrt(sum));
}

bool reads_position(const Pipeline::Rule& rule) {
  return std::ranges::any_of(rule.code, [](const Pipeline::Operation& operation) {
    const auto* instruction = std::get_if<Instruction>(&operation);
    return instruction != nullptr && instruction->is_index();
  });
}

}  // namespace

StreamModel::StreamModel(const Traits& traits, std::shared_ptr<const Pipeline> pipeline,
                         const TileShape& shape, Fetching fetching)
    : traits_(traits), pipeline_(std::move(pipeline)), shape_(shape), fetching_(fetching) {
  for (const Pipeline::Level& level : pipeline_->levels) {
    std::set<Index3> from_other_patches;  // shared plane, row and column
    for (const Pipeline::Operation& operation : level.code) {
      const auto* instruction = std::get_if<Instruction>(&operation);
      if (instruction != nullptr && instruction->kind == Instruction::Kind::apply)
        fp64_instructions_ += shape.cells() * instructions_for(instruction->op);
      const auto* read = std::get_if<Pipeline::Read>(&operation);
      for (int cell = 0; cell < shape.cells() && read != nullptr; ++cell) {
        const Index3 place{0, read->rows + cell / 2, read->columns + cell % 2};
        if (read->slot == Pipeline::Read::kOnlyShared || !Box{{}, {1, shape.rows, 2}}.contains(place))
          from_other_patches.insert({read->shared_plane, place[kRows], place[kColumns]});
      }
    }
    other_instructions_ += shape.cells() * instructions_for(level.accumulations);
    operations_ += shape.cells() * static_cast<int>(level.code.size());
    longest_level_ = std::max(longest_level_, static_cast<int>(level.code.size()));
    shared_reads_ += static_cast<int>(from_other_patches.size());
    most_shared_reads_ = std::max(most_shared_reads_, static_cast<int>(from_other_patches.size()));
  }
  resident_ = cuda::resident_blocks(traits, shape.threads(), registers(), shared_bytes());
}

// At least a third of a tile has to be written.
bool StreamModel::fits() const {
  const Index3 own = own_part(1);
  const bool has_right_length = is_long() == (operations_ >= kLeastLongOperationsPerCell * shape_.cells()) &&
                                operations_ <= (is_long() ? kMostLongOperations : kMostOperations);
  return resident_ > 0 && own[kRows] > 0 && 3 * product(own) >= Index{shape_.height()} * shape_.width() &&
         has_right_length && accumulations() <= kMostAccumulations;
}

Index3 StreamModel::rim() const {
  return {0, pipeline_->before[kRows], round_up(pipeline_->before[kColumns], 2)};
}

Index3 StreamModel::own_part(Index planes) const {
  return {planes, shape_.height() - rim()[kRows] - pipeline_->after[kRows],
          shape_.width() - rim()[kColumns] - round_up(pipeline_->after[kColumns], 2)};
}

int StreamModel::moves_per_round() const { return is_long() ? 1 : gpu::kMovesPerRound; }
int StreamModel::warm_up() const { return pipeline_->warm_up + (has_ring() ? gpu::kMovesPerRound - 1 : 0); }
int StreamModel::copies_of_totals() const {
  return accumulations() == 0 ? 0 : kMostAccumulations / accumulations();
}

int StreamModel::listed_ghosts() const {
  int ghosts = 0;
  for (const Pipeline::GhostList& list : pipeline_->ghost_lists)
    ghosts += pipeline_->length_of(list, shape_.height(), shape_.width());
  return ghosts;
}

Index StreamModel::padding() const {
  return ceil_div(pipeline_->reach[kRows], shape_.rows) * shape_.threads_x +
         ceil_div(pipeline_->reach[kColumns], 2);
}

Index StreamModel::shared_bytes() const {
  const Index plane = Index{shape_.cells()} * shape_.threads();
  const Index ring = has_ring() ? gpu::kMovesPerRound * std::ssize(pipeline_->fetches) * plane : 0;
  const Index half = std::ssize(pipeline_->shared_planes) * plane + 2 * padding();
  const Index lists =
      accumulations() * copies_of_totals() * gpu::kTotalWords + listed_ghosts() * gpu::kListedGhostWords;
  return (lists + ring + 2 * half) * Index{sizeof(double)};
}

Index StreamModel::bytes_per_cell() const {
  Index channels = std::ssize(pipeline_->fetches);
  for (const Pipeline::Level& level : pipeline_->levels)
    channels += std::ranges::count_if(level.entries, &Pipeline::Entry::is_written);
  return channels * Index{sizeof(double)};
}

// Fitted to what the compiler takes: the queues and the fetches, a sixth more, and some neighbours.
int StreamModel::registers() const {
  constexpr int kOtherRegisters = 50;
  constexpr int kForATotal = 16;
  const int values = shape_.cells() * (pipeline_->live_slots + static_cast<int>(pipeline_->fetches.size()));
  // A ghost that needs no cell is computed once, and then kept.
  const auto kept_ghosts =
      static_cast<int>(std::ranges::count_if(pipeline_->rules, [](const Pipeline::Rule& rule) {
        return !rule.fold && std::ranges::any_of(rule.code, [](const auto& each) {
          return std::holds_alternative<Pipeline::Uniform>(each);
        });
      }));
  // One that varies along its wall takes a value for each cell of the patch.
  const int varying_ghosts = std::ranges::any_of(pipeline_->rules, reads_position) ? shape_.cells() : 0;
  // A level far longer than a stencil's sum, such as a flux, has many of these at once.
  const int partial_results = std::clamp((longest_level_ - 80) / 2, 0, 40);
  return kOtherRegisters + 2 * values + values / 3 + std::min(most_shared_reads_, 16) +
         std::min(2 * kept_ghosts, 16) + 2 * varying_ghosts + kForATotal * accumulations() + partial_results;
}

// Of a multiprocessor's time, for each of the blocks that share it.
double StreamModel::clocks_per_move(int sharing_blocks) const {
  constexpr double kRimFromMemory = 0.25;  // the cache has most of what the next tile fetches too
  constexpr double kBookkeeping = 30;      // instructions
  const double threads = shape_.threads();
  const double cells = shape_.cells() * threads;
  const auto own = static_cast<double>(product(own_part(1)));
  const auto fetches = static_cast<double>(pipeline_->fetches.size());
  const double shared = shared_reads_ + shape_.cells() * static_cast<double>(pipeline_->shared_planes.size());
  const double busy = soft_maximum(
      {threads * fp64_instructions_ / traits_.fp64_per_clock,
       threads * (fp64_instructions_ + other_instructions_ + shared + kBookkeeping) / kInstructionsPerClock,
       (threads * shared + (has_ring() ? 2 * cells * fetches : 0)) * kSharedClocks,
       cells * fetches * kCacheClocks,
       (own + kRimFromMemory * (cells - own)) * static_cast<double>(bytes_per_cell()) /
           traits_.bytes_per_clock});
  // In a move of one level, the compiler waits for the last plane's loads together with this plane's.
  const double latency = kMemoryLatency / sharing_blocks;
  if (has_ring()) return std::max(busy, latency / (gpu::kMovesPerRound - 1));
  if (is_long()) return busy + latency;
  return pipeline_->levels.size() == 1 ? busy + latency / 2 : std::max(busy, latency);
}

// Short chunks of z give every multiprocessor its share, and long ones repeat less of the warm-up.
StreamModel::Chunks StreamModel::best_chunks(const Index3& extent) const {
  constexpr Index kMostChunks = 512;
  Chunks best{std::numeric_limits<double>::infinity(), 0};
  for (Index chunks = 1; chunks <= std::min(extent[kPlanes], kMostChunks); ++chunks) {
    const Index planes = ceil_div(extent[kPlanes], chunks);
    const Index blocks = product(tiles_over(extent, own_part(planes)));
    const auto moves = static_cast<double>(round_up(warm_up() + planes + drain(), moves_per_round()));
    const int sharing = std::min<Index>(resident_, ceil_div(blocks, traits_.multiprocessors));
    const double clocks =
        clocks_in_waves(traits_, blocks, moves * clocks_per_move(sharing), sharing * shape_.threads());
    if (clocks < best.clocks) best = {clocks, planes};
  }
  return best;
}

}  // namespace fp64sim::cuda
