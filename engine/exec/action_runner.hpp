// Takes a plan's stages and loops through sweeps. All calls are collective.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/exec/coarse_grid.hpp"
#include "engine/exec/loop_watch.hpp"
#include "engine/exec/results.hpp"
#include "engine/exec/scalars.hpp"
#include "engine/exec/sweep/sweep.hpp"
#include "engine/exec/tape/choices.hpp"
#include "engine/exec/tape/tape.hpp"

namespace fp64sim {

class ActionRunner {
 public:
  ActionRunner(const Plan& plan, Storage& storage, Backend& backend, Scalars& scalars, Sweep& sweep,
               Tape& tape, const CoarseGrids& coarse)
      : plan_(plan),
        storage_(storage),
        backend_(backend),
        scalars_(scalars),
        sweep_(sweep),
        tape_(tape),
        coarse_(coarse) {}

  // Some of the work may be left in the sweep. It throws Diverged if a loop meets NaN, Breakdown, and
  // whatever the watch throws. Without `counts_loops` it leaves the tallies as they are, for steps that are
  // taken again.
  void run(const Actions& actions, LoopWatch* watch, bool counts_loops = true);

  // The same to its end, for a record, which NaN must not keep from being made.
  void run_for_record(const Actions& actions);
  void run_routine(std::span<const Action> actions);           // of a coarse grid, likewise to its end
  void reduce_into(const Compute& reductions, Total* totals);  // on the device; this rank's cells alone

  std::vector<double> values_of(const Formula& formula);
  [[noreturn]] void fail(const Requirement& given, double shown) const;
  Survey survey(const FiniteCheck& check);
  std::optional<NonFinite> find_non_finite(const FiniteCheck& check) { return survey(check).non_finite; }
  std::vector<LoopTally> tallies() const;

  std::function<void(const Pop&)> before_pop;  // these two may be null
  Choices* choices = nullptr;

 private:
  void execute(std::span<const Action> actions);
  void take(std::span<const Action> actions);
  void apply_ffts(const Compute& stage, bool must_be_finite);
  void compute(const Compute& stage);
  void reduce(const Compute& reductions);
  void assign(const Assign& assignment);
  void require(const Require& requirement);
  void visit(const CoarseVisit& coarse);
  void invert(const Invert& inversion);
  void attempt(const Repeat& stages, const Attempt& rules);
  void push(const Push& saved);
  void pop(const Pop& restored);
  void repeat(const Repeat& loop);
  bool take_iterations(const Repeat& loop, Index& pass);
  void run_out(const Repeat& loop);
  LoopState run_iteration(const Repeat& loop);
  LoopState run_ahead(const Repeat& loop, Index iterations, bool stops_if_non_finite);
  void require_finite(const Repeat& loop);
  void tally(const Repeat& loop, Index iterations);

  const Plan& plan_;
  Storage& storage_;
  Backend& backend_;
  Scalars& scalars_;
  Sweep& sweep_;
  Tape& tape_;
  const CoarseGrids& coarse_;
  LoopWatch* watch_ = nullptr;
  bool counts_loops_ = true;
  bool is_for_record_ = false;
  const Actions* running_ = nullptr;
  Index non_finite_scalars_ = 0;     // that stages have set
  const double* derived_ = nullptr;  // for the next stage
  const double* stopped_ = nullptr;  // inside a loop that runs ahead
  std::string failure_;              // of the last attempt that failed
  std::vector<LoopTally> tallies_;
  std::map<const Term*, std::size_t> tally_of_;  // by condition
};

}  // namespace fp64sim
