// Turns a fusion into the work of one move of a march: along z, or along y in a 2D grid.
//
// Every value that a later move needs goes into a queue. A column's queues lie end to end in one shift
// register, whose slots all move up by one after each move: the slot `d` past a queue's head holds what
// entered it `d` moves ago. Three things enter queues: planes fetched from memory, the results of each node,
// and partial results. Those arise because a pass takes each plane's in-plane taps as soon as it can see
// them, so that a box stencil keeps running sums and needs one shared plane, like a star.
//
// An intermediate is a node's result like any other, but has no ghosts: threads beyond a wall compute it,
// from the fields' ghosts.
//
// Instructions move in time but keep their operands, so the bits stay the same.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "engine/schedule/fusion.hpp"

namespace fp64sim::cuda {

// The grid's axes that a kernel takes as its planes, rows and columns. Triples here are in that order.
using Axes = std::array<int, 3>;
inline constexpr int kPlanes = 0, kRows = 1, kColumns = 2;

template <class Triple>
Triple in_order_of(const Axes& axes, const Triple& triple) {
  return {triple[axes[0]], triple[axes[1]], triple[axes[2]]};
}

// At the march's position z, something with a `lag` is at plane z - lag.
struct Pipeline {
  // A slot of this cell, or of a neighbour in the plane. One in another thread comes through a shared plane.
  struct Read {
    static constexpr int kOnlyShared = -1;  // as the slot: no register keeps it, not even this thread's own
    int slot = 0;
    int rows = 0;
    int columns = 0;
    int shared_plane = 0;
  };
  struct Uniform {
    int place;                   // in the fusion's UniformList
    std::optional<int> derived;  // its place among the values that may be on the device instead
  };
  // An instruction here is a constant, an index along one of the kernel's axes, or arithmetic on earlier
  // operations.
  using Operation = std::variant<Read, Uniform, Instruction>;

  // How to make a ghost from one cell of the grid, which a Read stands for. The last operation is the ghost.
  struct Rule {
    std::optional<Wall::Fold> fold;  // none if it needs no cell
    std::vector<Operation> code;

    int distance(int ghost) const;  // from the m-th ghost to its cell
  };
  // Along one axis: how many ghosts to fill below and above the grid, and by which of the `rules`.
  struct Ghosts {
    std::array<int, 2> counts{};
    std::array<int, 2> rules{};
    int count() const { return counts[0] + counts[1]; }
    bool any() const { return count() > 0; }
  };

  // What happens to a plane as it enters a queue.
  struct Entry {
    int slot = 0;
    int lag = 0;
    int array = 0;
    int channel = 0;
    bool is_written = false;  // to memory
    Ghosts ghosts{};          // along the march
    // Places among the launch's injects, and then its samples:
    int first_point = 0;
    int injects = 0;
    int samples = 0;
  };

  struct Fetch {
    Entry entry;
    bool only_if_written = false;  // it serves no cell but its own
  };

  struct Level {
    struct Push {
      int slot;
      Value value;
    };
    int lag = 0;
    std::vector<Operation> code;
    std::vector<Push> pushes;
    std::vector<Accumulation> accumulations;
    std::vector<Entry> entries;
  };

  // A slot that threads show each other, for the next move to read.
  struct SharedPlane {
    int slot;
    int lag;
    Ghosts rows;
    Ghosts columns;
    bool pads_queue = false;   // threads beyond a wall take their ghosts back, for an intermediate to read
    std::optional<int> level;  // after which it is shown, to free its registers; otherwise after the last
  };

  // Shared planes whose ghosts, and the cells that those are made from, lie in the same places.
  struct GhostList {
    std::vector<int> planes;
  };

  // A move, in order:
  std::vector<Fetch> fetches;
  std::vector<Level> levels;
  std::vector<SharedPlane> shared_planes;
  std::vector<GhostList> ghost_lists;

  Axes axes{};
  std::vector<Rule> rules;
  int slots = 0;
  int live_slots = 0;  // those that outlast a move
  int injects = 0;
  int samples = 0;
  int derived = 0;        // uniforms that may be on the device
  int first_derived = 0;  // their place in the UniformList
  Index3 reach{};         // of any one Read
  Index3 before{};        // how far below the cells to write the inputs are needed
  Index3 after{};         // and how far above
  int warm_up = 0;        // moves before z reaches the first plane to write

  int length_of(const GhostList& list, int tile_height, int tile_width) const;
};

// A fetched plane can be used `arrival` moves after it enters its queue. No pass has a convolution.
Pipeline make_pipeline(const Fusion& fusion, const Axes& axes, int arrival);

}  // namespace fp64sim::cuda
