// Substeps suit the solution, while a gradient is made of its disturbances. A field at rest crosses any dt in
// one substep, with exact values and wrong derivatives. So where the run's own substeps are too long for a
// disturbance, a gradient takes the step again:
//
//   the run's own pass; set its results aside; take it back, and off the tape
//   a pass with shorter substeps, which stays on the tape
//   put the results back, as the run's form of the second pass's (engine/transform/adjoint/run_forms.hpp)
//
// The run keeps its bits, and the way back goes through the second pass.
#pragma once

#include <optional>
#include <span>

#include "engine/transform/integrate/jacobian.hpp"

namespace fp64sim::integrate {

// The integration's own terms, and those of the walls that they read.
std::vector<TermPtr> terms_with_walls(const Problem& problem, const Integration& integration);

class Retake {
 public:
  // `others` are the step's other stages. The scalars from `first_own_scalar` on serve this stage alone.
  Retake(Substep& substep, std::span<const Stage> others, int first_own_scalar);

  void begin_step(Update& stage) const;
  void begin_pass(Update& stage) const;

  // After the pair's stages. It gives the substep over the longest that the present pass allows, or 0.
  Expression measure(const EmbeddedPair& pair, const std::optional<Jacobian>& jacobian, Stages& stages);
  void note_verdict(Update& stage, const Expression& is_kept) const;

  // Ends a pass. If the last one calls for a retake, it is the last no longer.
  void set_aside(Stages& pass, const Expression& is_last_pass);
  Stage put_back() const;  // after all passes

 private:
  Stages measure_forcings() const;

  const Substep& substep_;
  Problem& problem_;
  int first_own_scalar_;
  Expression age_ = 0;  // of the youngest disturbance, when the step ends
  Expression is_called_for_ = held_scalar(problem_), excess_ = held_scalar(problem_), was_hasty_ = 0;
  Expression keeps_own_results_ = 0;
  std::vector<std::pair<TermPtr, Expression>> forcings_;  // each with its largest size in this step
  Update putting_back_;
};

// Lets a lowered problem go on from the results of its retakes. Its differences then tend to its gradient.
void follow_retakes(Problem& problem);

}  // namespace fp64sim::integrate
