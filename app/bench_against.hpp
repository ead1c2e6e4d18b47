// `fp64sim bench --against`: the gain over another build.
#pragma once

#include <string>
#include <vector>

#include "app/commands.hpp"

namespace fp64sim {

ExitCode bench_against(const std::vector<std::string>& workloads, const BenchOptions& options);

}  // namespace fp64sim
