#include "engine/problem/problem.hpp"

#include <algorithm>
#include <limits>

namespace fp64sim {

// `end`, the first time and `dt` have each been rounded, so a count that is whole but for that is taken as
// whole. The error grows with the count.
Index TimeSpan::last_step(const Clock& clock) const {
  if (steps) return *steps;
  constexpr double kLeastSlack = 1e-9, kRoundings = 4 * std::numeric_limits<double>::epsilon(),
                   kMost = 0x1p62;
  const double count = std::clamp((end - clock.first_time) / dt, -kMost, kMost);
  const double slack = std::max(kLeastSlack, kRoundings * std::max(end, std::abs(clock.first_time)) / dt);
  const double nearest = std::round(count);
  return clock.first_step +
         static_cast<Index>(std::abs(count - nearest) <= slack ? nearest : std::ceil(count));
}

}  // namespace fp64sim
