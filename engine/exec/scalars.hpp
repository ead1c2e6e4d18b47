// The values that are the same in every cell: the clock, the problem's scalars, and the results of
// reductions.
//
// On one rank an accelerator keeps a result to itself, and computes what follows from it. Otherwise the
// totals come to the host, which waits for them, and ranks add them up.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/backend/accelerator.hpp"
#include "engine/exec/storage.hpp"

namespace fp64sim {

double result(const Total& total, Accumulation::Kind kind);

class Scalars {
 public:
  Scalars(const Plan& plan, Storage& storage, Backend& backend);

  // As HostCode reads them. Results that stayed on the device are stale here.
  std::span<const double> values() const { return values_; }
  void set_clock(double time, Index step, double dt);
  void set(int index, double value);

  // Empty totals, for a stage of reductions. One of the next three calls follows once it has run.
  Total* totals() { return reinterpret_cast<Total*>(totals_.get()); }

  // Collective. Brings the results to the host, and says whether all are finite.
  bool fetch(const Compute& reductions);
  // Collective. For the stage that follows: its DeviceScalars::derived, or null if the results were fetched.
  const double* derive_on_device(const Compute& reductions, const double* stopped);

  // A loop that the device can test by itself runs several passes ahead of the host, and skips the ones that
  // are too many. `passes` counts from the last call of `loop_state`, which waits.
  bool can_test_on_device(const Repeat& loop) const;
  void test_on_device(const Repeat& loop, Index passes, bool stops_if_non_finite);
  const double* loop_stopped() const { return loop_state_.get(); }
  LoopState loop_state();

 private:
  void find_formulas(const Actions& actions);
  void add_formula(const Compute& reductions, const HostCode& code, int count);
  bool stays_on_device(const Actions& actions) const;
  Derivation derivation(const Compute& reductions, const double* stopped);

  const Plan& plan_;
  Storage& storage_;
  Accelerator* accelerator_;
  std::vector<double> values_;
  Buffer totals_;

  std::vector<DeviceFormula> formulas_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // by formula
  std::map<const Compute*, std::size_t> formula_after_;
  Buffer derived_;
  Buffer loop_state_;
};

}  // namespace fp64sim
