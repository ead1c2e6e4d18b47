// Chooses the tiles and the slabs of a convolution that streams: the cheapest that fit in its memory.
//
//   file ─read ahead─▶ slabs ─▶ a tile's fields ─▶ slabs ─write behind─▶ file
//
// Tiles follow each other along the input's slowest axis, in columns. The input's slabs are layers of a
// column, each of whole chunks, and neighbouring tiles share them. So only the cells beside a column are read
// twice.
#pragma once

#include "library/conv/conv_run.hpp"
#include "library/conv/stream/stored_axes.hpp"

namespace fp64sim {

struct SlabCut {
  int axis = kZ;
  Index thickness = 1;
  Index doubles = 0;  // of the largest slab
  Index buffers = 1;
};

struct StreamPlan {
  ConvTiling tiling;
  Index items = 1;  // of the batch in each slab. With several, a tile's output is one slab
  SlabCut input;
  SlabCut output;
};

// Collective, and the same on all ranks. Throws ConfigError if nothing fits. The command counts the program
// itself towards the job's `memory`.
StreamPlan plan_stream(ConvJob& job, const StoredAxes& input, const StoredAxes& output, Caller caller);

}  // namespace fp64sim
