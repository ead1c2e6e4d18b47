#include "library/run/memory_run.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <algorithm>
#include <cmath>

#include "engine/backend/box_copy.hpp"
#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "io/state/states.hpp"
#include "library/agreement.hpp"
#include "library/arrays.hpp"
#include "library/run/starting.hpp"

namespace fp64sim {
namespace {

bool asks_for_same_hardware(const RunSettings& a, const RunSettings& b) {
  return a.backend == b.backend && a.devices == b.devices && a.threads == b.threads;
}

}  // namespace

void MemoryRun::attach() {
  if (!prepared_) return;
  omp_set_num_threads(prepared_->threads);
  prepared_->backend->attach();
}

void MemoryRun::detach() noexcept {
  if (prepared_) prepared_->backend->detach();
}

void MemoryRun::start(Config config) {
  const WaitStopper stopper({});
  config.run.walltime_seconds.reset();             // it is for runs that can continue from a folder
  if (world::size() > 1) agreed_identity(config);  // which compares the ranks' input arrays
  auto next = std::make_unique<Planned>(Planned{std::move(config), {}});
  next->plan.emplace(agreed_plan(next->config, planned_ ? planned_->plan->passes : std::span<const Pass>()));

  failure_.reset();
  risking_the_state([&] {
    loop_.reset();
    recorder_.reset();
    if (executor_) prepared_->kernels = executor_->release_kernels();
    executor_.reset();
    if (!keep_kernels(*next)) prepared_.reset();
    planned_ = std::move(next);
    const Plan& plan = planned_->plan.value();
    if (!prepared_) {
      prepared_ = prepare(plan, planned_->config.run);
      log_gpus_of_ranks(prepared_->gpu);
    }
    executor_.emplace(plan, prepared_->placement, *prepared_->backend, std::move(prepared_->kernels));
    initialize(planned_->config, *executor_);
    settings_ = {{plan.problem.time.dt}, false, prepared_->placement.depth, {}, show_};
    executor_->set_time(settings_.clock, settings_.clock.at(0));
    begin_records();
  });
  throw_if_diverged();
}

// A GPU's fused kernels belong to one plan, so it loads its kernels from the cache again.
bool MemoryRun::keep_kernels(Planned& next) {
  if (!prepared_ || prepared_->kernels.empty() || prepared_->backend->accelerator() != nullptr) return false;
  Plan& plan = next.plan.value();
  const bool is_same =
      plan.passes == planned_->plan->passes && asks_for_same_hardware(next.config.run, config().run);
  if (world::all_reduce(is_same ? 1 : 0, world::Combine::min) == 0) return false;
  if (!place_again(*prepared_, plan, next.config.run)) return false;
  plan.passes.swap(planned_->plan->passes);  // the kernels refer to these very objects
  return true;
}

void MemoryRun::begin_records() {
  loop_.reset();
  recorder_.emplace(config().recording);
  loop_.emplace(config().problem, config().recording, settings_, *executor_, *recorder_);
  loop_->begin();
}

void MemoryRun::risking_the_state(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    failure_ = current_error();
    throw;
  }
}

void MemoryRun::require_usable() const {
  if (!failure_) return;
  if (failure_->kind() == ErrorKind::diverged) throw Error(*failure_);
  throw ConfigError("the simulation has no whole state, since an earlier call failed: " + failure_->cause(),
                    "reset it");
}

void MemoryRun::throw_if_diverged() {
  const Progress& progress = loop_->progress();
  if (progress.breakdown) {
    failure_ = progress.breakdown;
    throw Error(*failure_);
  }
  if (!progress.non_finite) return;
  Config& diverged = planned_->config;
  if (progress.step > 0 && diverged.instability.warning.empty())
    diverged.instability = judge_stability(diverged);
  failure_ = divergence(diverged, progress.step, *progress.non_finite);
  throw Error(*failure_);
}

void MemoryRun::require_finite() {
  require_usable();
  risking_the_state([&] { loop_->check_finite(); });
  throw_if_diverged();
}

void MemoryRun::advance(Index steps) {
  if (steps < 0) throw ConfigError(fmt::format("the number of steps must be at least 0, not {}", steps));
  require_usable();
  const Progress& progress = loop_->progress();
  const bool was_finished = finished();
  risking_the_state([&] {
    loop_->resume();
    loop_->run_until(progress.step + std::min(steps, limits::kSteps - progress.step));
    loop_->collect_probe_rows();
  });
  throw_if_diverged();
  if (progress.status == Status::interrupted) {
    throw Error(ErrorKind::interrupted,
                fmt::format("stopped by {} at step {}", progress.stopped_by, progress.step));
  }
  if (!was_finished) warn_if_never_stopped(config(), progress);
}

const MemoryRecorder& MemoryRun::records() const {
  if (!recorder_) require_usable();
  return recorder_.value();
}

std::vector<std::string> MemoryRun::field_names() const {
  std::vector<std::string> names;
  for (const Field& each : config().problem.fields) {
    if (!each.scratch) names.push_back(each.name);
  }
  return names;
}

const Field& MemoryRun::field(std::string_view name) const {
  place_of(name, field_names(), "stored field");
  return config().problem.fields[field_number(config().problem, name)];
}

int MemoryRun::number_of(std::string_view name, int level) const {
  require_level(name, level, field(name).past_levels);
  return field_number(config().problem, name);
}

NdArray MemoryRun::read_whole(std::string_view name, int level) {
  if (world::size() == 1) return read_block(name, level).values;
  const int number = number_of(name, level);
  require_finite();
  const Grid& grid = config().problem.grid;
  const int channels = field(name).channels;
  std::optional<NdArray> whole;
  world::agree([&] {
    const std::span<double> values = whole.emplace(field_shape(grid.shape, channels)).values();
    std::ranges::fill(values, 0.0);
    const BoxCopy::Index4 strides = interleaved_strides(grid.box(), channels);
    const Box block = executor_->block();
    executor_->read(number, level, block, &values[offset_of(block.lo, strides)], strides);
  });
  combine_over_ranks(whole->values());
  return *whole;
}

Simulation::Block MemoryRun::read_block(std::string_view name, int level) {
  const int number = number_of(name, level);
  require_finite();
  const Box block = executor_->block();
  const NdArray values(field_shape(block.extent(), field(name).channels));
  executor_->read(number, level, block, values.values());
  return {block.lo, values};
}

void MemoryRun::write(std::string_view name, int level, const ArrayView& values) {
  require_usable();
  int number = 0;
  BoxCopy::Index4 strides{};
  world::agree([&] {
    number = number_of(name, level);
    const Extents given = strides_of(values);
    if (given.empty()) return;
    if (const Extents shape = field_shape(config().problem.grid.shape, field(name).channels);
        values.shape != shape) {
      throw ConfigError(fmt::format("{} has the shape {}, but the array has {}", in_quotes(name),
                                    shape_text(shape), shape_text(values.shape)));
    }
    strides = {given.size() > 3 ? given[3] : 0, given[kZ], given[kY], given[kX]};
  });
  risking_the_state([&] {
    const Box block = executor_->block();
    executor_->write(number, level, block, values.data + offset_of(block.lo, strides), strides);
    note_change();
  });
  throw_if_diverged();
}

void MemoryRun::note_change() {
  loop_->note_changed_fields();
  if (step() == 0) begin_records();  // so that the first rows are of the values that the run starts from
}

// The declared ones come first.
std::vector<std::string> MemoryRun::scalar_names() const {
  std::vector<std::string> names;
  for (const Scalar& each : config().problem.scalars) {
    if (each.kind == Scalar::Kind::declared) names.push_back(each.name);
  }
  return names;
}

double MemoryRun::scalar(std::string_view name) const {
  require_usable();
  return executor_->scalar(static_cast<int>(place_of(name, scalar_names(), "scalar")));
}

void MemoryRun::set_scalar(std::string_view name, double value) {
  require_usable();
  const auto number = static_cast<int>(place_of(name, scalar_names(), "scalar"));
  if (world::size() > 1) require_same_on_all_ranks({{std::string(name), fmt::format("{}", value), {}}});
  if (!std::isfinite(value))
    throw ConfigError(fmt::format("the scalar {} must be finite, not {}", in_quotes(name), value));
  risking_the_state([&] {
    executor_->set_scalar(number, value);
    note_change();
  });
  throw_if_diverged();
}

void MemoryRun::save(const std::filesystem::path& file) {
  require_finite();
  const std::string text = text_as_run(config());
  StateSaver{config().problem, text, {}}.save_checkpoint(file, *executor_);
}

}  // namespace fp64sim
