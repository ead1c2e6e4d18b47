#include "kernels/cpu/cpu_source.hpp"

#include <fmt/core.h>

#include <map>
#include <tuple>

#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kStreamsThatHardwareFollows = 8;

// In each plane of each channel, the rows that the loop comes to first; those behind them are in the cache.
std::string print_prefetches(const Pass& pass, const RegisterBlock& block, const std::string& name) {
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
  for (const Store& store : pass.stores) add({store.buffer, store.channel, {}});
  if (pass.wall || block.vectors > 1 || leading_rows.size() <= kStreamsThatHardwareFollows) return "";
  std::string rows;
  for (const auto& [plane, first] : leading_rows) {
    const auto [buffer, channel, dz] = plane;
    for (Index dy = first; dy < first + block.rows; ++dy) {
      rows += fmt::format("{}Row<{}, {}, {}, {}>", rows.empty() ? "" : ", ", buffer, channel, dz, dy);
    }
  }
  return fmt::format("template <> struct Prefetched<{}> {{ using Rows = List<{}>; }};\n", name, rows);
}

std::string print_kernel(const KernelChoice& kernel, std::size_t number) {
  const auto& [pass, block] = kernel;
  const std::string name = fmt::format("Pass{}", number);
  std::string text = print_pass(pass, name) + print_prefetches(pass, {}, name);
  std::string loop = fmt::format("run_rows<{}>", name);
  if (!pass.convolutions.empty()) {
    loop = fmt::format("run_strips<{}, {}, {}, {}>", name, block.rows, block.vectors,
                       sum_registers(cpu_target()));
  } else if (block.cells() > 1 && can_write_out(pass)) {
    const char* scope = is_dense_stencil(pass) ? "fresh_constants" : "kept_constants";
    text +=
        fmt::format("namespace {} {{\n{}}}\n", scope, print_pass(write_out(pass, block, cpu_target()), name));
    text += print_prefetches(pass, block, fmt::format("{}::{}", scope, name));
    loop = fmt::format("run_blocks<{0}, {1}::{0}, {2}, {3}, {4}>", name, scope, block.planes, block.rows,
                       block.vectors);
  }
  return text + fmt::format(
                    "extern \"C\" void {}(const Arguments& arguments, const fp64sim::CpuBox& box) {{ "
                    "{}(arguments, box); }}\n",
                    kernel_name(number), loop);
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
