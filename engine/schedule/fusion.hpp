// Nodes of a sweep that run as one kernel. This is the one place that says which may; a backend says only
// whether it has a kernel for them, and at what cost.
//
// Such a kernel computes overlapping tiles, each from the inputs alone, and keeps what lies between the nodes
// on the chip. So it cannot write over an input whose neighbours it needs: that output goes to a free buffer
// of the same field, which then changes places with the one that the graph names.
//
// An intermediate stays on the chip, so a kernel that makes ghosts takes all of a stage's passes or none.
//
// A pass on a box fuses with nothing, and runs on the backend's plain kernel. A fused kernel writes the whole
// block, and would move all the cells that the box spares. The nodes before and after it fuse as ever.
#pragma once

#include <compare>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/schedule/graph.hpp"

namespace fp64sim {

// All that the kernel's text depends on.
struct Fusion {
  struct Array {               // a version of the graph
    std::optional<int> field;  // whose boundary rules hold for it
    int channels = 1;
    bool is_input = false;
    bool is_output = false;
    bool is_hoisted = false;  // so memory has its values beyond the walls
    auto operator<=>(const Array&) const = default;
  };

  const Plan* plan = nullptr;
  std::vector<Array> arrays;
  std::vector<Node> nodes;  // their reads and writes count through `arrays`
  // Whether the kernel applies the boundary rules, and reads round the `wrapped` axes. If not, it is a single
  // pass, and finds its inputs' ghosts in memory.
  bool fills_ghosts = true;
  std::array<bool, 3> wrapped{};

  auto operator<=>(const Fusion&) const = default;

  int steps() const;  // how often its most frequent stage recurs
  Index bytes_per_cell() const;
  Index3 reach() const;  // of any one node
  bool writes_intermediate(const Node& node) const;

  // An intermediate has no boundary rules. It is computed beyond the cells that its stage writes, and so
  // beyond the walls, as far as it is read: in `F - F[x-1]`, one cell below along x.
  struct Overhang {
    Index3 below{};
    Index3 above{};
  };
  std::vector<Overhang> overhangs() const;  // by node
};

// A fused kernel has one list of uniforms for all its passes and walls. The fixed ones of a call are in it
// once, and the changing ones once for each step.
class UniformList {
 public:
  explicit UniformList(const Fusion& fusion);

  struct Segment {
    const Call* call;
    std::optional<int> step;  // none for the fixed uniforms
    int node;                 // the first that needs it
    int first;
  };
  const std::vector<Segment>& runs() const { return runs_; }
  int size() const { return size_; }
  int place_of(const Call& call, int step, int uniform) const;

 private:
  void add(const Call& call, int step, int node);
  const Segment* find(const Call& call, std::optional<int> step) const;

  std::vector<Segment> runs_;
  int size_ = 0;
};

// A fusion in its place in a sweep.
struct FusedNodes {
  Fusion fusion;
  std::vector<int> versions;  // by array
  std::vector<int> buffers;   // by array: where an input is, or an output goes
};

// Why some nodes cannot be fused, in words for `fp64sim check`.
using Obstacle = std::string_view;
inline constexpr Obstacle kNoSpares = "there is no memory for the spare buffers";

// Adds as many spare slots as any fusion could write to.
void add_spares(const Plan& plan, SweepRules& rules);

// The nodes from `begin` up to `end`.
std::variant<FusedNodes, Obstacle> fuse(const Plan& plan, const SweepRules& rules, const SweepGraph& graph,
                                        int begin, int end, bool fills_ghosts);

}  // namespace fp64sim
