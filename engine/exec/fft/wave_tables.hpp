// The tables with which a complex FFT gives the amplitudes of a real line's waves, for any walls and length.
//
// The amplitude of a wave with f turns in the period N is the real or the imaginary part of
//   the sum of x[j] exp(-2 pi i f (j + a) / N),
// where a is the first cell's distance from the point of symmetry. That is a DFT of length N, of the line
// padded with zeros. Four steps make it cheaper, or possible:
// - If both points of symmetry are walls, the odd cells are taken at their mirror images. All cells then lie
//   evenly two apart, and the length halves (Makhoul's order).
// - If the length is even, neighbours are packed into one complex element, and it halves again. Each
// amplitude
//   then needs the frequencies f and -f.
// - If one end is even and the other odd, f is a whole number and a half. The half is a twist of the
// elements.
// - If the length has a prime factor over 5, the DFT is a convolution with a chirp (Bluestein's method).
// The waves are scaled to be orthonormal, with half the weight for a cell that is a point of symmetry.
#pragma once

#include <vector>

#include "engine/analysis/waves.hpp"
#include "engine/backend/fourier_lines.hpp"

namespace fp64sim {

// As RealLines takes them. All have the same bits on every machine.
struct WaveTables {
  explicit WaveTables(const Waves& given);

  Index length;
  std::vector<double> roots;
  std::vector<double> twist;  // these two may be empty
  std::vector<double> chirp;
  std::vector<RealLines::Mixing> mixings;
  std::vector<RealLines::Place> weighted_cells;
  std::vector<RealLines::Place> cells;
  std::vector<RealLines::Place> waves;
};

double wave_table_bytes(const Waves& waves);

}  // namespace fp64sim
