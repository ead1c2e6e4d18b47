// A copy of many boxes that share their rows, as the phases and the padding of an array do.
#pragma once

#include <array>
#include <vector>

#include "engine/backend/view.hpp"

namespace fp64sim {

// Moves every combination of the ranges along z, y and x.
struct RangeCopy {
  const double* from;
  double* to;
  StridedRange channels;
  std::array<StridedRanges, 3> cells;

  std::vector<BoxCopy> boxes() const;
};

// Between a view and the buffer of a field, for the mapped cells that both hold. A buffer holds its halo too.
RangeCopy copy_in(const ConstView& view, const CellMap& map, const Layout& layout, double* buffer,
                  int channels);
RangeCopy copy_out(const View& view, const CellMap& map, const Layout& layout, const double* buffer,
                   int channels);

// Box by box, a row would be fetched once for each phase. This finishes it while it is in the cache.
void copy_on_host(const RangeCopy& copy);

}  // namespace fp64sim
