#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

// The grid cut into one block per rank, x fastest. Blocks along an axis differ by at most one cell.
class Decomposition {
 public:
  // Refuses a split that is not `ranks` blocks, or that leaves one empty.
  Decomposition(const Index3& shape, const Index3& split, int ranks);

  // The split that exchanges the fewest cells for halos of this width.
  static Decomposition least_halo(const Index3& shape, const Index3& halo, int ranks);

  const Index3& shape() const { return shape_; }
  const Index3& split() const { return split_; }
  int ranks() const { return static_cast<int>(product(split_)); }
  Box block(int rank) const;  // rank 0 has a largest one
  int rank_at(const Index3& place) const;
  int owner(const Index3& cell) const;
  Index first_cell(int axis, Index place) const;  // of the blocks at this place along the axis
  Index place_of(int axis, Index cell) const;

 private:
  Index3 shape_;
  Index3 split_;
};

}  // namespace fp64sim
