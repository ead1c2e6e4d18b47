// Divides the grid into the boxes in which a pass's conditions on the position are known, and chooses a few
// simplified passes to serve them. The costs are estimates, in operations on single cells.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/layout.hpp"
#include "engine/plan/pass.hpp"

namespace fp64sim {

struct PassOnBox {
  Pass pass;
  Box box;
};

class BoxCosts {
 public:
  explicit BoxCosts(const Index3& shape);

  double per_cell(const Pass& pass) const;
  double cells(const Box& box) const;  // with what its short rows waste
  double of(const PassOnBox& part) const { return per_cell(part.pass) * cells(part.box); }

  Box grid;
  StorageOrder order;
};

class Division {
 public:
  // `fixed` are the last of the pass's uniforms.
  Division(Pass pass, std::span<const double> fixed, const BoxCosts& costs);

  // Each further kernel must save `price`. So faces get their own, and edges and corners share a general one.
  // With a price of 0, each box gets its simplest pass.
  // No box is given where all values are kept (`without_kept_values`).
  std::vector<PassOnBox> parts(std::span<const int> old, double price) const;

 private:
  struct Leaf {
    Box box;
    std::vector<int> passes;  // that are right in it, from the most general on
  };

  void divide(const Leaf& node, std::size_t level, std::span<const double> fixed, Index& budget);

  const BoxCosts& costs_;
  std::vector<Pass> passes_;
  std::vector<Leaf> leaves_;
};

}  // namespace fp64sim
