#include "engine/run/executor.hpp"

#include <cstring>

#include "engine/core/overloaded.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/run/box_copy.hpp"
#include "engine/run/initial_values.hpp"
#include "engine/run/points.hpp"

namespace fp64sim {
namespace {

constexpr Index kTotalDoubles = sizeof(Total) / sizeof(double);

double result(const Total& total, Accumulation::Kind kind) {
  return kind == Accumulation::Kind::sum ? total.sum()
                                         : (kind == Accumulation::Kind::min ? total.min() : total.max());
}

}  // namespace

struct Executor::Parts {
  Parts(const Plan& whole, const Placement& placed, Backend& device,
        std::vector<std::unique_ptr<Kernel>> kernels)
      : plan(whole),
        placement(placed),
        backend(device),
        storage(plan, placed.layout(world::rank()), backend),
        sweep(plan, placement, storage, backend, std::move(kernels)),
        sources(plan, storage),
        probes(plan, placement.decomposition, storage, backend),
        zero(backend.allocate(1, Memory::device)),
        totals(backend.allocate(plan.scalars * kTotalDoubles, Memory::device)),
        scalars(plan.scalars),
        clock{plan.problem.time.dt} {}

  void move_to(Index new_step) {
    step = new_step;
    scalars[HostCode::kTime] = clock.time_at(step);
    scalars[HostCode::kStep] = static_cast<double>(step);
  }

  void execute(const Actions& actions) {
    const Overloaded run{[&](const Compute& stage) { compute(stage); },
                         [&](const Swap& swap) { storage.swap(swap); },
                         [&](const Repeat& loop) { repeat(loop); }};
    for (const Action& action : actions) std::visit(run, action.node);
  }

  void repeat(const Repeat& loop) {
    for (Index pass = 0; pass < loop.count; ++pass) {
      execute(loop.body);
      if (loop.until && values_of(*loop.until).front() != 0) return;
    }
  }

  // A reduction ends the sweep, since the host needs its result to go on.
  void compute(const Compute& stage) {
    if (stage.results.empty()) return sweep.add(stage, scalars);
    const Index doubles = std::ssize(stage.results) * kTotalDoubles;
    BoxCopy clear = linear_copy(zero.get(), totals.get(), doubles);
    clear.from_strides = {};
    backend.copy({&clear, 1}, Lane::compute);
    sweep.add(stage, scalars, reinterpret_cast<Total*>(totals.get()));
    sweep.run();

    std::vector<Total> found(stage.results.size());
    std::memcpy(static_cast<void*>(found.data()), storage.download(totals.get(), doubles).data(),
                doubles * sizeof(double));
    world::all_reduce(found);
    const Pass& pass = plan.passes[stage.calls.back().pass];
    for (std::size_t i = 0; i < found.size(); ++i)
      scalars[stage.results[i]] = result(found[i], pass.accumulations[i].kind);
  }

  std::vector<double> values_of(const Formula& formula) {
    if (formula.reductions) compute(*formula.reductions);
    return evaluate(formula.values, scalars);
  }

  const Plan& plan;
  const Placement placement;
  Backend& backend;
  Storage storage;
  Sweep sweep;
  Sources sources;
  Probes probes;
  Buffer zero;
  Buffer totals;
  std::vector<double> scalars;
  Clock clock;
  Index step = 0;
};

Executor::Executor(const Plan& plan, const Placement& placement, Backend& backend,
                   std::vector<std::unique_ptr<Kernel>> kernels) {
  world::agree([&] { parts_ = std::make_unique<Parts>(plan, placement, backend, std::move(kernels)); });
}

Executor::~Executor() = default;

void Executor::initialize() {
  world::agree([&] { write_initial_values(parts_->plan.problem, *this); });
  parts_->execute(parts_->plan.setup);
  parts_->sweep.run();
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
    parts.sources.add_to(parts.sweep, parts.scalars);
    parts.move_to(parts.step + 1);
    parts.probes.sample_due(parts.sweep, parts.step);
  }
  parts.sweep.run();
}

void Executor::wait() { parts_->backend.wait(Lane::compute); }

void Executor::sample_probes() {
  parts_->probes.sample_due(parts_->sweep, parts_->step);
  parts_->sweep.run();
}

std::vector<ProbeRow> Executor::take_probe_rows() { return parts_->probes.take_rows(parts_->sweep); }

std::vector<double> Executor::monitors() { return parts_->values_of(parts_->plan.monitors); }

bool Executor::stop_condition(std::span<const double> monitor_values) const {
  std::vector<double> scalars(parts_->scalars.begin(), parts_->scalars.begin() + HostCode::kFirstResult);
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
    const Index cell = static_cast<Index>(firsts[i]) / channels;
    const Index3& shape = plan.problem.grid.shape;
    return NonFinite{field,
                     static_cast<int>(static_cast<Index>(firsts[i]) % channels),
                     {cell / (shape[kY] * shape[kX]), cell / shape[kX] % shape[kY], cell % shape[kX]}};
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
