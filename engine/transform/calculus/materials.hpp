// A material is a field that no step changes. Beyond a wall it has the value of the cell beside that wall,
// whatever its own rule, and across a periodic axis it comes round again. So it is read through a hidden twin
// with those walls. Mostly the field's own walls will do as well, or it has none, and the twin is then
// dropped. Otherwise a stage copies the field to it.
#pragma once

#include <array>
#include <vector>

#include "engine/transform/calculus/pieces.hpp"

namespace fp64sim::calculus {

using PeriodicAxes = std::array<bool, 3>;

class Materials {
 public:
  Materials(Problem& problem, Monitors& monitors);

  // By `step` or a source. The unknown of any `solve` counts too, since it is no coefficient of its equation.
  bool changes(int field) const { return field < std::ssize(changes_) && changes_[field]; }
  bool changes(const Term& term) const;  // through a field, a scalar or the clock

  Expression read(const Term& plain_read, const PeriodicAxes& periodic);

  void finish();  // once all the terms are in their places

 private:
  struct Twin {
    int original;
    PeriodicAxes periodic;
  };

  bool lend_walls(int twin, const std::vector<Index3>& reaches);
  void add_copies(int twin, int original);

  Problem& problem_;
  Monitors& monitors_;
  std::vector<bool> changes_;  // of each field but the twins, which come after them
  std::vector<Twin> twins_;
};

}  // namespace fp64sim::calculus
