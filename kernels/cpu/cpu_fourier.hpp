// Line transforms on the kernel of kernels/templates/cpu/cpu_fourier.hpp.
#pragma once

#include "engine/backend/fourier_lines.hpp"

namespace fp64sim {

void transform_on_cpu(const FourierLines& lines, int threads);
void transform_on_cpu(const RealLines& real, int threads);

}  // namespace fp64sim
