// The memory of a gradient: what it may take on each rank, and what its parts need. All sizes are in bytes.
#pragma once

#include <optional>
#include <vector>

#include "engine/exec/placement/placement.hpp"
#include "engine/loop/gradient/binomial.hpp"

namespace fp64sim {

// The slots that change from step to step.
std::vector<int> slots_of_a_state(const Plan& plan);

struct Budget {
  // Local. `free` is this rank's share of the backend's memory, once the fields have theirs.
  Budget(const Plan& plan, const Placement& placement, double free, bool keeps_last_state);

  double memory = 0;
  double state = 0;
  double last_state = 0;  // which is put back afterwards, or else 0
  double step = 0;        // these three on the tape
  double objective = 0;
  double setup = 0;
  bool is_exact = true;        // if not, loops decide those three, and they are guesses
  std::optional<Index> steps;  // none if the run decides
  Position where;

  double for_steps() const { return memory - last_state; }
  Room room() const { return {for_steps() - objective, state, step, step}; }

  // These throw an AgreedError with the memory that would do.
  void require_room(double on_tape) const;
  void require_room() const;  // as far as that is certain before the run
};

// Collective: the least of the ranks' budgets.
Budget agreed_budget(const Plan& plan, const Placement& placement, const Backend& backend,
                     bool keeps_last_state);

}  // namespace fp64sim
