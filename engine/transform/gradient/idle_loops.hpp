// A loop that begins where it would converge to meets its `until` at once. Its values are right, but their
// derivatives have not converged, and only the config can say how many passes those need. So the run is
// refused if both of these hold the first time that such a loop works on a value:
//   it hardly moves anything that its condition follows from, and
//   the objective still depends on what it started from.
// Later runs start from derivatives that the earlier ones have converged.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/transform/gradient/cotangents.hpp"

namespace fp64sim::gradient {

class IdleLoops {
 public:
  IdleLoops(Workspace& workspace, Cotangents& cotangents) : workspace_(workspace), cotangents_(cotangents) {}

  // Stages to stand round a loop. The cotangents must be in their own fields at both ends of its way back.
  struct Watch {
    Stages before, after;
    Stages before_way_back, after_way_back;
    int was_idle = 0;  // a scalar, which `after` sets and the way back reads
  };
  // `carried` are the fields that one pass leaves for the next. None unless it is a config's loop with
  // `until`.
  std::optional<Watch> watch(const Loop& loop, const std::vector<int>& carried);

  Stages verdict() const;            // when the way back has arrived
  std::vector<int> scalars() const;  // that the way back carries for it

 private:
  // Of a value's cotangent: the largest after any loop, and the one before the earliest, if that was idle.
  struct Sizes {
    Expression largest, left;
    Position where;
  };

  Workspace& workspace_;
  Cotangents& cotangents_;
  std::map<Quantity, Sizes> sizes_;
};

}  // namespace fp64sim::gradient
