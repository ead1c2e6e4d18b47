// Lets signals and the walltime reach a run inside a `repeat`, which may take longer than the whole job.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <optional>

#include "engine/core/box.hpp"

namespace fp64sim {

// The largest of each value over the ranks. Every decision rests on these, never on one rank's own clock.
struct Poll {
  int signal;
  double now;
  std::array<double, 2> durations;
};

Poll poll(double first_duration = 0, double second_duration = 0);  // collective

class LoopWatch {
 public:
  // In seconds; the first two since the start of the process.
  struct Allowance {
    double end_stride = HUGE_VAL;  // from then on, no further step is begun
    double give_up = HUGE_VAL;     // the step is given up for the walltime
    double after_signal = 0;       // for the step to end in
  };

  // Called on all ranks about once a second, with the step that has begun and the iterations it has taken.
  // In `setup` there is no step.
  using Show = std::function<void(std::optional<Index> step, Index iterations)>;

  explicit LoopWatch(Show show) : show_(std::move(show)) {}

  void begin_stride(const Allowance& allowance);
  void begin_step(Index step);
  void forget_signal() { signalled_.reset(); }
  bool ends_stride() const { return ends_stride_; }

  // Counts iterations, and says whether it is time to `look`: many times a second, on all ranks at the same
  // iteration.
  bool count(Index iterations);
  // Collective, once the iterations are done. To give the step up, it throws an AgreedError that is
  // `interrupted`.
  void look();

 private:
  Show show_;
  Allowance allowance_;
  bool ends_stride_ = false;
  std::optional<Index> step_;
  Index iterations_in_step_ = 0;
  Index iterations_since_look_ = 0;
  Index iterations_between_looks_ = 1;
  std::optional<double> first_look_;
  double last_look_ = 0;
  double last_shown_ = 0;
  std::optional<double> signalled_;
};

}  // namespace fp64sim
