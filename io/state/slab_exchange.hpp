// Ranks hold blocks, but a file wants long runs of bytes. So the array is cut into slabs, each contiguous in
// the file, and in every round each rank reads or writes one. A rank's slabs are neighbours, so with a split
// along z most cells stay where they are.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

// Calls that move data are collective. If a callback throws they finish their messages first, so they can run
// inside world::agree. Values are [z][y][x][channel].
class SlabExchange {
 public:
  using Read = std::function<void(const Box&, std::span<double>)>;
  using Write = std::function<void(const Box&, std::span<const double>)>;

  SlabExchange(const Index3& shape, int channels, const Box& own_block, Index max_values);

  Index rounds() const;
  Index3 largest_extent() const { return slabs_.front().extent(); }
  Box slab(Index round) const;  // this rank's; may be empty
  std::span<double> values(Index round);

  void gather(Index round, const Read& read);                          // from the blocks to `values`
  void scatter(Index round, const Write& write);                       // and back
  void gather(Index round, std::span<double> into, const Read& read);  // in place of `values`

  // Hands each rank's `bytes` to `take` on the root, one at a time, with the slab that they stand for.
  void collect(Index round, const std::string& bytes,
               const std::function<void(const Box&, const std::string&)>& take) const;

 private:
  Box slab_of(int rank, Index round) const;
  void exchange(Index round, double* values, bool gathering, const Read& visit);

  int channels_;
  std::vector<Box> slabs_;
  std::vector<Box> blocks_;  // by rank
  std::vector<double> values_;
  std::vector<double> parts_;  // of this rank's slab, block after block
  std::vector<double> message_;
};

}  // namespace fp64sim
