#include "kernels/cpu/kernel_maker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/log.hpp"

namespace fp64sim {
namespace {

// A smaller block begins with general kernels, which serve other grids too.
constexpr Index kCellsToTuneAtOnce = 1 << 20, kShortestTunedRow = 16;

RegisterBlock strip_for(const Piece& piece, bool is_tuned) {
  return choose_strip(piece.pass, piece.table_axes == kArrayOrder, is_tuned, cpu_target());
}

}  // namespace

KernelMaker::KernelMaker(Compiling compiling, Index streamed_bytes)
    : compiling_(compiling), streamed_bytes_(streamed_bytes) {
  if (const auto stream = numbers_from_environment("FP64SIM_CPU_STREAM", 1, 0)) {
    forced_streaming_ = stream->front() != 0;
  }
  if (const auto block = numbers_from_environment("FP64SIM_CPU_BLOCK", 3, 1)) {
    const auto size = [&](int axis) {
      return static_cast<int>(std::min<Index>(block->at(axis), sum_registers(cpu_target())));
    };
    forced_block_ = {size(kZ), size(kY), std::min(size(kX), sum_registers(cpu_target()) / size(kY))};
  }
  read_forced_kernels();
}

void KernelMaker::read_forced_kernels() {
  const char* variable = std::getenv("FP64SIM_KERNELS");
  const std::string_view asked = variable == nullptr ? "" : variable;
  if (asked == "interpreted") {
    only_interprets_ = true;
  } else if (asked == "tuned" || is_schedule_forced()) {
    compiling_ = Compiling::tuned_first;
  } else if (asked == "compiled") {
    compiling_ = std::max(compiling_, Compiling::first);
  } else if (!asked.empty()) {
    throw ConfigError(fmt::format("FP64SIM_KERNELS is '{}'", asked),
                      "set it to interpreted, compiled or tuned, or leave it unset");
  }
}

// On a small block, only a register block repays a second kernel.
std::optional<KernelChoice> KernelMaker::tuned_if_worthwhile(const Piece& piece, const Layout& layout) const {
  if (layout.channel >= kCellsToTuneAtOnce || is_schedule_forced()) return tuned(piece, layout);
  if (compiling_ == Compiling::first || layout.block.extent()[layout.order[kX]] < kShortestTunedRow)
    return std::nullopt;
  const std::optional<KernelChoice> choice = tuned(piece, layout);
  return choice && (choice->block.cells() > 1 || compiling_ == Compiling::tuned_first) ? choice
                                                                                       : std::nullopt;
}

std::vector<std::unique_ptr<Kernel>> KernelMaker::make(std::span<const Pass> passes,
                                                       const Layout* layout) const {
  const auto functions = std::make_shared<PlanFunctions>(layout);
  functions->skips_general = layout != nullptr && layout->channel >= kCellsToTuneAtOnce;
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const Pass& pass : passes) {
    auto kernel = std::make_unique<CompiledPass>(pass, layout != nullptr ? layout->order : kArrayOrder,
                                                 layout != nullptr && layout->wraps_rows, functions);
    if (!only_interprets_) {
      kernel->add_general([](const Piece& piece) {
        return piece.pass.convolutions.empty() ? RegisterBlock{} : strip_for(piece, false);
      });
      if (layout != nullptr)
        kernel->add_tuned([&](const Piece& piece) { return tuned_if_worthwhile(piece, *layout); });
    }
    kernels.push_back(std::move(kernel));
  }
  if (only_interprets_) return kernels;
  functions->general.load_from_cache();
  functions->tuned.load_from_cache();
  if (compiling_ >= Compiling::first) compile_all(*functions);
  if (compiling_ != Compiling::when_it_pays) return kernels;
  if (std::ranges::any_of(
          kernels, [](const auto& each) { return static_cast<CompiledPass&>(*each).is_interpreted(); }))
    functions->general.require_compiler();
  functions->general.compile_when_it_pays();
  functions->tuned.compile_when_it_pays();
  return kernels;
}

// The general kernels too, since they serve other splits from the cache where there is no compiler.
void KernelMaker::compile_all(PlanFunctions& functions) const {
  functions.general.compile_all();
  try {
    functions.tuned.compile_all();
  } catch (const MachineError&) {
    if (compiling_ == Compiling::tuned_first) throw;
    log::notice("using the general kernels, which are slower: those for this grid could not be compiled");
  }
}

// None where the general kernel is as good: for a wall, or a piece that reads nothing.
std::optional<KernelChoice> KernelMaker::tuned(const Piece& piece, const Layout& layout) const {
  const Pass& pass = piece.pass;
  const std::vector<Footprint> uses = footprints(pass);
  if (pass.wall || pass.has_own_layout || std::ranges::none_of(uses, &Footprint::read)) return std::nullopt;
  if (!pass.convolutions.empty())
    return KernelChoice{.block = forced_block_.value_or(strip_for(piece, true)), .is_tuned = true};
  Index bytes = 0;
  for (const Footprint& use : uses) bytes += 8 * use.channels * layout.channel;
  const bool is_large = forced_streaming_.value_or(bytes > streamed_bytes_);
  return KernelChoice{forced_block_.value_or(choose_register_block(
                          pass, permuted(layout.block.extent(), layout.order), cpu_target())),
                      is_large && layout.row % Layout::kAlignment == 0, layout.wraps_rows, true};
}

}  // namespace fp64sim
