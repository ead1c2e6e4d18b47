// Moves an array from one split over the ranks to another. Each axis has its own map from the new indices to
// the old ones, so the move can also pad, fold and crop.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "engine/backend/box_copy.hpp"
#include "engine/exec/exchange/exchanger.hpp"

namespace fp64sim {

class Redistribution {
 public:
  // A cell along one axis: which block has it, and how many doubles after that block's first cell.
  struct BlockOffset {
    Index block;
    Index offset;
  };

  // Ranks count through the blocks with x fastest; those beyond the last block have none.
  Redistribution(const Index3& from_split, const Index3& to_split);

  // Every rank makes the same calls, one for each of the new indices. A cell with no source becomes 0.
  void map(int axis, const std::optional<BlockOffset>& from, const BlockOffset& to);

  // Collective. `channels` is in the order of its own `from` and `to`, which count from the two pointers.
  void run(const double* from, double* to, std::span<const StridedRange> channels,
           Exchanger& exchanger) const;

 private:
  using Lists =
      std::array<std::map<Index, std::vector<StridedRange>>, 3>;  // by axis, and the peer's block along it
  using Pieces = std::map<int, std::vector<StridedBox>>;          // by peer

  static Pieces pieces(const Lists& lists, const Index3& split, std::span<const StridedRange> channels);
  void fill_zeros(double* to, std::span<const StridedRange> channels, Exchanger& exchanger) const;

  Index3 from_split_;
  Index3 to_split_;
  Index3 own_from_;
  Index3 own_to_;
  Lists sends_;
  Lists receives_;
  std::array<std::vector<StridedRange>, 3> zeros_;
  std::array<std::vector<StridedRange>, 3> sourced_;  // the other cells of this rank's new block
};

}  // namespace fp64sim
