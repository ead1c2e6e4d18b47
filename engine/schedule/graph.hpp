// A sweep is the work between two halo exchanges, as a graph. Its nodes are passes, sources and probes, and
// its edges are versions: what a buffer holds from one write to the next. It names no memory and holds no
// values, so the sweeps of a long run are equal, and what is worked out for one serves them all.
#pragma once

#include <compare>
#include <limits>
#include <vector>

#include "engine/schedule/rules.hpp"

namespace fp64sim {

struct Node {
  enum class Kind : std::uint8_t { pass, sources, probes };
  static constexpr int kUnused = -1;

  Kind kind = Kind::pass;
  const Call* call = nullptr;  // of a pass
  int field = 0;               // of sources and probes, which take all the field's points at once
  int step = 0;                // the changes to the clock and the scalars since the first node
  // A version, or kUnused, for each of the pass's buffers. Points have the one buffer. A pass on a box counts
  // as reading the fields that it writes.
  std::vector<int> reads;
  std::vector<int> writes;

  auto operator<=>(const Node&) const = default;
};

struct SweepGraph {
  struct Version {
    static constexpr int kNever = std::numeric_limits<int>::max();
    int buffer = 0;         // named after the slot that it is in when the sweep starts
    int producer = -1;      // the node; the first versions are what the buffers start with, and have none
    int released = kNever;  // once this many nodes have run, nothing can read it
    auto operator<=>(const Version&) const = default;
  };

  // A buffer from a gradient's tape or pool, which takes the place of the one in a slot. Guests are numbered
  // on from the slots, and each number ends the sweep with the buffer that had to leave.
  struct Guest {
    int slot;
    int version;  // its first
    auto operator<=>(const Guest&) const = default;
  };

  std::vector<Version> versions;
  std::vector<Node> nodes;
  std::vector<int> buffers_at_end;  // by slot, and then by guest
  std::vector<Guest> guests{};

  int slot_of(int buffer) const;  // one that is of its kind
  int first_version(int buffer) const;

  auto operator<=>(const SweepGraph&) const = default;
};

// How the node uses its buffer number `i`.
Footprint footprint_of(const Plan& plan, const Node& node, std::size_t i);

// The cells round a block, up to some width.
struct Margin {
  Index3 width{};
  bool corners = false;

  bool covers(const Margin& other) const {
    return max_each(width, other.width) == width && (corners || !other.corners);
  }
};

// With no exchange inside a sweep, each pass is computed as far into the halo as later ones read it.
struct Growths {
  Growths(const Plan& plan, const SweepRules& rules, const SweepGraph& graph);

  std::vector<Index3> computed;  // beyond the block, by node
  std::vector<Margin> read;      // by version
};

}  // namespace fp64sim
