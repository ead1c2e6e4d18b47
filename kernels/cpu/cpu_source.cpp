#include "kernels/cpu/cpu_source.hpp"

#include <fmt/core.h>

#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

std::string print_kernel(const KernelChoice& kernel, std::size_t number) {
  const auto& [pass, block] = kernel;
  const std::string name = fmt::format("Pass{}", number);
  std::string text = print_pass(pass, name);
  std::string loop = fmt::format("run_rows<{}>", name);
  if (!pass.convolutions.empty()) {
    loop = fmt::format("run_strips<{}, {}, {}, {}>", name, block.rows, block.vectors,
                       sum_registers(cpu_target()));
  } else if (block.cells() > 1 && can_write_out(pass)) {
    const char* scope = is_dense_stencil(pass) ? "fresh_constants" : "kept_constants";
    text +=
        fmt::format("namespace {} {{\n{}}}\n", scope, print_pass(write_out(pass, block, cpu_target()), name));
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
