#include "engine/exec/refresher.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/log.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

bool reads_refreshed(const Problem& problem, const TermPtr& term);

bool is_refreshed_with_walls(const Problem& problem, int field) {
  return is_refreshed(problem, field) ||
         std::ranges::any_of(problem.fields[field].faces, [&](const auto& sides) {
           return std::ranges::any_of(sides, [&](const Face& face) {
             return reads_refreshed(problem, face.value) || reads_refreshed(problem, face.transfer);
           });
         });
}

bool reads_refreshed(const Problem& problem, const TermPtr& term) {
  return term && any_part(*term, [&](const Term& part) {
           if (const auto* read = std::get_if<term::ScalarRead>(&part.node))
             return is_refreshed_scalar(problem, read->scalar);
           const auto* read = std::get_if<term::FieldRead>(&part.node);
           return read != nullptr && is_refreshed_with_walls(problem, read->field);
         });
}

}  // namespace

// `before` may count on what earlier stages of the step do, so its failure here must not end the run.
void Refresher::refresh(const Instant& now) {
  if (is_fresh_ || grid_.plan.refresh.empty()) return;
  const std::span<const double> scalars = grid_.scalars.values().subspan(HostCode::kFirstScalar);
  carried_scalars_.assign(scalars.begin(), scalars.begin() + std::ssize(grid_.plan.problem.scalars));
  grid_.sweep.value().run();
  grid_.run_to_end(grid_.plan.set_aside);
  try {
    run_stages(now);
  } catch (const AgreedError& error) {
    if (error.kind() != ErrorKind::diverged) throw;
    grid_.sweep.value().run();
    if (!std::exchange(has_failed_, true)) {
      log::warning(
          fmt::format("'before' fails on the values of step {}, so the records show NaN for what it sets, "
                      "there and wherever it fails again\n  {}",
                      now.step, error.cause()));
    }
    show_nan();
  }
  grid_.scalars.set_clock(now.time, now.step, now.dt);
  put_back(false);
  is_fresh_ = true;
}

// A varying dt is the one just taken, or at step 0 the first.
void Refresher::run_stages(const Instant& now) {
  ActionRunner& runner = grid_.runner.value();
  if (const std::optional<Formula>& dt = grid_.plan.varying_dt; dt && now.step == 0)
    grid_.scalars.set_clock(now.time, now.step, runner.values_of(*dt).front());
  runner.run(grid_.plan.refresh, nullptr, false);
  grid_.sweep.value().run();
}

void Refresher::undo() {
  if (std::exchange(is_fresh_, false)) put_back(true);
}

void Refresher::with_carried_fields(const std::function<void()>& work) {
  if (is_fresh_) swap_fields(true);
  work();
  if (is_fresh_) swap_fields(true);
}

void Refresher::swap_fields(bool refreshed_ones) {
  grid_.sweep.value().run();  // it may hold samples of the refreshed fields
  std::vector<Volume*>& slots = grid_.storage.slots();
  for (int number = 0; const FieldPlan& field : grid_.plan.fields) {
    if (is_refreshed(grid_.plan.problem, number++) == refreshed_ones && field.aside)
      std::swap(slots[field.levels.front()], slots[*field.aside]);
  }
}

// Temporary scalars stay, since a solver notes in them what it has set up.
void Refresher::put_back(bool refreshed_ones) {
  swap_fields(refreshed_ones);
  const Problem& problem = grid_.plan.problem;
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    if (problem.scalars[number].is_saved() && is_refreshed_scalar(problem, number) == refreshed_ones)
      grid_.scalars.set(HostCode::kFirstScalar + number, carried_scalars_[number]);
  }
}

void Refresher::show_nan() {
  const double nan = NAN;
  const Refresh& refresh = grid_.plan.problem.refresh;
  for (const int field : refresh.fields)
    grid_.storage.write(grid_.plan.fields[field].levels.front(),
                        ConstView{&nan, grid_.storage.layout().block, {}});
  for (const int scalar : refresh.scalars) grid_.scalars.set(HostCode::kFirstScalar + scalar, nan);
}

bool needs_refresh(const Problem& problem, const Probe& probe) {
  return is_refreshed_with_walls(problem, probe.field);
}

bool needs_refresh(const Problem& problem, const Monitors& monitors, const Monitor& one) {
  const auto reads = [&](const TermPtr& term) { return reads_refreshed(problem, term); };
  return reads(one.value) || std::ranges::any_of(terms_in(one.before), reads) ||
         std::ranges::any_of(terms_in(monitors.first_stages), reads);
}

bool needs_refresh(const Problem& problem, const Monitors& monitors) {
  return reads_refreshed(problem, monitors.stop_when) ||
         std::ranges::any_of(monitors.values,
                             [&](const Monitor& one) { return needs_refresh(problem, monitors, one); });
}

}  // namespace fp64sim
