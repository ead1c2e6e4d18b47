#include "kernels/cpu/cpu_source.hpp"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kStreamsThatHardwareFollows = 8;
constexpr Index kRowsThatCombine = 4;

// In each plane of each channel, the rows that the loop comes to first; those behind them are in the cache.
std::string print_prefetches(const Pass& pass, const RegisterBlock& block, bool is_streamed,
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
  if (pass.wall || block.vectors > 1 || hardware_follows) return "";
  std::string rows;
  for (const auto& [plane, first] : leading_rows) {
    const auto [buffer, channel, dz] = plane;
    for (Index dy = first; dy < first + block.rows; ++dy) {
      rows += fmt::format("{}Row<{}, {}, {}, {}>", rows.empty() ? "" : ", ", buffer, channel, dz, dy);
    }
  }
  return rows;
}

// Where a vector is half a cache line, each stored row holds one of the core's few write-combining buffers.
std::vector<bool> find_skips_cache(const Pass& pass, const RegisterBlock& block, bool is_streamed) {
  const bool fills_lines = cpu_target().lanes * block.vectors % Layout::kAlignment == 0 ||
                           std::ssize(pass.stores) * block.planes * block.rows <= kRowsThatCombine;
  std::vector<bool> skips;
  for (const Footprint& use : footprints(pass)) skips.push_back(is_streamed && fills_lines && !use.read);
  return skips;
}

// Returns the pass's type.
std::string add_traffic(std::string& text, const Pass& pass, const RegisterBlock& block,
                        const std::string& name, bool is_streamed) {
  std::string type = is_streamed ? fmt::format("Streamed<{}>", name) : name;
  const std::vector<bool> skips_cache = find_skips_cache(pass, block, is_streamed);
  text += fmt::format(
      "template <> struct Traffic<{}> {{\n"
      "  using Prefetched = List<{}>;\n"
      "  static constexpr bool is_streamed = {}, skips_cache[{}]{{{}}};\n"
      "}};\n",
      type, print_prefetches(pass, block, is_streamed, skips_cache), is_streamed, pass.buffers + 1,
      fmt::join(skips_cache, ", "));
  return type;
}

std::string print_kernel(const KernelChoice& kernel, std::size_t number) {
  const Pass& pass = kernel.pass;
  const RegisterBlock& block = kernel.block;
  const std::string name = fmt::format("Pass{}", number);
  const char* scope = is_dense_stencil(pass) ? "fresh_constants" : "kept_constants";
  const bool has_blocks = block.cells() > 1 && can_write_out(pass);
  std::string text = print_pass(pass, name);
  if (has_blocks) {
    text +=
        fmt::format("namespace {} {{\n{}}}\n", scope, print_pass(write_out(pass, block, cpu_target()), name));
  }
  const auto add_loop = [&](bool is_streamed) {
    const std::string rows = add_traffic(text, pass, {}, name, is_streamed);
    if (!pass.convolutions.empty()) {
      return fmt::format("run_strips<{}, {}, {}, {}>", rows, block.rows, block.vectors,
                         sum_registers(cpu_target()));
    }
    if (!has_blocks) return fmt::format("run_rows<{}>", rows);
    return fmt::format("run_blocks<{}, {}, {}, {}, {}>", rows,
                       add_traffic(text, pass, block, fmt::format("{}::{}", scope, name), is_streamed),
                       block.planes, block.rows, block.vectors);
  };
  std::string call = add_loop(false) + "(arguments, box)";
  if (kernel.may_stream)
    call = fmt::format("arguments.reuse == fp64sim::Reuse::none ? {}(arguments, box) : {}", add_loop(true),
                       call);
  return text +
         fmt::format(
             "extern \"C\" void {}(const Arguments& arguments, const fp64sim::CpuBox& box) {{ {}; }}\n",
             kernel_name(number), call);
}

}  // namespace

std::string kernel_name(std::size_t number) { return fmt::format("pass{}", number); }

std::string cpu_source(std::span<const KernelChoice> kernels, const Layout* layout) {
  std::string source(template_text("cpu_arguments.hpp"));
  source += "struct Arguments : fp64sim::CpuArguments {";
  if (layout != nullptr) {
    source += fmt::format("static constexpr long long row = {}, plane = {}, channel = {};", layout->row,
                          layout->plane, layout->channel);
  }
  source += "};\n";
  for (const char* file :
       {"cpu_vector.hpp", "cell_math.hpp", "cpu_reduce.hpp", "cpu_convolve.hpp", "cpu_loops.hpp"}) {
    source += template_text(file);
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) source += print_kernel(kernels[i], i);
  return source;
}

}  // namespace fp64sim
