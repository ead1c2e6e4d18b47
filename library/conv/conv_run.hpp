// Runs a convolution's problem tile by tile, and says which cells of the arrays are which cells of its
// fields.
#pragma once

#include <functional>
#include <optional>

#include "engine/backend/view.hpp"
#include "library/conv/conv_in_place.hpp"
#include "library/conv/conv_job.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

// The direct method gives each rank a block of the coarse grid. The ranks exchange nothing, and each takes
// its block a tile at a time, so no tiling changes a bit. An FFT has one block, and the ranks
// share each of them.
struct ConvTiling {
  Index3 tile;    // multiples of the problem's `tile_unit`
  int walk = kX;  // the axis along which one tile follows another
};

// Collective. The ranks' blocks, for the direct method. Where the output has too few cells, some lie beyond
// it.
Decomposition blocks_of(const ConvJob& job);

// Each call takes one item of the batch. The constructor, `convolve` and `compute` are collective.
class ConvRun {
 public:
  // Without a tiling, it takes one that suits arrays in memory.
  explicit ConvRun(ConvJob& job, const std::optional<ConvTiling>& tiling = {});

  Backend& backend() const { return instance_.backend(); }
  Instance& instance() { return instance_; }
  void set_bias(const double* values, Index stride);

  // Each rank has the whole input, and writes its own cells of the output.
  void convolve(const ConstView& input, const View& output);

  Index tiles() const { return product(counts_); }  // the same on all ranks
  // The cells that this rank reads for a tile, which may reach into the padding, and those that it gives.
  // Either may be empty.
  Box input_cells(Index tile) const;
  Box output_cells(Index tile) const;

  // `feed` passes boxes of the input to its argument, which takes from each what the tile needs.
  using Take = std::function<void(const ConstView&)>;
  void compute(Index tile, const std::function<void(const Take&)>& feed);
  void fetch(const View& output);  // some of the last tile's `output_cells`

 private:
  Index3 origin_of(Index tile) const;  // the coarse cell that the grid's first cell stands for
  Box own_cells(Index tile) const;     // of the grid: those that give a result
  Box fed_cells(Index tile) const;     // of the grid and its halo: those that take the input

  const ConvLayer& layer_;
  const ConvProblem& lowered_;
  Decomposition blocks_;
  ConvTiling tiling_;
  Index3 counts_{};  // of the tiles along each axis
  Recording nothing_;
  Instance instance_;
  Executor& executor_;
  std::unique_ptr<InPlaceFilter> in_place_;
  Buffer zero_;        // on the device, if there are several tiles
  Buffer gap_values_;  // pinned; for each output, an empty sum plus the bias
  Index3 origin_{};    // of the last tile
};

}  // namespace fp64sim
