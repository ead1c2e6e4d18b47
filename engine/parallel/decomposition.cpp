#include "engine/parallel/decomposition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "engine/core/error.hpp"

namespace fp64sim {

Decomposition::Decomposition(const Index3& shape, const Index3& split, int ranks)
    : shape_(shape), split_(split) {
  const std::string given = fmt::format("the decomposition {},{},{}", split[kZ], split[kY], split[kX]);
  for (int axis = 0; axis < 3; ++axis) {
    if (split[axis] < 1 || split[axis] > shape[axis]) {
      throw ConfigError(fmt::format("{} would leave a block empty: the grid has {} cells along {}", given,
                                    shape[axis], kAxisNames[axis]),
                        "the order is Z,Y,X");
    }
  }
  if (product(split) != ranks) {
    throw ConfigError(fmt::format("{} needs {} ranks, but this run has {}", given, product(split), ranks),
                      "change it or `ranks`, or leave the decomposition out");
  }
}

Decomposition Decomposition::least_halo(const Index3& shape, const Index3& halo, int ranks) {
  // Ties go to the smallest largest block, then to the longest rows.
  const auto cost = [&](const Index3& split) {
    double exchanged = 0;
    Index3 block{};
    for (int axis = 0; axis < 3; ++axis) {
      const Index face = shape[(axis + 1) % 3] * shape[(axis + 2) % 3];
      exchanged += static_cast<double>((split[axis] - 1) * halo[axis]) * static_cast<double>(face);
      block[axis] = ceil_div(shape[axis], split[axis]);
    }
    return std::tuple(exchanged, product(block), split[kX], split[kY]);
  };
  std::optional<Index3> best;
  for (Index z = 1; z <= std::min<Index>(ranks, shape[kZ]); ++z) {
    for (Index y = 1; y <= std::min(ranks / z, shape[kY]); ++y) {
      const Index3 split{z, y, ranks / (z * y)};
      if (product(split) == ranks && split[kX] <= shape[kX] && (!best || cost(split) < cost(*best)))
        best = split;
    }
  }
  if (!best) {
    throw ConfigError(
        fmt::format("a grid of {} x {} x {} cells cannot be cut into {} blocks without an empty one",
                    shape[kZ], shape[kY], shape[kX], ranks),
        "use fewer ranks");
  }
  return {shape, *best, ranks};
}

Index Decomposition::first_cell(int axis, Index place) const {
  return place * (shape_[axis] / split_[axis]) + std::min(place, shape_[axis] % split_[axis]);
}

Index Decomposition::place_of(int axis, Index cell) const {
  const Index small = shape_[axis] / split_[axis];
  const Index large_blocks = shape_[axis] % split_[axis];
  return cell < large_blocks * (small + 1) ? cell / (small + 1) : (cell - large_blocks) / small;
}

int Decomposition::rank_at(const Index3& place) const {
  return static_cast<int>((place[kZ] * split_[kY] + place[kY]) * split_[kX] + place[kX]);
}

int Decomposition::owner(const Index3& cell) const {
  return rank_at({place_of(kZ, cell[kZ]), place_of(kY, cell[kY]), place_of(kX, cell[kX])});
}

Box Decomposition::block(int rank) const {
  const Index3 place{rank / (split_[kY] * split_[kX]), rank / split_[kX] % split_[kY], rank % split_[kX]};
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    box = box.with_range(axis, first_cell(axis, place[axis]), first_cell(axis, place[axis] + 1));
  }
  return box;
}

}  // namespace fp64sim
