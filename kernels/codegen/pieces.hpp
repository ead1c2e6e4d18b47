// Cuts a pass into pieces that can run one after another, and puts each into a standard form. Like channels,
// fields and monitors then give equal pieces, which are compiled once; and a piece streams through few rows.
#pragma once

#include <vector>

#include "engine/plan/layout.hpp"
#include "engine/plan/pass.hpp"

namespace fp64sim {

struct Piece {
  // Its offsets and axes are in storage order, and it counts each buffer's channels from the first it uses.
  Pass pass;
  // For each axis of its convolutions' tables, the place in the storage order.
  StorageOrder table_axes = kArrayOrder;

  // What its arguments are in the whole pass.
  struct Channel {
    int buffer;
    int channel;
  };
  std::vector<Channel> buffers;
  struct Number {
    std::optional<int> uniform;
    double constant = 0;
  };
  std::vector<Number> uniforms;  // the derived ones keep their places
  std::vector<int> totals;       // in rising order
};

// All but the last have at least so many stores or accumulated values.
std::vector<Piece> pieces_of(const Pass& pass, const StorageOrder& order, std::size_t least_outputs = 1);

// Roughly, in machine instructions.
Index work_of(const Instruction& instruction);

}  // namespace fp64sim
