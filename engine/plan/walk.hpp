// The walk over a plan's actions. Each caller has a case for every kind, so a new kind does not compile until
// all of them have said what it means to them:
//
//   for_each_action(plan.step, [&](const Compute& stage) { ... }, [&](const Repeat& loop) { ... },
//                   Skip<Swap, Assign, Require, CoarseVisit, Invert, Correlate, Push, Pop>());
#pragma once

#include <concepts>
#include <span>
#include <variant>

#include "engine/core/overloaded.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// The case for the kinds that a walk has no use for.
template <class... Kinds>
struct Skip {
  template <class Kind>
  requires(std::same_as<Kind, Kinds> || ...) void operator()(const Kind&) const {}
};

// In order. It does not enter loops: the case for Repeat decides whether to, and how often.
template <class... Cases>
void for_each_action(std::span<const Action> actions, const Cases&... cases) {
  struct AnotherKind {};
  static_assert(!(std::invocable<Cases, AnotherKind> || ...),
                "a case that takes `auto` would hide a new kind");
  const Overloaded<Cases...> by_kind{cases...};
  for (const Action& action : actions) std::visit(by_kind, action.node);
}

}  // namespace fp64sim
