// What a gradient remembers of a run: some of its states, and on the tape the steps that are next to be taken
// back. It takes the other steps again. That is exact, so no choice here can change a bit.
//
// Step 0 takes no memory, since the run can start again. All calls are collective.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/exec/executor.hpp"
#include "engine/exec/grid_runtime.hpp"
#include "engine/loop/gradient/budget.hpp"

namespace fp64sim {

class History {
 public:
  // Follows the steps that the executor takes from now on.
  History(Executor& executor, const Budget& budget);
  ~History();
  History(const History&) = delete;
  History& operator=(const History&) = delete;

  void end_run();  // at the last step

  // Whether the step that ends here is on top of the tape. If not, `work_towards` takes one step for it.
  bool has_taped(Index end) const;
  void work_towards(Index end, LoopWatch& watch);
  // The steps taken since a state was last put back, if the executor holds their end.
  std::optional<Index> steps_under_way() const;

  // Runs what is no step, and adds to the tape. `work` must bear being done twice.
  void tape_stretch(const std::function<void()>& work);

  void forget();              // all but the last state
  void restore_last_state();  // if the budget keeps it; and frees all else

  // May load a state from a file into the executor, of a step that lies strictly between the two.
  std::function<bool(Index after, Index before)> load_between;
  const Budget& budget() const { return budget_; }

 private:
  struct KeptState {
    Instant when;
    std::vector<Volume*> volumes{};
    std::vector<double> scalars{};
  };

  Room room() const;
  void before_first_step();
  void plan_blindly();
  void plan_towards(Index end);
  void rewind(Index end, LoopWatch& watch);
  void free_tape(double bytes);
  KeptState keep();
  void load(const KeptState& state, bool with_notes);
  void drop(const KeptState& state);

  Executor& executor_;
  GridRuntime& grid_;
  Tape& tape_;
  Budget budget_;
  std::vector<int> slots_;
  std::vector<KeptState> states_;  // by step
  std::optional<KeptState> last_;
  double step_bytes_;  // of the latest that were taped

  bool is_under_way_ = false;
  Index since_ = 0;
  std::optional<Index> next_choice_;  // the step
  bool keeps_there_ = false;
  Index spacing_ = 0;  // of the states, while the end is not known
};

}  // namespace fp64sim
