// A kernel that is applied by FFT: the field is padded by its boundary rules, transformed, multiplied by the
// kernel's spectrum and transformed back.
//
// The transforms are complex, yet waste nothing on real values. Along one axis, the `packed` one, the second
// half of the cells serves as the imaginary part of the first, and cell j is turned by the angle pi j /
// length. A cyclic convolution of these pairs is the real one, except that what wraps round changes its sign
// (Crandall's right-angle convolution). The padding keeps that away from the result.
//
// A long axis may be cut into blocks that overlap by the kernel's span (overlap-save). They lie side by side
// in the padded array, and each is transformed alone. Such an axis has no boundary rule and no margin, its
// taps start at 0, and the grid ends where a block does.
#pragma once

#include <array>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// One axis of the padded array. Its length follows from the config alone, so the bits do too.
struct FourierAxis {
  bool is_transformed = false;
  Index length = 1;  // of a block
  Index blocks = 1;
  Index step = 0;    // if the axis is cut: from one block to the next, and the results of each
  Index origin = 0;  // the grid's cell at index 0 of the input
  Index begin = 0;   // the cells that are not known to be 0
  Index end = 0;
  Index first_tap = 0;  // the offsets that can meet those cells
  Index last_tap = 0;
  Index margin = 0;  // of the result, whose index 0 is that far before the grid

  bool operator==(const FourierAxis&) const = default;
};

struct FourierShape {
  std::array<FourierAxis, 3> axes;
  int packed = kX;

  Index3 complex_block() const;
  Index3 complex_shape() const;               // of all the blocks
  std::vector<int> transformed_axes() const;  // in the forward order, which ends with the packed one
  bool operator==(const FourierShape&) const = default;
};

// `shifts` are added to the stencil's offsets, one for each input.
FourierShape fourier_shape(const Index3& grid, const Field& field, const Stencil& stencil,
                           const std::vector<Index3>& shifts, const Index3& margin);

// The cell of the grid that a ghost is made from, or none if it is 0. Any other cell is its own source.
std::optional<Index> source_of(Index cell, Index length, const std::array<Face, 2>& faces);

}  // namespace fp64sim
