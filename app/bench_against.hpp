// `fp64sim bench --against`: two programs take turns, so that a machine's slow spells hit both alike.
#pragma once

#include <string>
#include <vector>

#include "app/commands.hpp"

namespace fp64sim {

ExitCode bench_against(const std::vector<std::string>& workloads, const BenchOptions& options);

double median(std::vector<double> values);

}  // namespace fp64sim
