#include "library/run/instance.hpp"

#include <omp.h>

#include <utility>

#include "engine/backend/accelerator.hpp"
#include "engine/parallel/communicator.hpp"
#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

bool holds_on_all_ranks(bool holds) { return world::all_reduce(holds ? 1 : 0, world::Combine::min) == 1; }

bool asks_for_same_hardware(const RunSettings& a, const RunSettings& b) {
  return a.backend == b.backend && a.devices == b.devices && a.threads == b.threads;
}

}  // namespace

Instance::Instance(const Problem& problem, const Recording& recording, const RunSettings& settings,
                   std::optional<int> planned_ranks)
    : settings_(settings) {
  plan_.emplace(plan_for(problem, recording));
  prepared_ = prepare(*plan_, settings, planned_ranks);
}

Executor& Instance::allocate() {
  return executor_.emplace(plan(), placement(), backend(), prepared_.value().kernels);
}

// If the plan needs no pass beyond the present ones, it has just those, in their order.
Plan Instance::plan_for(const Problem& problem, const Recording& recording) const {
  const std::span<const Pass> known = plan_ ? plan_->passes : std::span<const Pass>();
  std::optional<Plan> plan;
  world::agree([&] {
    plan.emplace(make_plan(problem, recording, known));
    if (!known.empty() && plan->passes.size() > known.size()) plan.emplace(make_plan(problem, recording));
  });
  return std::move(plan).value();
}

void Instance::free_fields() {
  if (!prepared_) return;
  if (Accelerator* accelerator = prepared_->backend->accelerator()) accelerator->forget_plan();
  executor_.reset();
}

void Instance::bind(Plan plan, const RunSettings& settings) {
  free_fields();
  if (!holds_on_all_ranks(asks_for_same_hardware(settings, settings_))) prepared_.reset();
  settings_ = settings;
  if (holds_on_all_ranks(prepared_ && !prepared_->kernels.empty() && plan.passes == plan_.value().passes)) {
    plan.passes.swap(plan_.value().passes);  // the kernels refer to these very objects
  } else if (prepared_) {
    prepared_->kernels.clear();
  }
  plan_.emplace(std::move(plan));

  try {
    if (prepared_) return prepare_again(*prepared_, *plan_, settings);
  } catch (const AgreedError& error) {
    if (error.kind() != ErrorKind::machine || settings.backend != kAutoBackend) throw;
    prepared_.reset();  // another backend may do
  }
  prepared_ = prepare(*plan_, settings);
}

void Instance::attach() {
  if (!prepared_) return;
  omp_set_num_threads(prepared_->threads);
  prepared_->backend->attach();
}

void Instance::detach() noexcept {
  if (prepared_) prepared_->backend->detach();
}

}  // namespace fp64sim
