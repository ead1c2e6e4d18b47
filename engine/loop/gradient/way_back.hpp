// The loop that takes a run back, from its last step to its starting values (engine/ir/gradient.hpp).
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/loop/gradient/blame.hpp"
#include "engine/loop/gradient/history.hpp"
#include "engine/loop/step_loop.hpp"

namespace fp64sim {

// Where a way back stands between two steps. The rest is in the gradient's carried values, the sums of the
// stencils' weights, and the sources' amounts.
struct Standing {
  Index step = 0;  // all later ones have been taken back
  double objective = 0;
};

// What lets another process go on. All calls are collective.
class WayBackStore {
 public:
  virtual ~WayBackStore() = default;
  virtual std::optional<Standing> load(Executor& executor) = 0;
  virtual void save(const Standing& standing, Executor& executor) = 0;
  // States of the run itself, so that the steps up to them need not be taken again.
  virtual void save_state(Executor& executor) = 0;
  virtual bool load_state_between(Index after, Index before, Executor& executor) = 0;
};

// All calls are collective.
class WayBack {
 public:
  // The history has followed the executor to the run's last step, where `progress` stands. `store` may be
  // null.
  WayBack(Executor& executor, History& history, const LoopSettings& settings, Progress progress,
          WayBackStore* store);
  WayBack(const WayBack&) = delete;
  WayBack& operator=(const WayBack&) = delete;
  ~WayBack() { history_.load_between = nullptr; }

  // `give` writes a caller's cotangents, and may be null. Unless the result is `interrupted`, the executor
  // then holds the gradient's `results`. Throws Breakdown if they are not finite.
  Progress run(const std::function<void()>& give);

 private:
  void begin();
  bool travel();
  void take_stride(Index most_steps);
  void sample_closing_rows();
  void turn();
  void step_back();
  void arrive();
  void run_back(Gradient::Routine routine);
  bool attend(double seconds, Index steps);
  void save();
  [[noreturn]] void find_the_line(const std::optional<AgreedError>& failure);

  Executor& executor_;
  GridRuntime& grid_;
  const Gradient& gradient_;
  History& history_;
  const LoopSettings& settings_;
  WayBackStore* store_;
  Progress progress_;
  Instant end_;
  Poll polled_;
  Pacer pacer_;
  LoopWatch watch_;
  std::function<void()> give_;
  double start_;
  double last_report_;
  double last_state_saved_;  // or put back

  bool is_at_end_ = true;             // the executor holds the last step
  std::optional<Standing> standing_;  // none before the turn
  std::optional<Index> saved_step_;
  bool goes_back_ = false;  // the sweeps do

  Index last_finite_;  // the step at which the carried values last were. Before the turn, one past the last
  bool is_searching_ = false;
  std::optional<Blame> blame_;
};

// Of the routine `objective`, at the present step.
double evaluate_objective(Executor& executor, LoopWatch* watch);

}  // namespace fp64sim
