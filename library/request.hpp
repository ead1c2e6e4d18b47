#pragma once

#include "fp64sim/run.hpp"

namespace fp64sim {

// A config, and all that its caller says about how to run it.
struct RunRequest {
  Yaml yaml;
  Changes changes{};
  Options options{};
  FolderOptions folder{};
};

}  // namespace fp64sim
