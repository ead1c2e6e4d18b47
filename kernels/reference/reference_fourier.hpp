#pragma once

#include "engine/backend/fourier_lines.hpp"

namespace fp64sim {

// One line after another, on OpenMP's threads.
void transform_line_by_line(const FourierLines& lines);
void transform_line_by_line(const RealLines& real);

}  // namespace fp64sim
