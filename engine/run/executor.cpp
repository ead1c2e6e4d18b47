#include "engine/run/executor.hpp"

#include <algorithm>
#include <utility>

#include "engine/core/overloaded.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/run/initial_values.hpp"
#include "engine/run/points.hpp"
#include "engine/run/scalars.hpp"
#include "engine/run/stopping.hpp"
#include "engine/run/tuning.hpp"

namespace fp64sim {
namespace {

constexpr Index kPassesAhead = 16;  // of a loop that the device tests

// Fused kernels can do without their spares, so another process that has taken the memory is no error.
void allocate_spares(const Plan& plan, Placement& placement, Storage& storage) {
  try {
    for (const Slot& slot : std::span(placement.slots).subspan(plan.slots.size())) storage.add_slot(slot);
  } catch (const MachineError&) {
    placement.slots.resize(storage.slots().size());
  }
}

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

  void execute(const Actions& actions) {
    const Overloaded run{[&](const Compute& stage) { compute(stage); },
                         [&](const Swap& swap) { sweep->swap(swap); },
                         [&](const Repeat& loop) { repeat(loop); }};
    for (const Action& action : actions) std::visit(run, action.node);
  }

  void compute(const Compute& stage) {
    if (stage.results.empty()) {
      sweep->add(stage, scalars.values(), {nullptr, std::exchange(derived, nullptr), stopped});
    } else {
      reduce(stage);
      derived = scalars.hand_on(stage, stopped);
    }
  }

  // A reduction ends the sweep, since what follows needs its result.
  void reduce(const Compute& reductions) {
    sweep->add(reductions, scalars.values(), {scalars.totals(), nullptr, stopped});
    sweep->run();
  }

  std::vector<double> values_of(const Formula& formula) {
    if (formula.reductions) {
      reduce(*formula.reductions);
      scalars.fetch(*formula.reductions);
    }
    return evaluate(formula.values, scalars.values());
  }

  void repeat(const Repeat& loop) {
    sweep->enter(loop);
    const bool runs_ahead = scalars.can_test_on_device(loop);
    bool holds = false;
    for (Index passes = 0; passes < loop.count && !holds;) {
      const LoopState state =
          runs_ahead ? run_ahead(loop, std::min(loop.count - passes, kPassesAhead)) : run_pass(loop);
      passes += static_cast<Index>(state.passes);
      holds = state.holds != 0;
    }
    sweep->leave_loop();
  }

  LoopState run_pass(const Repeat& loop) {
    execute(loop.body);
    return {.passes = 1, .holds = loop.until ? values_of(*loop.until).front() : 0};
  }

  // The passes after the last do nothing, so the buffers go back to the slots that they were in then.
  LoopState run_ahead(const Repeat& loop, Index passes) {
    std::vector<std::vector<Volume*>> slots_after;
    for (Index pass = 1; pass <= passes; ++pass) {
      execute(loop.body);
      reduce(loop.until.value().reductions.value());
      scalars.test_on_device(loop, pass, false);
      slots_after.push_back(storage.slots());
      stopped = scalars.loop_stopped();
    }
    stopped = nullptr;
    LoopState state = scalars.loop_state();
    if (state.stopped == 0) state.passes = static_cast<double>(passes);
    if (state.passes < static_cast<double>(passes)) {
      storage.slots() = slots_after[static_cast<std::size_t>(state.passes) - 1];
      for (Volume* volume : storage.slots()) volume->forget_surroundings();
    }
    return state;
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
  const double* derived = nullptr;  // for the next stage
  const double* stopped = nullptr;  // inside a loop that runs ahead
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
    allocate_spares(plan, parts.placement, parts.storage);
    parts.sweep.emplace(
        parts.context, parts.placement.decomposition, parts.storage, backend,
        choose_fused_kernels(parts.context, parts.storage, backend, parts.sources, parts.probes));
  });
}

Executor::~Executor() = default;

void Executor::initialize() {
  world::agree([&] { write_initial_values(parts_->context, parts_->storage, parts_->backend); });
  parts_->execute(parts_->plan.setup);
  parts_->sweep->run();
}

void Executor::set_time(const Clock& clock, Index step) {
  parts_->clock = clock;
  parts_->move_to(step);
}

Index Executor::step() const { return parts_->step; }

void Executor::advance(Index steps) {
  Parts& parts = *parts_;
  for (Index taken = 0; taken < steps; ++taken) {
    parts.execute(parts.plan.step);
    parts.sweep->end_stages();
    parts.sources.add_to(*parts.sweep, parts.scalars.values());
    parts.move_to(parts.step + 1);
    parts.probes.sample_due(*parts.sweep, parts.step);
    parts.sweep->next_step();
  }
  parts.sweep->run();
}

void Executor::wait() { parts_->backend.wait(Lane::compute); }

void Executor::sample_probes() {
  parts_->probes.sample_due(*parts_->sweep, parts_->step);
  parts_->sweep->run();
}

std::vector<ProbeRow> Executor::take_probe_rows() { return parts_->probes.take_rows(*parts_->sweep); }

std::vector<double> Executor::monitors() { return parts_->values_of(parts_->plan.monitors); }

bool Executor::stop_condition(std::span<const double> monitor_values) const {
  const std::span<const double> clock = parts_->scalars.values().first(HostCode::kFirstResult);
  std::vector<double> scalars(clock.begin(), clock.end());
  scalars.insert(scalars.end(), monitor_values.begin(), monitor_values.end());
  const std::vector<double> holds = evaluate(parts_->plan.stop_when, scalars);
  return !holds.empty() && holds.front() != 0;
}

std::optional<NonFinite> Executor::find_non_finite() {
  const Plan& plan = parts_->plan;
  const std::vector<double> firsts = parts_->values_of(plan.first_non_finite);
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    if (!std::isfinite(firsts[i])) continue;
    const int field = plan.checked_fields[i];
    const Index channels = plan.problem.fields[field].channels;
    const auto place = static_cast<Index>(firsts[i]);
    return NonFinite{field, static_cast<int>(place % channels),
                     cell_at(place / channels, plan.problem.grid.shape)};
  }
  return std::nullopt;
}

Box Executor::block() const { return parts_->storage.layout().block; }

void Executor::read(int field, int level, const Box& box, std::span<double> values) {
  parts_->storage.read(parts_->plan.fields[field].levels[level], box, values);
}

void Executor::write(int field, int level, const Box& box, std::span<const double> values) {
  parts_->storage.write(parts_->plan.fields[field].levels[level], box, values);
}

}  // namespace fp64sim
