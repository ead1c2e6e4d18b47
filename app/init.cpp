// `fp64sim init`.
#include <fmt/core.h>

#include "app/commands.hpp"
#include "library/built_in_configs.hpp"
#include "library/program.hpp"

namespace fp64sim {

ExitCode init_command(const InitOptions& options) {
  ranks::on_root([&] {
    if (options.name) {
      fmt::print("wrote {0}; `fp64sim run {0}` runs it\n", write_built_in_config(*options.name));
      return;
    }
    for (const auto& [name, summary] : built_in_configs()) fmt::print("{:<19}{}\n", name, summary);
    fmt::print("\n`fp64sim init NAME` writes NAME.yaml into this folder.\n");
  });
  return ExitCode::success;
}

}  // namespace fp64sim
