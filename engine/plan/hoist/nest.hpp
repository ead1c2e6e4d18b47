// The loops round the stage that is being lowered, from the run's own loop over the steps inwards: what each
// one changes, and how often it repeats. A value's level is the number of the outermost loop in which it
// stays the same.
//
// This only steers the choice of what to hoist. The executor sees for itself when a value is out of date.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

// A solver's loop, which takes far longer than the stages beside it.
bool is_iteration(const Stage& stage);

class LoopNest {
 public:
  explicit LoopNest(const Plan& plan);

  // These two say which part of the plan comes next. The second runs in this share of the steps.
  void begin_setup();
  void begin_steps(double share = 1);

  void enter(const Loop& loop);
  void enter(const Conditional& conditional);
  // For stage `i`, which may read what an iteration among the stages has hoisted. False if there is none.
  bool enter_beside_iteration(std::span<const Stage> stages, std::size_t i);
  void leave() { loops_.pop_back(); }

  int innermost_level() const { return static_cast<int>(loops_.size()); }  // of what always changes
  int level_of_field(int field) const;
  int level_of_scalar(int index) const;  // as HostCode numbers them
  double uses(int level) const;          // of a value, each time that it is computed
  double weight() const;                 // of a gain here, against one in each step

 private:
  struct Changes {
    std::set<int> fields{};
    std::set<int> scalars{};
    double count = 1;
    double weight = 1;
    bool runs_once = false;  // however often the loops round it repeat

    void add(std::span<const Stage> stages);
  };

  int level_in(std::set<int> Changes::*kind, int number) const;

  const Problem& problem_;
  Changes in_steps_;
  std::vector<Changes> loops_;
};

}  // namespace fp64sim
