// Correlations on the kernels of kernels/templates/cuda/correlation.cuh.
#pragma once

#include <memory>

#include "engine/backend/correlation.hpp"
#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {

std::unique_ptr<CorrelationKernel> make_correlation(Device& device, const TiledCorrelation& correlation);

}  // namespace fp64sim::cuda
