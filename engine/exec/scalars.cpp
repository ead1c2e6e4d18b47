#include "engine/exec/scalars.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

constexpr Index kLoopStateDoubles = sizeof(LoopState) / sizeof(double);
constexpr std::size_t kMostTotalsOnDevice = 256;

}  // namespace

double result(const Total& total, Accumulation::Kind kind) {
  return kind == Accumulation::Kind::sum ? total.sum()
                                         : (kind == Accumulation::Kind::min ? total.min() : total.max());
}

Scalars::Scalars(const Plan& plan, Storage& storage, Backend& backend)
    : plan_(plan),
      storage_(storage),
      accelerator_(world::size() == 1 ? backend.accelerator() : nullptr),
      values_(plan.scalars),
      totals_(backend.allocate(plan.scalars * kTotalDoubles, Memory::device)) {
  values_[HostCode::kTables] = storage.address_of_tables();
  if (const AxisArrays* arrays = storage.axis_arrays()) arrays->put_addresses(values_);
  if (accelerator_ == nullptr) return;
  find_formulas(plan.setup);
  find_formulas(plan.step);
  if (plan.has_way_back()) find_formulas(plan.routines[Gradient::step_back]);
  if (formulas_.empty()) return;
  kernels_ = accelerator_->compile(formulas_);
  Index most_values = 1;
  for (const DeviceFormula& formula : formulas_)
    most_values = std::max(most_values, std::ssize(formula.pass.stores));
  derived_ = backend.allocate(most_values, Memory::device);
  loop_state_ = backend.allocate(kLoopStateDoubles, Memory::device);
}

// Reductions serve the stage right after them, or a loop's condition.
void Scalars::find_formulas(const Actions& actions) {
  const Compute* reductions = nullptr;  // if the stage before was one of those
  const auto in_stage = [&](const Compute& stage) {
    const std::vector<Call>& calls = stage.calls;
    const auto derived = [&](const Call& call) { return plan_.passes[call.pass].derived_uniforms; };
    // The device keeps the uniforms of one pass, so an intermediate gets its own from the host.
    if (reductions != nullptr && std::none_of(calls.begin(), calls.end() - 1, derived))
      add_formula(*reductions, calls.back().uniforms.changing, derived(calls.back()));
    reductions = stage.results.empty() ? nullptr : &stage;
  };
  const auto in_loop = [&](const Repeat& loop) {
    find_formulas(loop.body);
    if (loop.until && loop.until->reductions) add_formula(*loop.until->reductions, loop.until->values, 1);
  };
  for_each_action(actions, in_stage, in_loop,
                  Skip<Swap, Assign, Require, CoarseVisit, Invert, Correlate, Push, Pop>());
}

void Scalars::add_formula(const Compute& reductions, const HostCode& code, int count) {
  if (reductions.results.size() > kMostTotalsOnDevice) return;
  formula_after_[&reductions] = formulas_.size();
  formulas_.push_back(device_formula(plan_, reductions, code, count));
}

void Scalars::set_clock(double time, Index step, double dt) {
  set(HostCode::kTime, time);
  set(HostCode::kStep, static_cast<double>(step));
  set(HostCode::kDt, dt);
}

void Scalars::set(int index, double value) {
  values_[index] = value;
  ++values_[HostCode::kRevision];
}

bool Scalars::fetch(const Compute& reductions) {
  std::vector<Total> totals = storage_.take_totals(totals_.get(), std::ssize(reductions.results));
  world::all_reduce(totals);
  const Pass& pass = plan_.passes[reductions.calls.back().pass];
  bool all_finite = true;
  for (std::size_t i = 0; i < totals.size(); ++i)
    all_finite &=
        std::isfinite(values_[reductions.results[i]] = result(totals[i], pass.accumulations[i].kind));
  return all_finite;
}

Derivation Scalars::derivation(const Compute& reductions, const double* stopped) {
  const std::size_t formula = formula_after_.at(&reductions);
  return {kernels_[formula].get(), totals(), evaluate(formulas_[formula].uniforms, values_), derived_.get(),
          stopped};
}

const double* Scalars::derive_on_device(const Compute& reductions, const double* stopped) {
  if (!formula_after_.contains(&reductions)) {
    fetch(reductions);
    return nullptr;
  }
  accelerator_->derive(derivation(reductions, stopped));
  return derived_.get();
}

// The host has to know when an inner loop ends, so it tests the outer one too. It also waits for a FFT
// convolution.
bool Scalars::stays_on_device(const Actions& actions) const {
  bool stays = true;
  for_each_action(
      actions,
      [&](const Compute& stage) {
        stays &= stage.ffts.empty() && (stage.results.empty() || formula_after_.contains(&stage));
      },
      [&](const Repeat& loop) { stays &= !loop.until && stays_on_device(loop.body); },
      [&](const Assign&) { stays = false; }, [&](const Require&) { stays = false; },
      [&](const CoarseVisit&) { stays = false; }, [&](const Invert&) { stays = false; },
      [&](const Correlate&) { stays = false; }, [&](const Push&) { stays = false; },
      [&](const Pop&) { stays = false; }, Skip<Swap>());
  return stays;
}

bool Scalars::can_test_on_device(const Repeat& loop) const {
  return loop.until && loop.until->reductions && formula_after_.contains(&*loop.until->reductions) &&
         loop.until->reductions->ffts.empty() && stays_on_device(loop.body);
}

void Scalars::test_on_device(const Repeat& loop, Index passes, bool stops_if_non_finite) {
  Derivation test = derivation(loop.until.value().reductions.value(), passes > 1 ? loop_stopped() : nullptr);
  test.loop = reinterpret_cast<LoopState*>(loop_state_.get());
  test.passes = passes;
  test.stops_if_non_finite = stops_if_non_finite;
  accelerator_->derive(test);
}

LoopState Scalars::loop_state() {
  LoopState state;
  std::memcpy(static_cast<void*>(&state), storage_.download(loop_state_.get(), kLoopStateDoubles).data(),
              sizeof state);
  return state;
}

}  // namespace fp64sim
