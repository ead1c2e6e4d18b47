#include "engine/run/executor.hpp"

#include <utility>

#include "engine/parallel/communicator.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/run/action_runner.hpp"
#include "engine/run/backup.hpp"
#include "engine/run/box_copy.hpp"
#include "engine/run/initial_values.hpp"
#include "engine/run/points.hpp"
#include "engine/run/scalars.hpp"
#include "engine/run/stopping.hpp"
#include "engine/run/tuning.hpp"

namespace fp64sim {
namespace {

// A run can do without spares and backup, so another process that has taken the memory is no error.
template <class Allocate>
void if_there_is_room(const Allocate& allocate) {
  try {
    allocate();
  } catch (const MachineError&) {
    return;
  }
}

constexpr Index kStagedDoubles = 1 << 20;  // at a time, between a device and values in another order

}  // namespace

struct Executor::Parts {
  Parts(const Plan& whole, const Placement& placed, Backend& device,
        std::vector<std::unique_ptr<Kernel>> compiled)
      : plan(whole),
        placement(placed),
        backend(device),
        kernels(std::move(compiled)),
        storage(plan, placed.layout(world::rank()), backend),
        context{plan, placement, storage.layout(), kernels},
        sources(plan, placement, storage),
        probes(plan, placement.decomposition, storage, backend),
        scalars(plan, storage, backend),
        clock{plan.problem.time.dt} {}

  void move_to(Index new_step) {
    step = new_step;
    scalars.set_clock(clock.time_at(step), step);
  }

  void take_extra_memory() {
    if_there_is_room([&] {
      for (const Slot& slot : std::span(placement.slots).subspan(plan.slots.size())) storage.add_slot(slot);
    });
    placement.slots.resize(storage.slots().size());
    if (placement.has_backup) if_there_is_room([&] { backup.emplace(plan, storage, backend); });
  }

  void take_step(LoopWatch* watch, bool is_first_time) {
    if (watch != nullptr) watch->begin_step(step + 1);
    runner->run(plan.step, watch, is_first_time);
    sweep->end_stages();
    sources.add_to(*sweep, scalars.values());
    move_to(step + 1);
    if (is_first_time) probes.sample_due(*sweep, step);
    sweep->next_step();
  }

  const Plan& plan;
  Placement placement;
  Backend& backend;
  std::vector<std::unique_ptr<Kernel>> kernels;
  Storage storage;
  SweepContext context;
  Sources sources;
  Probes probes;
  Scalars scalars;
  std::optional<Sweep> sweep;
  std::optional<ActionRunner> runner;
  std::optional<Backup> backup;
  Index backup_step = 0;
  Clock clock;
  Index step = 0;
};

// Ranks that share a device all get what they need before any takes what it merely wants.
Executor::Executor(const Plan& plan, const Placement& placement, Backend& backend,
                   std::vector<std::unique_ptr<Kernel>> kernels) {
  agree_sharing_signals(
      [&] { parts_ = std::make_unique<Parts>(plan, placement, backend, std::move(kernels)); });
  Parts& parts = *parts_;
  agree_sharing_signals([&] {
    parts.take_extra_memory();
    parts.sweep.emplace(
        parts.context, parts.placement.decomposition, parts.storage, backend,
        choose_fused_kernels(parts.context, parts.storage, backend, parts.sources, parts.probes));
  });
  if (world::all_reduce(parts.backup ? 1 : 0, world::Combine::min) == 0) parts.backup.reset();
  parts.runner.emplace(plan, parts.storage, backend, parts.scalars, *parts.sweep);
}

Executor::~Executor() = default;

void Executor::initialize(LoopWatch* watch) {
  agree_sharing_signals([&] { write_initial_values(parts_->context, parts_->storage, parts_->backend); });
  parts_->runner->run(parts_->plan.setup, watch);
  parts_->sweep->run();
}

void Executor::set_time(const Clock& clock, Index step) {
  parts_->clock = clock;
  parts_->move_to(step);
}

Index Executor::step() const { return parts_->step; }

void Executor::advance(Index steps, LoopWatch* watch) {
  for (Index taken = 0; taken < steps && (watch == nullptr || !watch->ends_stride()); ++taken)
    parts_->take_step(watch, true);
  parts_->sweep->run();
}

bool Executor::has_backup() const { return parts_->backup.has_value(); }

void Executor::back_up() {
  parts_->backup.value().save();
  parts_->backup_step = parts_->step;
}

void Executor::undo_broken_step() {
  Parts& parts = *parts_;
  const Index last_whole = parts.step;
  parts.sweep->run();  // it may hold samples of the steps before
  parts.backup.value().restore();
  for (parts.move_to(parts.backup_step); parts.step < last_whole;) parts.take_step(nullptr, false);
  parts.sweep->run();
}

const std::vector<LoopTally>& Executor::loop_tallies() const { return parts_->runner->tallies(); }

void Executor::wait() { parts_->backend.wait(Lane::compute); }

void Executor::sample_probes() {
  parts_->probes.sample_due(*parts_->sweep, parts_->step);
  parts_->sweep->run();
}

void Executor::sample_closing_probes() {
  parts_->probes.sample_due(*parts_->sweep, parts_->step, Probes::Rows::closing);
  parts_->sweep->run();
}

std::vector<ProbeRow> Executor::take_probe_rows() { return parts_->probes.take_rows(*parts_->sweep); }

Index Executor::steps_until_probes_are_full() const { return parts_->probes.steps_until_full(); }

std::vector<double> Executor::monitors() { return parts_->runner->values_of(parts_->plan.monitors); }

bool Executor::stop_condition(std::span<const double> monitor_values) const {
  const std::span<const double> clock = parts_->scalars.values().first(HostCode::kFirstResult);
  std::vector<double> scalars(clock.begin(), clock.end());
  scalars.insert(scalars.end(), monitor_values.begin(), monitor_values.end());
  const std::vector<double> holds = evaluate(parts_->plan.stop_when, scalars);
  return !holds.empty() && holds.front() != 0;
}

std::optional<NonFinite> Executor::find_non_finite() {
  return parts_->runner->find_non_finite(parts_->plan.finite_check);
}

Box Executor::block() const { return parts_->storage.layout().block; }

void Executor::read(int field, int level, const Box& box, std::span<double> values) {
  parts_->storage.read(parts_->plan.fields[field].levels[level], box, values);
}

void Executor::write(int field, int level, const Box& box, std::span<const double> values) {
  parts_->storage.write(parts_->plan.fields[field].levels[level], box, values);
}

void Executor::read(int field, int level, const Box& box, double* values, const BoxCopy::Index4& strides) {
  const Layout& layout = parts_->storage.layout();
  const Volume& volume = parts_->storage.in_slot(parts_->plan.fields[field].levels[level]);
  if (parts_->backend.on_host()) {
    return copy_on_host({volume.cells + layout.offset(box.lo), strides_of(layout), values, strides,
                         extent_of(box, volume.channels)});
  }
  std::vector<double> staged;
  for (const Box& slab : slabs(box, kStagedDoubles / volume.channels)) {
    staged.resize(slab.cells() * volume.channels);
    read(field, level, slab, staged);
    copy_on_host({staged.data(), interleaved_strides(slab, volume.channels),
                  values + offset_of(slab.lo - box.lo, strides), strides, extent_of(slab, volume.channels)});
  }
}

void Executor::write(int field, int level, const Box& box, const double* values,
                     const BoxCopy::Index4& strides) {
  const Layout& layout = parts_->storage.layout();
  Volume& volume = parts_->storage.in_slot(parts_->plan.fields[field].levels[level]);
  if (parts_->backend.on_host()) {
    volume.forget_surroundings();
    return copy_on_host({values, strides, volume.cells + layout.offset(box.lo), strides_of(layout),
                         extent_of(box, volume.channels)});
  }
  std::vector<double> staged;
  for (const Box& slab : slabs(box, kStagedDoubles / volume.channels)) {
    staged.resize(slab.cells() * volume.channels);
    copy_on_host({values + offset_of(slab.lo - box.lo, strides), strides, staged.data(),
                  interleaved_strides(slab, volume.channels), extent_of(slab, volume.channels)});
    write(field, level, slab, staged);
  }
}

std::vector<std::unique_ptr<Kernel>> Executor::release_kernels() { return std::move(parts_->kernels); }

}  // namespace fp64sim
