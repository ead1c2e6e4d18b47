// The kernels of kernels/templates/cuda/formula.cuh, which round totals and compute what follows from them.
#pragma once

#include "engine/backend/accelerator.hpp"
#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {

std::vector<std::unique_ptr<Kernel>> compile_formulas(Device& device,
                                                      std::span<const DeviceFormula> formulas);

void derive(Device& device, const Derivation& derivation);

}  // namespace fp64sim::cuda
