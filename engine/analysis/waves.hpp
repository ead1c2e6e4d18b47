// The sines and cosines that fit an axis's walls, and the eigenvalues of a stencil that is even along each
// axis.
//
// Past its walls, a line goes on as an even or an odd function, so it repeats after `period` cells, or
// changes its sign. The second difference multiplies a wave that turns by an angle a from cell to cell by -s,
// where s = 4 sin^2(a/2). Any even stencil is a polynomial in second differences, and in that form the
// eigenvalues of long waves keep all their digits.
#pragma once

#include <array>
#include <compare>
#include <span>
#include <vector>

#include "engine/ir/stage.hpp"

namespace fp64sim {

// There are as many waves as cells, from the longest to the shortest. On a periodic axis they are the
// constant, and then a cosine and a sine of each length.
struct Waves {
  using End = TransformSolve::End;

  Index cells = 1;
  std::array<End, 2> ends{};

  bool is_periodic() const { return ends[0] == End::periodic; }
  bool is_odd(int side) const { return ends[side] == End::odd_at_wall || ends[side] == End::odd_at_ghost; }
  bool has_constant() const { return !is_odd(0) && !is_odd(1); }
  Index half_cells_to_end(int side) const;  // from the outermost cell's centre to the point of symmetry
  Index period() const;

  Index half_turns(Index wave) const;  // in a period
  bool is_sine(Index wave) const { return is_periodic() ? wave > 0 && wave % 2 == 0 : is_odd(0); }
  double second_difference(Index wave) const;  // s

  auto operator<=>(const Waves&) const = default;
};

bool has_differences(const TransformSolve& solve, int axis);
std::vector<int> transformed_axes(const TransformSolve& solve, const Index3& shape);  // in the forward order

// Each is right to a factor of 2, and leaves out a constant that the operator sends to 0.
struct Conditioning {
  double condition = 1;     // the sizes of any wave's terms, over the least eigenvalue
  double cancellation = 1;  // the most that the sizes of a wave's terms exceed its own eigenvalue, as a ratio
};

// Both are 1e300 if another wave's eigenvalue is 0, and 1 if the coefficients are all 0 or not all finite.
Conditioning conditioning(const TransformSolve& solve, const Index3& shape,
                          std::span<const double> coefficients);

}  // namespace fp64sim
