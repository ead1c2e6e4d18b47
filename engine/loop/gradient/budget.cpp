#include "engine/loop/gradient/budget.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/units.hpp"
#include "engine/exec/tape/tape.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

constexpr double kDefaultShareOfFree = 0.5, kLargestShareOfFree = 0.9;
constexpr Index kGuessedPasses = 8;

double pushed_bytes(const Plan& plan, const Layout& layout, const Actions& actions, bool& is_exact) {
  double bytes = 0;
  for_each_action(
      actions, [&](const Push& push) { bytes += bytes_on_tape(plan, layout, push); },
      [&](const Repeat& loop) {
        const double pass = pushed_bytes(plan, layout, loop.body, is_exact);
        const bool varies = loop.until || loop.passes;
        is_exact &= pass == 0 || !varies;
        bytes += pass *
                 static_cast<double>(varies ? std::clamp<Index>(loop.count, 1, kGuessedPasses) : loop.count);
      },
      Skip<Compute, Swap, Assign, Require, CoarseVisit, Invert, Correlate, Pop>());
  return bytes;
}

}  // namespace

std::vector<int> slots_of_a_state(const Plan& plan) {
  std::vector<int> slots;
  for (std::size_t i = 0; i < plan.fields.size(); ++i) {
    const Field& field = plan.problem.fields[i];
    if (field.scratch || (field.feed && field.history.empty())) continue;  // a feed seeks its own frames
    if (field.written || field.past_levels > 0)
      slots.insert(slots.end(), plan.fields[i].levels.begin(), plan.fields[i].levels.end());
  }
  return slots;
}

Budget::Budget(const Plan& plan, const Placement& placement, double free, bool keeps_last_state) {
  const Problem& problem = plan.problem;
  const Gradient& gradient = problem.gradient.value();
  const Layout layout = placement.layout(0);
  memory =
      gradient.memory ? std::min(*gradient.memory, kLargestShareOfFree * free) : kDefaultShareOfFree * free;
  state = Tape::kBytesOfAStep + sizeof(double) * static_cast<double>(problem.scalars.size());
  for (const int slot : slots_of_a_state(plan)) state += volume_bytes(layout, plan.slots[slot].channels);
  if (keeps_last_state) last_state = state;
  step = Tape::kBytesOfAStep + pushed_bytes(plan, layout, plan.step, is_exact);
  objective = pushed_bytes(plan, layout, plan.routines[Gradient::objective], is_exact);
  setup = pushed_bytes(plan, layout, plan.setup, is_exact);
  if (!plan.recording.monitors.stop_when) steps = problem.time.last_step({problem.time.dt});
  where = gradient.where;
}

void Budget::require_room(double on_tape) const {
  constexpr double kRoundingUp = 1.01;  // since three digits are shown
  if (on_tape <= for_steps()) return;
  throw AgreedError(
      ErrorKind::config, where,
      fmt::format("the gradient needs {} of memory on each rank to go back over a step, but may take only {}",
                  format_si(kRoundingUp * (on_tape + last_state), "B"), format_si(memory, "B")),
      "give gradient.memory at least that much, if it is free, or use more ranks");
}

void Budget::require_room() const {
  if (is_exact) require_room(std::max({step, objective, setup}));
}

Budget agreed_budget(const Plan& plan, const Placement& placement, const Backend& backend,
                     bool keeps_last_state) {
  const Index share = backend.free_bytes() / (backend.on_host() ? world::node_size() : 1);
  return {plan, placement, static_cast<double>(world::all_reduce(share, world::Combine::min)),
          keeps_last_state};
}

}  // namespace fp64sim
