// The files of configs/, which are built into the library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fp64sim {

struct BuiltInConfig {
  std::string_view name;
  std::string_view summary;  // its first line
};
std::vector<BuiltInConfig> built_in_configs();

// Local. Writes NAME.yaml into the working directory, with NAME.npy if it reads one, and returns the first
// name. Throws ConfigError if either is taken.
std::string write_built_in_config(std::string_view name);

}  // namespace fp64sim
