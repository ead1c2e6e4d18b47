#include "kernels/cpu/cpu_transfer.hpp"

#include <algorithm>
#include <array>

namespace fp64sim {
namespace {

constexpr int kMostJoined = 8;

// A transfer in storage order, with cells counted from the first of each block.
struct StoredTransfer {
  StoredTransfer(const GridTransfer& given, const Layout& layout)
      : transfer(given),
        order(layout.order),
        joined(permuted(given.coarsening, order)),
        extent(permuted(layout.block.extent(), order)),
        fine_strides{layout.plane, layout.row, 1},
        coarse_strides(permuted(given.coarse_strides, order)) {}

  double* fine_row(Index z, Index y) const {
    return transfer.buffer + z * fine_strides[0] + y * fine_strides[1];
  }
  double* coarse_row(Index z, Index y) const {
    return transfer.coarse + z * coarse_strides[0] + y * coarse_strides[1];
  }

  const GridTransfer& transfer;
  StorageOrder order;
  Index3 joined, extent, fine_strides, coarse_strides;
};

// The fine cells of a coarse one, in the order of their sum.
struct JoinedCells {
  JoinedCells(const StoredTransfer& stored, const Index3& present) {
    const Index3 counts = permuted(present, inverse(stored.order));
    const Index3 strides = permuted(stored.fine_strides, inverse(stored.order));
    for (Index z = 0; z < counts[kZ]; ++z) {
      for (Index y = 0; y < counts[kY]; ++y) {
        for (Index x = 0; x < counts[kX]; ++x)
          offsets[count++] = z * strides[kZ] + y * strides[kY] + x * strides[kX];
      }
    }
    start = present == stored.joined ? -0.0 : 0.0;
  }

  std::array<Index, kMostJoined> offsets{};
  int count = 0;
  double start;  // -0 adds nothing. Wherever a missing cell's 0 comes, it only turns a sum of -0 into 0
};

template <int count>
void sum_along_row(const JoinedCells cells, const double* fine, Index step, double* coarse, Index length) {
  for (Index x = 0; x < length; ++x, fine += step) {
    double sum = cells.start;
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) sum += fine[cells.offsets[i]];
    coarse[x] = sum;
  }
}

// All the coarse cells of `box` have these fine cells.
void sum_cells(const StoredTransfer& stored, const JoinedCells& cells, const Box& box) {
  const auto sum = cells.count == 8   ? sum_along_row<8>
                   : cells.count == 4 ? sum_along_row<4>
                   : cells.count == 2 ? sum_along_row<2>
                                      : sum_along_row<1>;
  const auto [planes, rows, columns] = stored.joined;
  for (Index z = box.lo[0]; z < box.hi[0]; ++z) {
    for (Index y = box.lo[1]; y < box.hi[1]; ++y) {
      sum(cells, stored.fine_row(z * planes, y * rows) + box.lo[2] * columns, columns,
          stored.coarse_row(z, y) + box.lo[2], box.extent()[2]);
    }
  }
}

void restrict_part(const StoredTransfer& stored, const Box& part) {
  // Along each axis come the whole cells, and then perhaps a last one with a single fine cell.
  for (unsigned short_axes = 0; short_axes < 8; ++short_axes) {
    Box box;
    Index3 present = stored.joined;
    for (int axis = 0; axis < 3; ++axis) {
      const Index joined = stored.joined[axis], end = part.hi[axis];
      box.lo[axis] = part.lo[axis] / joined;
      box.hi[axis] = end / joined;
      if ((short_axes >> axis & 1) == 0) continue;
      box.lo[axis] = box.hi[axis];
      if (end == stored.extent[axis]) box.hi[axis] = ceil_div(end, joined);
      present[axis] = 1;
    }
    if (!box.empty()) sum_cells(stored, JoinedCells(stored, present), box);
  }
}

void spread_along_row(const double* coarse, double* fine, Index first, Index end) {
  if (first % 2 == 1) fine[first] = coarse[first / 2];
  for (Index x = (first + 1) / 2; x < end / 2; ++x) fine[2 * x] = fine[2 * x + 1] = coarse[x];
  if (end % 2 == 1) fine[end - 1] = coarse[end / 2];
}

void prolong_part(const StoredTransfer& stored, const Box& part) {
  const Index first = part.lo[2], end = part.hi[2];
  for (Index z = part.lo[0]; z < part.hi[0]; ++z) {
    for (Index y = part.lo[1]; y < part.hi[1]; ++y) {
      const double* coarse = stored.coarse_row(z / stored.joined[0], y / stored.joined[1]);
      double* fine = stored.fine_row(z, y);
      if (y > part.lo[1] && y % stored.joined[1] != 0) {
        const double* twin = stored.fine_row(z, y - 1);
        std::copy(twin + first, twin + end, fine + first);
      } else if (stored.joined[2] == 1) {
        std::copy(coarse + first, coarse + end, fine + first);
      } else {
        spread_along_row(coarse, fine, first, end);
      }
    }
  }
}

}  // namespace

Footprint footprint_of(const GridTransfer& transfer, const StorageOrder& order) {
  if (transfer.kind == GridTransfer::Kind::prolongation) return {.written = true, .channels = 1};
  return {.read = true, .reach = permuted(transfer.coarsening, order) - Index3{1, 1, 1}, .channels = 1};
}

void run_transfer(const GridTransfer& transfer, const Layout& layout, const Box& part) {
  const StoredTransfer stored(transfer, layout);
  const Box own = part.shifted(Index3{} - permuted(layout.block.lo, layout.order));
  transfer.kind == GridTransfer::Kind::restriction ? restrict_part(stored, own) : prolong_part(stored, own);
}

}  // namespace fp64sim
