#pragma once

#include <complex>
#include <vector>

namespace fp64sim::stability {

using Complex = std::complex<double>;

// The largest size of any eigenvalue of a small square matrix, which is given row by row. It is infinite if
// an entry is not finite, and NaN if the iteration fails.
double spectral_radius(std::vector<Complex> entries, int size);

}  // namespace fp64sim::stability
