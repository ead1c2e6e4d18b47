// The order in which a stencil's taps are added. It depends on the weights alone, never on a backend or a
// tile.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/ir/stencil.hpp"
#include "engine/plan/lower/graph.hpp"

namespace fp64sim {

// A stencil that is applied in one pass.
class TapSum {
 public:
  explicit TapSum(const Stencil& stencil, int line = 0);  // a factor's axis, for its places in an argument

  // `inputs` are the channels that it is applied to, at the stencil's centre.
  std::vector<Value> lower(Graph& graph, const std::vector<Access>& inputs) const;

  // A small stencil is unrolled, and can then take its values from anywhere.
  bool is_unrolled() const { return table_ == nullptr && lists_.empty(); }
  std::vector<Index3> unrolled_offsets() const;
  Value unrolled(Graph& graph, const std::function<Value(const Index3& offset)>& value_at) const;

  bool needs_own_pass() const;

 private:
  struct Tap {
    Index3 offset;
    bool subtracted;
  };
  struct Group {  // weight * (the sum of the taps)
    double weight;
    std::vector<Tap> taps;
  };

  struct Listed {
    std::shared_ptr<const Table> table;
    std::vector<TapList::Tap> taps;
  };

  void add(TapList list, const Stencil& stencil, double start = 0);
  std::vector<Value> from_tables(Graph& graph, std::span<const Access> inputs) const;
  std::vector<Group> groups_;
  std::shared_ptr<const Table> table_;  // in place of the groups
  std::vector<Listed> lists_;           // or of both
  Index3 first_offset_;
  bool mixes_channels_;
};

// The value itself, to the bit, as the output of a table. A pass that stores it can then be a layer.
Value copied_by_table(Graph& graph, const Access& input);

// The sums that make up a stencil, each applied to the result of the one before:
// one for each axis if it is wide and separable, else just one. An FFT has none.
std::vector<TapSum> tap_sums(const Stencil& stencil);

}  // namespace fp64sim
