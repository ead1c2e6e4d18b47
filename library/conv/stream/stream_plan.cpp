#include "library/conv/stream/stream_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "engine/core/control_group.hpp"
#include "engine/core/log.hpp"
#include "engine/core/memory.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/storage_order.hpp"
#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

// Costs count the time to copy one double.
constexpr double kCostOfAStretch = 4e3;  // a call that reads or writes neighbouring values
constexpr double kCostInAChunk = 8;      // of a value that may have to be inflated or deflated
constexpr double kCostOfATile = 5e4, kCostOfATileOnGpu = 1e6;
constexpr double kCostOfMemory =
    2;  // touching it first, and the first read and last write, which nothing hides
constexpr double kProductsInACopy = 8;
constexpr Index kRowAtOnce = 32;  // cells; a kernel takes as long over a part of them

constexpr double kSlabBytes = 4 << 20, kSlabsInRoom = 64, kSlabsOfALeanPlan = 6;
constexpr double kBytesForEachChunk = 4096;  // that HDF5 takes while it reads one
// Threads' stacks, kernels' code, the buffers of file libraries, and the rest of each huge page.
constexpr double kProgramGrowth = 4e6, kRankGrowth = 8e6, kPinnedBytes = 9e6;
constexpr double kLeastForArrays = 2e6;
constexpr double kShareOfFreeMemory = 0.8;

using Lengths = std::array<Index, 4>;  // of a tile: z, y, x and the items of the batch
constexpr int kItems = 3;

double real(Index count) { return static_cast<double>(count); }
double real_product(std::span<const Index> lengths) {
  double all = 1;
  for (const Index length : lengths) all *= real(length);
  return all;
}

// The ranks split each tile of an FFT, so it has at least the cells for a split that suits the whole grid.
Index3 least_tile(const ConvJob& job) {
  const ConvProblem& lowered = job.lowered.value();
  Index3 tile = lowered.tile_unit;
  if (!lowered.is_by_fft()) return tile;
  const std::optional<Index3>& given = job.settings.decomposition;
  const Index3 split =
      given ? *given : Decomposition::least_halo(lowered.problem.grid.shape, {}, world::size()).split();
  for (const int axis : {kZ, kY, kX}) tile[axis] = round_up(split[axis], tile[axis]);
  return tile;
}

// What a rank's fields and FFTs take, by the plan of the smallest tile.
struct FieldNeeds {
  FieldNeeds(const Plan& plan, const ConvJob& job, const Index3& tile)
      : halo(plan.reach), is_by_fft(job.lowered.value().is_by_fft()), least(tile) {
    for (const Slot& slot : plan.slots) channels += slot.channels;
    for (const int axis : {kZ, kY, kX}) overlap[axis] = job.layer.axes[axis].span() - 1;
    if (!is_by_fft) return;
    const Index3& grid = plan.problem.grid.shape;
    const std::optional<Index3>& given = job.settings.decomposition;
    split = (given ? Decomposition(grid, *given, world::size())
                   : Decomposition::least_halo(grid, halo, world::size()))
                .split();
    overlap = grid - least;
    least_fft_bytes = fft_bytes(plan, world::size());
  }

  // An FFT's arrays grow no faster than its blocks.
  double bytes(const Index3& tile) const {
    if (!is_by_fft) return bytes_of_fields(tile);
    Index3 block{};
    for (const int axis : {kZ, kY, kX}) block[axis] = ceil_div(tile[axis] + overlap[axis], split[axis]);
    return bytes_of_fields(block) + least_fft_bytes * real_product(tile) / real_product(least);
  }

  double bytes_of_fields(const Index3& block) const {
    const auto stored = [&](const StorageOrder& order) {
      return Layout(block, {{}, block}, halo, {}, order).channel;
    };
    return 8 * channels * real(std::max(stored(kArrayOrder), stored(order_with_long_rows(block))));
  }

  Index3 halo;
  bool is_by_fft;
  Index3 least;
  Index3 overlap{};
  Index3 split{1, 1, 1};
  double channels = 0;
  double least_fft_bytes = 0;
};

// For one rank.
struct StreamRoom {
  double bytes = 0;
  // Of the command's `memory`, for the whole process: the program with its weights, and those alone.
  double program_bytes = 0;
  double weight_bytes = 0;
  bool holds_program = true;
  std::optional<double> gpu_bytes;  // if the fields go there
};

struct StreamEstimate {
  Lengths lengths;
  StreamPlan plan;
  double bytes = 0;
  double field_bytes = 0;
  double cost = 0;
};

class StreamModel {
 public:
  StreamModel(const ConvJob& job, const StoredAxes& input, const StoredAxes& output, const Index3& block,
              const FieldNeeds& fields, const StreamRoom& room)
      : job_(job),
        input_(input),
        output_(output),
        fields_(fields),
        room_(room),
        whole_{block[kZ], block[kY], block[kX], job.items()} {}

  // A lean plan has the fewest buffers that still overlap some reading and writing.
  StreamEstimate smallest(bool is_lean) const {
    const auto [z, y, x] = fields_.least;
    return estimate({z, y, x, 1}, is_lean);
  }

  // Grows the tile along whichever axis gains most for its memory, until none gains or fits.
  StreamEstimate cheapest(bool is_lean) const {
    for (StreamEstimate best = smallest(is_lean);;) {
      std::optional<StreamEstimate> next;
      double most_gain = 0;
      for (int axis = 0; axis < (is_lean ? kItems : kItems + 1); ++axis) {
        for (Lengths lengths = best.lengths; const Index length : lengths_to_try(axis)) {
          if (length <= best.lengths[axis]) continue;
          lengths[axis] = length;
          const StreamEstimate tried = estimate(lengths, is_lean);
          const double growth = tried.bytes + tried.field_bytes - best.bytes - best.field_bytes;
          const double gain = (best.cost - tried.cost) / std::max(growth, 1.0);
          if (gain > most_gain && tried.bytes <= room_.bytes &&
              tried.field_bytes <= room_.gpu_bytes.value_or(HUGE_VAL)) {
            next = tried, most_gain = gain;
          }
        }
      }
      if (!next) return best;
      best = *next;
    }
  }

 private:
  // Those that cut the block evenly, and those that are whole chunks of the output or of the batch.
  std::vector<Index> lengths_to_try(int axis) const {
    const Index whole = whole_[axis], unit = axis == kItems ? 1 : job_.lowered.value().tile_unit[axis];
    const Index chunk = axis == kItems ? std::max(input_.items_in_chunk(), output_.items_in_chunk())
                                       : output_.chunk_along(axis);
    std::vector<Index> lengths;
    for (Index parts = 1; parts < 2 * whole; parts += 1 + parts / 3) {
      lengths.push_back(round_up(ceil_div(whole, parts), unit));
      if (chunk > 1 && parts < ceil_div(whole, chunk)) lengths.push_back(round_up(parts * chunk, unit));
    }
    return lengths;
  }

  // Slabs of a box of this extent.
  SlabCut cut(const StoredAxes& side, int axis, Index items, const Index3& extent) const {
    const double plane = real_product(side.region(0, items, Box{{}, extent}.with_range(axis, 0, 1)).count);
    const auto wanted = static_cast<Index>(std::min(kSlabBytes, room_.bytes / kSlabsInRoom) / 8 / plane);
    const Index thickness = round_up(std::clamp<Index>(wanted, 1, extent[axis]), side.chunk_along(axis));
    return {axis, thickness, static_cast<Index>(std::min(plane * real(thickness), 0x1p62))};
  }

  // Of moving one slab. Along an axis that it does not fill, it cuts a chunk at each end, unless it
  // `is_aligned`.
  template <class IsAligned>
  static double cost_of_slab(const StoredAxes& side, const Extents& count, const IsAligned& is_aligned) {
    double touched = 1, stretches = 1;
    bool is_cut = false;
    for (auto axis = std::ssize(count); axis-- > 0;) {
      const Index chunk = side.chunk[axis];
      const bool ends_with_chunk = count[axis] % chunk == 0 && is_aligned(axis);
      touched *= real(std::min(side.shape[axis], count[axis] + (ends_with_chunk ? 0 : chunk - 1)));
      if (is_cut) stretches *= real(ceil_div(count[axis], chunk));
      is_cut |= count[axis] < side.shape[axis];
    }
    const bool has_chunks = element_count(side.chunk) > 1;
    return touched * (has_chunks ? kCostInAChunk : 1) + stretches * kCostOfAStretch;
  }

  // What a file's library holds meanwhile: the slab as it is stored, and a chunk before and after inflating.
  static double bytes_behind(const StoredAxes& side, const SlabCut& slabs) {
    const double chunk = real_product(side.chunk), doubles = real(slabs.doubles);
    return 8 * doubles + (chunk > 1 ? 2 * 8 * chunk + kBytesForEachChunk * std::ceil(doubles / chunk) : 0);
  }

  StreamEstimate estimate(const Lengths& lengths, bool is_lean) const {
    const Index3 tile{lengths[kZ], lengths[kY], lengths[kX]};
    const Index items = lengths[kItems];
    const int walk = input_.slowest_axis();
    Index3 read{}, written{}, counts{};
    for (const int axis : {kZ, kY, kX}) {
      const ConvAxis& along = job_.layer.axes[axis];
      read[axis] = std::min(along.input(), (tile[axis] + along.span() - 1) * along.input_phases_apart());
      written[axis] = std::min(along.output(), tile[axis] * along.output_phases_apart());
      counts[axis] = ceil_div(whole_[axis], tile[axis]);
    }

    StreamEstimate result{lengths,
                          {{tile, walk},
                           items,
                           cut(input_, walk, items, read),
                           cut(output_, output_.slowest_axis(), items, written)}};
    SlabCut &in = result.plan.input, &out = result.plan.output;
    if (items > 1) {
      out.thickness = output_.chunk_along(out.axis) + written[out.axis];
      out.doubles = element_count(output_.region(0, items, {{}, written}).count);
    }
    const Index slabs_out = ceil_div(written[out.axis], out.thickness);
    in.buffers = is_lean ? 2 : ceil_div(read[walk], in.thickness) + (items > 1 ? 2 : 1);
    out.buffers = is_lean ? 2 : slabs_out + 1;

    result.field_bytes = fields_.bytes(tile);
    result.bytes = 8 * (real(in.buffers) * real(in.doubles) + real(out.buffers) * real(out.doubles)) +
                   bytes_behind(input_, in) +
                   (element_count(output_.chunk) > 1 ? bytes_behind(output_, out) : 0) +
                   (room_.gpu_bytes && !job_.memory ? 0 : result.field_bytes);

    const auto slab_of = [&](const StoredAxes& side, const SlabCut& slabs, Index3 extent, Index most) {
      extent[slabs.axis] = std::min(slabs.thickness, most);
      return side.region(0, items, {{}, extent}).count;
    };
    const ConvAxis& along = job_.layer.axes[walk];
    const double groups = real(ceil_div(whole_[kItems], items)), tiles = real_product(counts);
    const Index column = std::min(along.input(), (whole_[walk] + along.span()) * along.input_phases_apart());
    const double slabs_in = is_lean ? tiles * real(ceil_div(read[walk], in.thickness))
                                    : tiles / real(counts[walk]) * real(column) / real(in.thickness);
    const double reading =
        slabs_in * cost_of_slab(input_, slab_of(input_, in, read, along.input()), [&](Index axis) {
          return axis == input_.space[walk] || axis == input_.batch;
        });
    const double writing =
        tiles * real(written[out.axis]) / real(std::min(out.thickness, written[out.axis])) *
        cost_of_slab(output_, slab_of(output_, out, written, written[out.axis]), [](Index) { return true; });
    result.cost = groups * (reading + writing) + real(whole_[kItems]) * tiles * cost_of_tile(tile) +
                  kCostOfMemory * result.bytes / 8;
    return result;
  }

  // A tile is computed whole, even beyond the output.
  double cost_of_tile(const Index3& tile) const {
    const Stencil& weights = job_.lowered.value().stencil();
    const double products =
        real_product(weights.shape) * job_.layer.outputs * (job_.layer.inputs / real(job_.layer.groups));
    const Index row = tile[room_.gpu_bytes ? kX : order_with_long_rows(tile).back()];
    const double computed = real_product(tile) * real(round_up(row, kRowAtOnce)) / real(row);
    return (room_.gpu_bytes ? kCostOfATileOnGpu : kCostOfATile) +
           real_product(tile + fields_.overlap) * fields_.channels +
           computed * (fields_.is_by_fft ? fields_.channels : products / kProductsInACopy);
  }

  const ConvJob& job_;
  const StoredAxes& input_;
  const StoredAxes& output_;
  const FieldNeeds& fields_;
  const StreamRoom& room_;
  Lengths whole_;
};

// A GPU's driver takes much of the host's memory, so under a cap it is started before that is counted.
std::optional<double> room_on_gpu(const ConvJob& job, bool starts_driver) try {
  const RunSettings& settings = job.settings;
  if (settings.leaves_gpu_if_small || !would_use_device(settings.backend)) return std::nullopt;
  const cuda::Gpu gpu = choose_gpu(settings.devices, settings.devices_where);
  constexpr Index kBytesOfAnyGpu = Index{1} << 31;
  const Index free = starts_driver ? fastest_device_backend().make(1, gpu.ordinal.value(), {})->free_bytes()
                                   : gpu.free_bytes.value_or(kBytesOfAnyGpu);
  return real(free) / 2 / world::node_size();
} catch (const MachineError&) {
  return std::nullopt;  // the run says so itself, or goes on to the CPU
}

// The process holds a plan for each of its ranks now, as it will when it runs.
void measure_room(StreamRoom& room, const ConvJob& job, const Plan& plan, Caller caller) {
  if (!job.memory) {
    const Index available = available_memory();
    const Index free = std::min(available, control_group_memory().value_or(available));
    room.bytes = kShareOfFreeMemory * real(free) / world::node_size();
    return;
  }
  const int ranks = world::process_size();
  room.bytes = *job.memory / ranks;
  if (caller != Caller::command) return;
  double tables = 0;  // the problem and the plan hold them now, and a backend packs them once more
  for (const Pass& pass : plan.passes) {
    std::set<const Table*> seen;
    for (const Convolution& each : pass.convolutions)
      tables += seen.insert(each.table.get()).second ? 8 * real(std::ssize(each.table->weights)) : 0;
  }
  room.weight_bytes = 3 * ranks * tables;
  room.program_bytes = real(resident_memory()) + kProgramGrowth +
                       ranks * (kRankGrowth + tables + (room.gpu_bytes ? kPinnedBytes : 0));
  room.holds_program = *job.memory >= room.program_bytes - room.weight_bytes + kLeastForArrays;
  room.bytes -= (room.holds_program ? room.program_bytes : room.weight_bytes) / ranks;
}

[[noreturn]] void refuse_for_memory(const ConvJob& job, const StoredAxes& input, const StreamRoom& room,
                                    const StreamEstimate& least) {
  // With more memory, the slabs of that tile would grow to a small share of it.
  const double slabs = std::min(kSlabsOfALeanPlan * kSlabBytes,
                                least.bytes * kSlabsOfALeanPlan / (kSlabsInRoom - kSlabsOfALeanPlan));
  const double needed =
      1.01 * ((least.bytes + slabs) * world::process_size() + room.program_bytes) + kLeastForArrays;
  const std::string shortage = job.memory
                                   ? fmt::format("needs about {}, but --memory is {}", format_si(needed, "B"),
                                                 format_si(*job.memory, "B"))
                                   : fmt::format("needs {} on each rank, but only {} is free for it",
                                                 format_si(least.bytes, "B"), format_si(room.bytes, "B"));
  const char* const more = job.memory ? "raise --memory" : "use more nodes";
  if (room.weight_bytes > least.bytes * world::process_size())
    throw ConfigError("with its weights, this convolution " + shortage, more);
  if (2 * least.field_bytes < least.bytes && element_count(input.chunk) > 1) {
    throw ConfigError(fmt::format("the input is read in whole chunks of {}, so this convolution {}",
                                  shape_text(input.chunk), shortage),
                      fmt::format("save the input in smaller chunks or as .npy, or {}", more));
  }
  if (job.lowered.value().is_by_fft()) {
    throw ConfigError(
        fmt::format("by FFT, {} cells are computed at once, since fewer would round differently; "
                    "that {}",
                    shape_text(least.plan.tiling.tile), shortage),
        fmt::format("choose --method direct, which takes any part at a time, or {}", more));
  }
  throw ConfigError(fmt::format("even one cell of the output, with the input that it reads, {}", shortage),
                    job.memory ? more : "use weights that reach less far");
}

}  // namespace

StreamPlan plan_stream(ConvJob& job, const StoredAxes& input, const StoredAxes& output, Caller caller) {
  const Index3 block = blocks_of(job).block(0).extent();
  ConvProblem& lowered = job.lowered.value();
  StreamRoom room;
  std::optional<FieldNeeds> fields;
  {
    const Recording nothing;
    std::optional<Plan> plan;
    world::agree([&] {
      room.gpu_bytes = room_on_gpu(job, job.memory && caller == Caller::command);
      const Index3 least = least_tile(job);
      lowered.set_tile(least);
      fields.emplace(plan.emplace(make_plan(lowered.problem, nothing)), job, least);
    });
    world::agree([&] { measure_room(room, job, plan.value(), caller); });
  }
  room.bytes = real(world::all_reduce(static_cast<Index>(room.bytes), world::Combine::min));

  StreamPlan chosen;
  world::on_root([&] {
    const StreamModel model(job, input, output, block, fields.value(), room);
    const bool is_lean = model.smallest(false).bytes > room.bytes;
    if (const StreamEstimate least = model.smallest(is_lean); least.bytes > room.bytes)
      refuse_for_memory(job, input, room, least);
    chosen = model.cheapest(is_lean).plan;
  });
  world::broadcast_bytes(std::as_writable_bytes(std::span(&chosen, 1)));
  if (!room.holds_program) {
    log::notice(fmt::format("the program itself takes about {}, so --memory {} caps only the arrays",
                            format_si(room.program_bytes, "B"), format_si(job.memory.value(), "B")));
  }
  return chosen;
}

}  // namespace fp64sim
