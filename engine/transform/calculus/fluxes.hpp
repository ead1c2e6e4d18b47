// What a flux is on the face between a cell and its upper neighbour.
//
//   grad(u)                       across the face, the difference of the two cells; along it, their mean
//   a term without grad           the mean of the two cells
//   a product with grad           its material * its other factors without grad * those with grad
//     the material                the factors that no step changes: their product's harmonic mean
//     the others without grad     their product's mean, so that a front can enter cells where it is 0
//   anything else with grad       that function of its operands' values on the face
#pragma once

#include <functional>

#include "engine/transform/calculus/materials.hpp"

namespace fp64sim::calculus {

struct Setting {
  const Problem& problem;
  Materials& materials;
  std::function<TermPtr(const TermPtr&)> in_cell;  // writes out a part as it would be outside `div`
  bool is_read_beyond_walls;                       // the divergence, as in grad(div(...))
};

// Of one channel of the flux: what leaves through the two faces along its axis, over the cell's length.
Expression net_outflow(const Setting& setting, const TermPtr& flux, int which, int axis);

Expression across_cell(const Expression& value, int axis);  // the upper neighbour less the lower one

}  // namespace fp64sim::calculus
