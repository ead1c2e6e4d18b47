// Runs a pass as it is written. This defines the bits that compiled kernels must give.
#pragma once

#include <span>
#include <vector>

#include "engine/parallel/total.hpp"
#include "engine/plan/layout.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// On OpenMP's threads. `totals` are those of the pass's accumulations.
void interpret(const Pass& pass, const Layout& layout, const Box& box, std::span<double* const> buffers,
               std::span<const double> uniforms, Total* totals = nullptr);

std::vector<double> evaluate(const HostCode& host, std::span<const double> scalars);
std::vector<double> evaluate(const Uniforms& uniforms, std::span<const double> scalars);

}  // namespace fp64sim
