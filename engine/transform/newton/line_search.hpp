// Finds how far to go along a step d of Newton's method. A trial costs one evaluation of F, which is little
// beside a linear solve, so a step that does not halve the residual is tried at many lengths s, on three
// paths:
//
//   straight        u + s d
//   keeping signs   u / (1 - s d / u) where d points to 0, for log(u), k(u) = u and the like
//   clipped         u + clamp(d, -s max|d|, s max|d|), so that a few wild cells do not hold back the rest
//
// The least residual wins. If none falls by a tenth, the longest straight step is taken over which d . F
// falls. Where F is the gradient of an energy, that is the energy's slope. It also passes the kinks of min
// and max.
#pragma once

#include "engine/transform/newton/nonlinear_system.hpp"

namespace fp64sim::newton {

// Scalars, at the base. The vectors have one for each component.
struct SearchStart {
  std::vector<algebra::Expression> size;    // the sum of |F|
  std::vector<algebra::Expression> noise;   // as much of that as may be rounding
  std::vector<algebra::Expression> unit;    // that it is measured in
  std::vector<algebra::Expression> reach;   // max|d|
  std::vector<algebra::Expression> floats;  // no step has changed its mean, so no path may
  algebra::Expression is_last;              // d is within the tolerance
  algebra::Expression is_short;             // so short that F is as good as linear over it
  algebra::Expression may_lengthen;    // d comes from another point's Jacobian, and its length says little
  algebra::Expression has_left_start;  // by other means than steps
  algebra::Expression leaps;           // that are left: whole steps that are taken though nothing falls
};

// All but the stages are scalars, as they are at the end.
struct Searched {
  Stages stages;               // leave the unknowns at the chosen point
  algebra::Expression length;  // 0 if none was found
  algebra::Expression fall;    // the new residual over the old
};

Searched search_line(const NonlinearSystem& system, const SearchStart& start);

// The sum of |F|. With `balance`, a constant in F does not count, and the stages find that.
algebra::Expression size_of_imbalance(const NonlinearSystem& system, const Component& component,
                                      const algebra::Expression& imbalance, Stages& stages);

}  // namespace fp64sim::newton
