#include "engine/transform/solve/error_bound.hpp"

#include <algorithm>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

// Of the scale that it is lent. A weak secondary flow must not pass for none, however loose the tolerance.
constexpr double kUniform = 1e-11;

}  // namespace

Expression ErrorBound::Extent::largest() const { return larger(larger(high, -low), 0); }

ErrorBound::ErrorBound(const System& system) : system_(system) {
  const auto scalar = [&] { return new_scalar(system.problem); };
  for (const UnknownField& unknown : system.unknowns) {
    extents_.push_back({scalar(), scalar(), scalar(), scalar()});
    lent_.push_back(unknown.gains.empty() ? 0.0 : scalar());
  }
}

// Differences do not see an offset.
Expression ErrorBound::moved_through(const UnknownField::Gain& gain) const {
  const Extent& from = extents_[gain.from];
  const Expression variation = larger(from.range(), larger(from.change, from.whole_change));
  return gain.by_value * from.largest() + gain.by_differences * smaller(variation, from.largest());
}

// The lender may be uniform too, as the pressure between two velocities is in a channel.
void ErrorBound::follow_extents(Update& stage) const {
  for (std::size_t number = 0; number < lent_.size(); ++number) {
    Expression most = 0;
    for (const UnknownField::Gain& gain : system_.unknowns[number].gains) {
      most = larger(most, moved_through(gain));
      for (const UnknownField::Gain& further : system_.unknowns[gain.from].gains) {
        if (further.from != number && gain.by_differences.number() != 0.0)
          most = larger(most, gain.by_differences * moved_through(further));
      }
    }
    if (!lent_[number].number()) set(stage, lent_[number], most);
  }
}

Expression ErrorBound::rounding(std::size_t unknown, double times) const {
  const Expression largest = extents_[unknown].largest();
  return times * kEpsilon * (lent_[unknown].number() ? largest : larger(largest, lent_[unknown]));
}

Expression ErrorBound::allowed(std::size_t unknown, double roundings) const {
  const Extent& own = extents_[unknown];
  const Expression tolerance = system_.tolerance();
  const Expression scale = smaller(larger(own.whole_change, own.change), own.range());
  Expression bound = larger(tolerance * scale, rounding(unknown, roundings));
  if (lent_[unknown].number()) return bound;
  const Expression if_uniform = smaller(tolerance, kUniform) * lent_[unknown];
  return where(own.range() <= if_uniform, larger(bound, if_uniform), bound);
}

}  // namespace fp64sim
