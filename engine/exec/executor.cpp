#include "engine/exec/executor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/core/timings.hpp"
#include "engine/exec/backup.hpp"
#include "engine/exec/diverging_loop.hpp"
#include "engine/exec/frames/feeder.hpp"
#include "engine/exec/grid_runtime.hpp"
#include "engine/exec/initial_values.hpp"
#include "engine/exec/points/point_cotangents.hpp"
#include "engine/exec/records/derived_values.hpp"
#include "engine/exec/refresher.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

Breakdown collapse_of_dt(const Problem& problem, const Instant& now, double dt,
                         const std::optional<NonFinite>& found) {
  const std::string what = fmt::format("dt comes to {} at step {} (t = {})",
                                       std::isnan(dt) ? std::abs(dt) : dt, now.step, now.time);
  const Position& where = problem.time.dt_where;
  if (found) {
    return {where,
            fmt::format("{}, since {} is NaN or infinite, first in cell z={}, y={}, x={}", what,
                        problem.fields[found->field].name, found->cell[kZ], found->cell[kY], found->cell[kX]),
            "the usual cause is that the steps before were too large for the scheme"};
  }
  if (std::isfinite(dt) && dt > 0) {
    return {where, what + ", which is too small to advance the time",
            "the solution may be blowing up; to end the run before that, use monitors.stop_when"};
  }
  return {where, what + ", but it must be finite and positive",
          "look for a division by zero, or the root of a negative number; min(..., 0.1) sets a largest step"};
}

}  // namespace

// The finest grid, which alone has a clock and takes steps.
struct Executor::Parts : GridRuntime {
  Parts(const Plan& whole, const Placement& placed, Exchanger& to_ranks,
        std::span<const std::unique_ptr<Kernel>> compiled)
      : GridRuntime(whole, placed, to_ranks, compiled),
        pauses(plan.recording.pauses()),
        clock{plan.problem.time.dt},
        now(clock.at(0)) {
    for (const Probe& probe : plan.recording.probes) {
      if (needs_refresh(plan.problem, probe)) refreshed_probes.push_back(&probe);
    }
  }

  void move_to(const Instant& instant) {
    now = instant;
    scalars.set_clock(now.time, now.step, now.dt);
  }

  // Where the step that now begins will end.
  Instant begin_step() {
    if (runner->choices != nullptr) runner->choices->begin_stretch();
    if (!plan.varying_dt) return clock.at(now.step + 1);
    const timings::Scope timed(timings::kVaryingDt);
    timings::count_call(timings::kVaryingDt);
    runner->run(plan.before_dt, nullptr);
    double dt = runner->values_of(*plan.varying_dt).front();
    if (runner->choices != nullptr) dt = runner->choices->dt(dt);
    if (!std::isfinite(dt) || !(now.time + dt > now.time))
      throw collapse_of_dt(plan.problem, now, dt, runner->find_non_finite(plan.finite_check));
    const Instant next = plan.problem.time.after(now, dt);
    scalars.set_clock(now.time, now.step, next.dt);
    return next;
  }

  void await_frames(const Instant& next) {
    try {
      feeder.begin_step(now, next);
    } catch (const FramesFailed&) {
      sweep->run();
      move_to(now);
      throw;
    }
  }

  void take_step(LoopWatch* watch, bool is_first_time) {
    if (!plan.problem.refresh.fields_with_past.empty()) refresher.refresh(now);
    refresher.undo();
    if (before_step && is_first_time) before_step();
    if (watch != nullptr) watch->begin_step(now.step + 1);
    const Instant before = now, next = begin_step();
    await_frames(next);
    runner->run(plan.step, watch, is_first_time);
    sweep->end_stages();
    sources.add_to(*sweep, scalars.values());
    tape->end_step(now, next);
    move_to(next);
    // A new frame ends the sweep, which had better have the probes in it.
    const bool feeds_first = feeder.is_probed() || !refreshed_probes.empty();
    if (feeds_first) feeder.end_step(before, next);
    if (is_first_time) {
      sample(Probes::Rows::regular);
    } else {
      observations.sample_again(*sweep, now, scalars.values(), false);
    }
    if (!feeds_first) feeder.end_step(before, next);
    sweep->next_step();
  }

  void sample(Probes::Rows rows) {
    const auto is_due = [&](const Probe* probe) { return Probes::is_due(*probe, now, rows); };
    if (std::ranges::any_of(refreshed_probes, is_due)) refresher.refresh(now);
    observations.sample(*sweep, now, rows);
  }

  void update_recorded_misfits() {
    if (observations.is_misfit_recorded()) observations.settle(*sweep, now);
  }

  int slot_of(int field, int level) const {
    return level == kCarried ? plan.fields[field].aside.value() : plan.fields[field].levels[level];
  }

  bool has_to_pause() const {
    return (plan.varying_dt && plan.problem.time.is_end(clock, now)) ||
           std::ranges::any_of(pauses, [&](const Cadence& cadence) { return cadence.is_due_by_time(now); });
  }

  Observations observations{plan, probes, scalars};
  PointCotangents point_cotangents{*this, observations};
  Refresher refresher{*this};
  Feeder feeder{*this};
  std::vector<const Probe*> refreshed_probes;
  DerivedValues derived{*this, refresher};
  std::function<void()> before_step;
  std::optional<Backup> backup;
  Instant backup_instant;
  std::vector<double> backup_scalars;
  std::map<int, std::vector<double>> backup_sums;  // by stencil
  std::vector<Cadence> pauses;
  Clock clock;
  Instant now;
};

Executor::Executor(const Plan& plan, const Placement& placement, Backend& backend,
                   std::span<const std::unique_ptr<Kernel>> kernels)
    : exchanger_(std::make_unique<Exchanger>(backend)) {
  const timings::Scope timed(timings::kAllocating);
  agree_sharing_signals([&] { parts_ = std::make_unique<Parts>(plan, placement, *exchanger_, kernels); });
  Parts& parts = *parts_;
  if (const auto& watch = plan.problem.stability) {
    for (const auto& entry : watch->notes) set_scalar(entry.second.sought, HUGE_VAL);
  }
  agree_sharing_signals([&] {
    parts.schedule();
    if (placement.has_backup) if_there_is_room([&] { parts.backup.emplace(plan, parts.storage, backend); });
  });
  if (world::all_reduce(parts.backup ? 1 : 0, world::Combine::min) == 0) parts.backup.reset();
}

Executor::~Executor() = default;

void Executor::initialize(LoopWatch* watch) {
  parts_->refresher.undo();
  parts_->give_scalars_their_starts();
  parts_->feeder.restart({parts_->plan.problem.time.dt}, {});
  clear_weight_sums();
  agree_sharing_signals([&] {
    write_initial_values(parts_->context, parts_->scalars.values(), parts_->storage, parts_->backend,
                         parts_->after_start);
  });
  parts_->run_to_end(parts_->plan.setup, watch);
  parts_->tape->end_stretch();
}

void Executor::start_again(LoopWatch* watch) {
  const timings::Scope timed(timings::kStartingValues);
  Parts& parts = *parts_;
  parts.refresher.undo();
  parts.sweep->run();
  std::map<int, double> carried;
  for (const int number : parts.plan.problem.gradient.value().carried_scalars)
    carried[number] = scalar(number);
  parts.give_scalars_their_starts();
  for (const auto& [number, value] : carried) set_scalar(number, value);
  parts.move_to({});
  parts.feeder.restart({parts.plan.problem.time.dt}, {});
  agree_sharing_signals(
      [&] { write_initial_values(parts.context, parts.scalars.values(), parts.storage, parts.backend); });
  parts.runner->run(parts.plan.setup, watch, false);
  parts.sweep->run();
  move_to(parts.clock.at(0));
  parts.observations.sample_again(*parts.sweep, parts.now, parts.scalars.values(), false);
}

void Executor::repeat_step(LoopWatch* watch) { parts_->take_step(watch, false); }

void Executor::move_to(const Instant& now) { set_time(parts_->clock, now); }

void Executor::call_before_each_step(std::function<void()> call) { parts_->before_step = std::move(call); }

GridRuntime& Executor::grid() { return *parts_; }
Observations& Executor::observations() { return parts_->observations; }
PointCotangents& Executor::point_cotangents() { return parts_->point_cotangents; }

void Executor::set_time(const Clock& clock, const Instant& now) {
  parts_->refresher.undo();
  parts_->clock = clock;
  parts_->move_to(now);
  parts_->feeder.seek(clock, now);
}

void Executor::recognise_frames() { parts_->feeder.recognise_files(); }

void Executor::finish_reading() { parts_->feeder.finish_reading(); }

Instant Executor::now() const { return parts_->now; }

double Executor::scalar(int number) const {
  return parts_->scalars.values()[HostCode::kFirstScalar + number];
}

void Executor::set_scalar(int number, double value) {
  parts_->refresher.undo();
  parts_->scalars.set(HostCode::kFirstScalar + number, value);
}

void Executor::advance(Index steps, LoopWatch* watch) {
  for (Index taken = 0; taken < steps && (watch == nullptr || !watch->ends_stride()); ++taken) {
    parts_->take_step(watch, true);
    if (parts_->has_to_pause()) break;
  }
  parts_->sweep->run();
}

bool Executor::has_backup() const { return parts_->backup.has_value(); }

void Executor::back_up() {
  parts_->refresher.undo();
  parts_->backup.value().save();
  parts_->backup_instant = parts_->now;
  parts_->backup_scalars.resize(parts_->plan.problem.scalars.size());
  for (int number = 0; double& value : parts_->backup_scalars) value = scalar(number++);
  for (const Correlate& each : parts_->plan.correlations)
    parts_->backup_sums[each.stencil] = weight_sums(each.stencil);
}

void Executor::undo_broken_step() {
  Parts& parts = *parts_;
  const Index last_whole = step();
  parts.sweep->run();  // it may hold samples of the steps before
  parts.tape->stop();
  parts.tape->clear();
  parts.tape->end_stretch();
  parts.backup.value().restore();
  for (int number = 0; const double value : parts.backup_scalars) set_scalar(number++, value);
  for (const auto& [stencil, sums] : parts.backup_sums) set_weight_sums(stencil, sums);
  for (parts.move_to(parts.backup_instant); step() < last_whole;) parts.take_step(nullptr, false);
  parts.sweep->run();
  parts.observations.settle(*parts.sweep, parts.now);  // the backup had older misfits
}

std::vector<LoopTally> Executor::loop_tallies() const { return parts_->runner->tallies(); }

void Executor::wait() { parts_->backend.wait(Lane::compute); }

void Executor::resume_probes() { parts_->observations.resume_run(parts_->now); }

void Executor::sample_probes() {
  parts_->observations.begin_run(parts_->now);
  parts_->sample(Probes::Rows::regular);
  parts_->sweep->run();
}

void Executor::sample_closing_probes() {
  parts_->sample(Probes::Rows::closing);
  parts_->sweep->run();
}

std::vector<ProbeRow> Executor::take_probe_rows() {
  const timings::Scope timed(timings::kProbes);
  return parts_->observations.take_rows(*parts_->sweep, parts_->now);
}

Index Executor::steps_until_probes_are_full() const { return parts_->observations.steps_until_full(); }

void Executor::refresh() { parts_->refresher.refresh(parts_->now); }

bool Executor::is_fresh() const { return parts_->refresher.is_fresh(); }

double Executor::carried_scalar(int number) const {
  return is_fresh() ? parts_->refresher.carried_scalar(number) : scalar(number);
}

std::vector<double> Executor::monitors() {
  const timings::Scope timed(timings::kMonitors);
  timings::count_call(timings::kMonitors);
  parts_->update_recorded_misfits();
  return parts_->derived.monitors(parts_->now);
}

std::vector<std::vector<double>> Executor::profiles(bool is_last) {
  parts_->update_recorded_misfits();
  return parts_->derived.profiles(parts_->now, is_last);
}

void Executor::compute_defines(std::span<const int> fields) {
  parts_->update_recorded_misfits();
  parts_->derived.compute_defines(parts_->now, fields);
}

bool Executor::stop_condition(std::span<const double> monitor_values) const {
  const std::span<const double> known =
      parts_->scalars.values().first(HostCode::first_monitor(parts_->plan.problem));
  std::vector<double> scalars(known.begin(), known.end());
  scalars.insert(scalars.end(), monitor_values.begin(), monitor_values.end());
  const std::vector<double> holds = evaluate(parts_->plan.stop_when, scalars);
  return !holds.empty() && holds.front() != 0;
}

double Executor::next_dt() {
  const std::optional<Formula>& formula = parts_->plan.varying_dt;
  if (!formula) return parts_->clock.dt;
  parts_->runner->run(parts_->plan.before_dt, nullptr);
  return parts_->runner->values_of(*formula).front();
}

Survey Executor::survey() {
  Survey found;
  parts_->refresher.with_carried_fields([&] { found = parts_->runner->survey(parts_->plan.finite_check); });
  return found;
}

std::map<int, NonFinite> Executor::find_values(const std::map<int, double>& values) {
  const Problem& problem = parts_->plan.problem;
  const FiniteCheck& check = parts_->plan.finite_check;
  const auto sought = [&](int field) { return problem.stability.value().notes.at(field).sought; };
  parts_->refresher.undo();
  for (const auto& [field, value] : values) set_scalar(sought(field), value);
  const std::vector<double> firsts = parts_->runner->values_of(check.firsts);
  std::map<int, NonFinite> found;
  for (std::size_t i = 0; i < check.fields.size(); ++i) {
    const int field = check.fields[i];
    set_scalar(sought(field), HUGE_VAL);
    if (const auto place = NonFinite::at(problem, field, firsts[i])) found.emplace(field, *place);
  }
  return found;
}

std::optional<Error> Executor::find_non_finite_scalar() const {
  const Problem& problem = parts_->plan.problem;
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    const Scalar& each = problem.scalars[number];
    if (std::isfinite(carried_scalar(number)) || each.kind != Scalar::Kind::declared) continue;
    const Loop* loop = find_unchecked_loop(step() == 0 ? problem.setup : problem.step,
                                           [&](const Loop& one) { return writes_scalar(one.body, number); });
    return Breakdown({}, fmt::format("the scalar {} is NaN or infinite at step {}", each.name, step()),
                     loop != nullptr ? "the usual cause is that " + diverging_loop_hint(loop->written_at)
                                     : "look for a division by zero in the stage that sets it");
  }
  return std::nullopt;
}

std::vector<double> Executor::weight_sums(int stencil) { return parts_->sweep->correlator().sums(stencil); }

void Executor::set_weight_sums(int stencil, std::span<const double> sums) {
  parts_->sweep->correlator().set_sums(stencil, sums);
}

void Executor::clear_weight_sums() { parts_->sweep->correlator().clear_sums(); }

Box Executor::block() const { return parts_->storage.layout().block; }

void Executor::read(int field, int level, const Box& box, std::span<double> values) {
  parts_->storage.read(parts_->slot_of(field, level), box, values);
}

void Executor::write(int field, int level, const Box& box, std::span<const double> values) {
  parts_->refresher.undo();
  parts_->storage.write(parts_->plan.fields[field].levels[level], box, values);
}

void Executor::read(int field, int level, const View& to) {
  parts_->storage.read(parts_->slot_of(field, level), to);
}

void Executor::write(int field, int level, const ConstView& from) {
  parts_->refresher.undo();
  parts_->storage.write(parts_->plan.fields[field].levels[level], from);
}

void Executor::read(int field, const CellMap& map, const View& to) {
  parts_->storage.read(parts_->plan.fields[field].levels.front(), map, to);
}

void Executor::write(int field, const CellMap& map, const ConstView& from) {
  parts_->storage.write(parts_->plan.fields[field].levels.front(), map, from);
}

}  // namespace fp64sim
