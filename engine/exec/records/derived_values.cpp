#include "engine/exec/records/derived_values.hpp"

#include <algorithm>

#include "engine/core/timings.hpp"
#include "engine/ir/layer_requirements.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

bool reads_monitors(const Monitor* record) {
  const auto reads = [](const TermPtr& term) { return term->contains<term::MonitorValue>(); };
  return reads(record->value) || std::ranges::any_of(terms_in(record->before), reads);
}

}  // namespace

DerivedValues::DerivedValues(GridRuntime& grid, Refresher& refresher)
    : grid_(grid),
      refresher_(refresher),
      monitors_(grid.plan.recording.monitors),
      has_refreshed_monitors_(needs_refresh(grid.plan.problem, monitors_)) {
  if (grid.plan.profile_totals > 0)
    totals_ = grid.backend.allocate(grid.plan.profile_totals * kTotalDoubles, Memory::device);
}

std::vector<double> DerivedValues::monitors(const Instant& now) {
  if (has_refreshed_monitors_) refresher_.refresh(now);
  grid_.runner.value().run(grid_.plan.before_records, nullptr);
  grid_.runner.value().run(grid_.plan.monitors, nullptr);
  const std::span<const double> values =
      grid_.scalars.values().subspan(HostCode::first_monitor(grid_.plan.problem), monitors_.values.size());
  return {values.begin(), values.end()};
}

// A monitor that they read need not be due, so it is taken here.
void DerivedValues::prepare(const Instant& now, std::span<const Monitor* const> due) {
  const auto is_stale = [&](const Monitor* one) {
    return needs_refresh(grid_.plan.problem, monitors_, *one);
  };
  if (!grid_.plan.refresh.empty() && std::ranges::any_of(due, is_stale)) refresher_.refresh(now);
  if (std::ranges::any_of(due, reads_monitors)) {
    monitors(now);
  } else if (!due.empty()) {
    grid_.runner.value().run_for_record(grid_.plan.before_records);
  }
}

std::vector<std::vector<double>> DerivedValues::profiles(const Instant& now, bool is_last) {
  const auto is_due = [&](const Cadence& every) { return is_last || every.is_due(now); };
  std::vector<const Monitor*> due;
  for (const Profile& profile : monitors_.profiles) {
    if (is_due(profile.every)) due.push_back(&profile);
  }
  std::vector<std::vector<double>> rows(monitors_.profiles.size());
  if (due.empty()) return rows;
  const timings::Scope timed(timings::kProfiles);
  timings::count_call(timings::kProfiles);
  prepare(now, due);
  for (const ProfileGroup& group : grid_.plan.profiles) {
    if (is_due(group.every)) take(group, rows);
  }
  return rows;
}

// Only the totals leave the device. Those of cells that lie on other ranks stay empty until they are merged.
void DerivedValues::take(const ProfileGroup& group, std::vector<std::vector<double>>& rows) {
  const Index cells = grid_.plan.problem.grid.shape[group.axis];
  grid_.runner.value().run_for_record(group.before);
  std::vector<Total> totals;
  std::span<const int> results;
  std::span<const Accumulation> accumulations;
  if (const std::optional<Compute>& reductions = group.formula.reductions) {
    results = reductions->results;
    accumulations = grid_.plan.passes[reductions->calls.back().pass].accumulations;
    grid_.runner.value().reduce_into(*reductions, reinterpret_cast<Total*>(totals_.get()));
    totals = grid_.storage.take_totals(totals_.get(), std::ssize(results) * cells);
    world::all_reduce(totals);
  }
  std::vector<double> scalars(grid_.scalars.values().begin(), grid_.scalars.values().end());
  for (Index cell = 0; cell < cells; ++cell) {
    scalars[group.index] = static_cast<double>(cell);
    for (Index i = 0; i < std::ssize(results); ++i)
      scalars[results[i]] = result(totals[i * cells + cell], accumulations[i].kind);
    const std::vector<double> values = evaluate(group.formula.values, scalars);
    auto value = values.begin();
    for (const int profile : group.profiles) rows[profile].push_back(*value++);
    for (const int profile : group.profiles) {
      for (const Stage& stage : layer_requirements(monitors_.profiles[profile])) {
        if (value[0] == 0) grid_.runner.value().fail(std::get<Requirement>(stage), value[1]);
        value += 2;
      }
    }
  }
}

void DerivedValues::compute_defines(const Instant& now, std::span<const int> fields) {
  std::vector<const Monitor*> due;
  std::vector<const Actions*> stages;
  for (std::size_t i = 0; i < monitors_.defines.size(); ++i) {
    if (std::ranges::count(fields, monitors_.defines[i].field) == 0) continue;
    due.push_back(&monitors_.defines[i]);
    stages.push_back(&grid_.plan.recorded_defines[i]);
  }
  prepare(now, due);
  for (const Actions* actions : stages) grid_.runner.value().run_for_record(*actions);
}

}  // namespace fp64sim
