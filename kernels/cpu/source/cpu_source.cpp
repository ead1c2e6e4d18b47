#include "kernels/cpu/source/cpu_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/cpu/source/print_block.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kStreamsThatHardwareFollows = 12;
constexpr Index kRowsThatCombine = 4;
constexpr std::size_t kMostInstructionsToCompileTwice = 600;

// Where a vector is half a cache line, each stored row holds one of the core's few write-combining buffers.
bool can_skip_cache(const Pass& pass, const RegisterBlock& block) {
  return cpu_target().lanes * block.vectors % Layout::kAlignment == 0 ||
         std::ssize(pass.stores) * block.planes * block.rows <= kRowsThatCombine;
}

// A pass that stores more rows than that takes a whole line of each at a time.
RegisterBlock line_block() { return {1, 1, static_cast<int>(Layout::kAlignment) / cpu_target().lanes}; }

std::vector<bool> find_skips_cache(const Pass& pass, const RegisterBlock& block, bool is_streamed) {
  std::vector<bool> skips;
  for (const Footprint& use : footprints(pass))
    skips.push_back(is_streamed && can_skip_cache(pass, block) && !use.read);
  return skips;
}

// In each plane of each channel, the rows that the loop comes to first; those behind them are in the cache.
std::vector<std::string> find_leading_rows(const Pass& pass, const RegisterBlock& block, bool is_streamed,
                                           const std::vector<bool>& skips_cache) {
  std::map<std::tuple<int, int, Index>, Index> leading_rows;  // by buffer, channel and plane
  const auto add = [&](const Access& access) {
    for (int plane = 0; plane < block.planes; ++plane) {
      Index& row =
          leading_rows
              .try_emplace({access.buffer, access.channel, access.offset[kZ] + plane}, access.offset[kY])
              .first->second;
      row = std::max(row, access.offset[kY]);
    }
  };
  for (const Instruction& each : pass.code) {
    if (each.kind == Instruction::Kind::load) add(each.access);
  }
  for (const Store& store : pass.stores) {
    if (!skips_cache[store.buffer]) add({store.buffer, store.channel, {}});
  }
  const bool hardware_follows = !is_streamed && leading_rows.size() <= kStreamsThatHardwareFollows;
  if (pass.wall || hardware_follows) return {};
  std::vector<std::string> rows;
  for (const auto& [plane, first] : leading_rows) {
    const auto [buffer, channel, dz] = plane;
    for (Index dy = first; dy < first + block.rows; ++dy)
      rows.push_back(fmt::format("Row<{}, {}, {}, {}>", buffer, channel, dz, dy));
  }
  return rows;
}

// The `Loop` of cpu_cells.hpp, for the printed pass `body`.
std::string print_loop(const Pass& pass, std::string_view name, std::string_view body,
                       const RegisterBlock& block, const KernelChoice& choice, bool is_streamed) {
  const bool takes_lines = block == line_block() && pass.accumulations.empty();
  const bool takes_ends = block.vectors == 1 || takes_lines;
  const bool fetches_with_stores =
      is_streamed && takes_lines && pass.convolutions.empty() && pass.stores.size() > 1;
  const std::vector<bool> skips_cache = find_skips_cache(pass, block, is_streamed);
  std::vector<std::string> totals;
  for (const Accumulation& each : pass.accumulations)
    totals.push_back(fmt::format("TotalOf<{}, Reduce::{}>", totals.size(), reduce_name(each.kind)));
  return fmt::format(
      "struct {} : {} {{\n"
      "  static constexpr int planes = {}, rows = {}, vectors = {}, wrapped_reach = {}, columns = {};\n"
      "  static constexpr bool takes_ends = {}, fetches_with_stores = {};\n"
      "  static constexpr bool is_long = {}, looks_ahead = {}, is_streamed = {}, skips_cache[{}]{{{}}};\n"
      "  using Leading = List<{}>;\n"
      "  using Totals = List<{}>;\n"
      "}};\n",
      name, body, block.planes, block.rows, block.vectors, choice.wraps_rows ? reach_of(pass)[kX] : 0,
      kept_columns(pass), takes_ends, fetches_with_stores, pass.code.size() > kMostInstructionsToCompileTwice,
      choice.is_tuned && !is_streamed, is_streamed, pass.buffers + 1, fmt::join(skips_cache, ", "),
      fmt::join(find_leading_rows(pass, block, is_streamed, skips_cache), ", "), fmt::join(totals, ", "));
}

std::string print_strip_style(const Piece& piece, const KernelChoice& choice) {
  return fmt::format(
      "struct Style {{ static constexpr int rows = {}, vectors = {}, registers = {}, unrolled = {}, "
      "axes[3]{{{}}}; }};\n",
      choice.block.rows, choice.block.vectors, sum_registers(cpu_target()),
      choice.is_tuned ? kLongestUnrolledRow : 0, fmt::join(piece.table_axes, ", "));
}

}  // namespace

// Each column takes about 700 bytes for each sum, on the stack. They should stay in the second-level cache.
int kept_columns(const Pass& pass) {
  constexpr std::size_t kMostSums = 512, kWidest = 256;
  const std::size_t share = std::bit_floor(kMostSums / std::max<std::size_t>(pass.accumulations.size(), 1));
  return static_cast<int>(std::clamp<std::size_t>(share, Layout::kAlignment, kWidest));
}

std::string cpu_prelude(const Layout* layout) {
  std::string source(template_text("cpu_arguments.hpp"));
  source += "struct Arguments : fp64sim::CpuArguments {";
  if (layout != nullptr) {
    source += fmt::format("static constexpr long long row = {}, plane = {}, channel = {};", layout->row,
                          layout->plane, layout->channel);
  }
  source += "};\n";
  for (const char* file : {"cpu_vector.hpp", "cell_math.hpp", "cpu_reduce.hpp", "cpu_convolve.hpp",
                           "cpu_cells.hpp", "cpu_loops.hpp"}) {
    source += template_text(file);
  }
  return source;
}

std::string print_kernel(const Piece& piece, const KernelChoice& choice) {
  const Pass& pass = piece.pass;
  const bool has_blocks = choice.block.cells() > 1 && can_write_out(pass) && pass.kept_axis != kX;
  std::string text = print_block(pass, {}, "Single");
  if (has_blocks) text += print_block(pass, choice.block, "Block");
  if (!pass.convolutions.empty()) text += print_strip_style(piece, choice);

  // Returns the call.
  const auto add_loops = [&](const std::string& kind, bool is_streamed) {
    text += print_loop(pass, kind + "Single", "Single", {}, choice, is_streamed);
    if (!pass.convolutions.empty()) return fmt::format("run_strips<{}Single, Style>(arguments, box)", kind);
    if (!has_blocks) return fmt::format("run_rows<{}Single>(arguments, box)", kind);
    text += print_loop(pass, kind + "Block", "Block", choice.block, choice, is_streamed);
    return fmt::format("run_blocks<{0}Single, {0}Block>(arguments, box)", kind);
  };
  const auto add_lines = [&] {
    text += print_block(pass, line_block(), "Line");
    text += print_loop(pass, "StreamedLine", "Line", line_block(), choice, true);
    return std::string("run_rows<StreamedLine>(arguments, box)");
  };
  std::string call = add_loops("Cached", false);
  if (choice.may_stream) {
    const bool needs_lines = can_write_out(pass) && !can_skip_cache(pass, choice.block) &&
                             !std::ranges::all_of(footprints(pass), &Footprint::read);
    call = fmt::format("arguments.is_alone ? {} : {}",
                       needs_lines ? add_lines() : add_loops("Streamed", true), call);
  }
  return text +
         fmt::format(
             "FP64SIM_INLINE void run(const Arguments& arguments, const fp64sim::CpuBox& box) {{ {}; }}\n",
             call);
}

}  // namespace fp64sim
