#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/cpu/cpu_transfer.hpp"

namespace fp64sim {
namespace {

struct Values {
  Values(const Index3& shape, const StorageOrder& order)
      : layout(shape, {{}, shape}, {1, 1, 1}, {}, order), memory(layout.doubles(1), NAN) {}
  double& at(const Index3& cell) { return memory[layout.origin + layout.offset(cell)]; }

  Layout layout;
  std::vector<double> memory;
};

struct TwoGrids {
  TwoGrids(const Index3& shape, const Index3& joined, const StorageOrder& order)
      : coarsening(joined),
        fine(shape, order),
        coarse({ceil_div(shape[0], joined[0]), ceil_div(shape[1], joined[1]), ceil_div(shape[2], joined[2])},
               order) {}

  // In parts of 3 x 3 x 3 cells, which cut through coarse ones.
  void run(GridTransfer::Kind kind) {
    const GridTransfer transfer{kind, coarsening, &coarse.at({}), coarse.layout.strides(), &fine.at({})};
    const Box stored = fine.layout.as_stored().block;
    for (const Box& corner : slabs(stored, 1)) {
      const auto [z, y, x] = corner.lo;
      if (z % 3 + y % 3 + x % 3 == 0)
        run_transfer(transfer, fine.layout, intersect(stored, {corner.lo, corner.lo + Index3{3, 3, 3}}));
    }
  }

  Index3 coarsening;
  Values fine, coarse;
};

std::vector<TwoGrids> all_kinds() {
  std::vector<TwoGrids> grids;
  for (const Index3& shape : {Index3{4, 6, 10}, Index3{5, 7, 9}, Index3{1, 3, 8}}) {
    for (const Index3& joined : {Index3{2, 2, 2}, Index3{1, 2, 2}, Index3{2, 2, 1}, Index3{1, 2, 1}}) {
      for (const StorageOrder& order : {kArrayOrder, StorageOrder{kX, kZ, kY}})
        grids.emplace_back(shape, joined, order);
    }
  }
  return grids;
}

TEST(GridTransfer, SumsWithXRunningFastestAndZerosPastTheEnd) {
  for (TwoGrids& grids : all_kinds()) {
    for (const double scale : {1.0, -0.0}) {
      double count = 0;
      for (const Box& cell : slabs(grids.fine.layout.block, 1))
        grids.fine.at(cell.lo) = scale * std::exp(9 * std::sin(++count));
      grids.run(GridTransfer::Kind::restriction);
      for (const Box& cell : slabs(grids.coarse.layout.block, 1)) {
        double sum = -0.0;
        for (Index part = 0; part < product(grids.coarsening); ++part) {
          Index3 place = cell_at(part, grids.coarsening);
          for (int axis = 0; axis < 3; ++axis) place[axis] += cell.lo[axis] * grids.coarsening[axis];
          sum += grids.fine.layout.block.contains(place) ? grids.fine.at(place) : 0;
        }
        ASSERT_EQ(std::bit_cast<std::uint64_t>(grids.coarse.at(cell.lo)), std::bit_cast<std::uint64_t>(sum));
      }
    }
  }
}

TEST(GridTransfer, GivesEachFineCellItsCoarseOneAndLeavesTheGhosts) {
  for (TwoGrids& grids : all_kinds()) {
    double count = 0;
    for (const Box& cell : slabs(grids.coarse.layout.block, 1)) grids.coarse.at(cell.lo) = ++count;
    grids.run(GridTransfer::Kind::prolongation);
    const Box& block = grids.fine.layout.block;
    for (const Box& cell : slabs(block.grown({1, 1, 1}), 1)) {
      Index3 above = cell.lo;
      for (int axis = 0; axis < 3; ++axis) above[axis] /= grids.coarsening[axis];
      ASSERT_THAT(grids.fine.at(cell.lo),
                  testing::NanSensitiveDoubleEq(block.contains(cell.lo) ? grids.coarse.at(above) : NAN));
    }
  }
}

}  // namespace
}  // namespace fp64sim
