// How large an error `tolerance` allows each unknown, in its own units.
//
// That is a share of what the solve changes or of the unknown's range, down to its rounding. An unknown that
// comes out uniform has neither, so the others lend it theirs, through the gains between them.
#pragma once

#include <vector>

#include "engine/transform/solve/system.hpp"

namespace fp64sim {

class ErrorBound {
 public:
  // Scalars: the ends of the corrected unknown, and the largest correction of this round and of the earlier
  // ones.
  struct Extent {
    algebra::Expression low, high, change, whole_change;

    algebra::Expression range() const { return high - low; }
    algebra::Expression largest() const;
  };

  explicit ErrorBound(const System& system);

  const Extent& of(std::size_t unknown) const { return extents_[unknown]; }
  void follow_extents(Update& stage) const;  // after they have changed

  algebra::Expression rounding(std::size_t unknown, double times) const;
  algebra::Expression allowed(std::size_t unknown, double roundings) const;

 private:
  algebra::Expression moved_through(const UnknownField::Gain& gain) const;

  const System& system_;
  std::vector<Extent> extents_;
  std::vector<algebra::Expression>
      lent_;  // by unknown: what the others would make of it if nothing cancelled
};

}  // namespace fp64sim
