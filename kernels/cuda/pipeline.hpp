// Turns a pass, taken `depth` times in a row, into the work of one move of a march along z.
//
// Every value that a later move needs goes into a queue. A column's queues lie end to end in one shift
// register, whose slots all move up by one after each move: the slot `d` past a queue's head holds what
// entered it `d` moves ago. Three things enter queues: planes fetched from memory, the results of each step
// but the last, and partial results. Those arise because a step takes each plane's in-plane taps as soon as
// it can see them, so that a box stencil keeps running sums and needs one shared plane, like a star.
//
// Instructions move in time but keep their operands, so the bits stay the same.
#pragma once

#include <map>
#include <vector>

#include "engine/plan/pass.hpp"

namespace fp64sim::cuda {

// For each buffer that a step reads from the step before it, the buffer which that step stored it to.
using Feeds = std::map<int, int>;

// At the march's position z, something with a `lag` is at plane z - lag.
struct Pipeline {
  struct Transfer {
    int slot;
    int buffer;
    int channel;
    int lag;
    bool only_if_written;  // a fetch that serves just its own cell's final results
  };

  // A load's `channel` is a slot. Its offset is in the plane, and its `buffer` is the shared plane to take it
  // from if another thread has it. A store's `channel` is a slot, and its `buffer` is 1 if walls make it
  // zero.
  struct Level {
    Pass pass;
    int lag;
  };

  // A move, in order:
  std::vector<Transfer> fetches;
  std::vector<Level> levels;
  std::vector<Transfer> writes;
  std::vector<int> published;  // the slot that each shared plane gets, for the next move to read

  int slots = 0;
  int live_slots = 0;  // those that outlast a move
  Index3 reach{};      // of one step
  int warm_up = 0;     // moves before z reaches the first plane to write
};

// The pass has stores, and neither convolutions nor a wall. If `depth` is above 1, it reads nothing that it
// stores to, and stores every channel that it reads through `feeds`.
Pipeline make_pipeline(const Pass& pass, const Feeds& feeds, int depth);

}  // namespace fp64sim::cuda
