#include "library/run/memory_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/ir/frames/feed.hpp"
#include "io/state/states.hpp"
#include "kernels/cuda/driver/foreign_memory.hpp"
#include "library/agreement.hpp"
#include "library/arrays.hpp"
#include "library/gpu_arrays.hpp"
#include "library/run/starting.hpp"

namespace fp64sim {

void MemoryRun::attach() {
  if (instance_) instance_->attach();
}

void MemoryRun::detach() noexcept {
  if (instance_) instance_->detach();
}

void MemoryRun::start(Config config, const RunState* state) {
  const WaitStopper stopper({});
  config.run.walltime_seconds.reset();                    // it is for runs that can continue from a folder
  if (!world::is_one_process()) agreed_identity(config);  // which compares the processes' input arrays
  world::agree([&] { require_enough_frames(config.problem, {config.problem.time.dt}); });
  auto next = std::make_unique<Config>(std::move(config));
  std::optional<Plan> plan;
  if (instance_) {
    plan.emplace(instance_->plan_for(next->problem, next->recording));
    instance_->require_room(*plan, next->run);
  }

  failure_.reset();
  history_.reset();
  is_changed_ = has_gone_back_ = false;
  loop_.reset();
  recorder_.reset();
  config_.swap(next);  // the old one lives until the instance has let go of it
  try {
    if (instance_) {
      instance_->bind(std::move(plan).value(), config_->run);
    } else {
      instance_.emplace(*config_);
    }
    log_gpus_of_ranks(instance_->gpu());
    initialize(*config_, instance_->allocate());
    settings_ = {{config_->problem.time.dt}, false, instance_->placement().depth, {}, show_};
    executor().set_time(settings_.clock, settings_.clock.at(0));
    state != nullptr ? go_to(*state) : begin_records();
  } catch (const std::exception&) {
    failure_ = current_error();
    if (next && failure_->kind() == ErrorKind::config) {
      loop_.reset();
      recorder_.reset();
      refused_ = std::exchange(config_, std::move(next));
    }
    throw;
  }
  refused_.reset();
  throw_if_diverged();
}

void MemoryRun::begin_records() {
  loop_.reset();
  recorder_.emplace(config().recording);
  loop_.emplace(config().problem, config().recording, settings_, executor(), *recorder_);
  loop_->begin();
}

void MemoryRun::risking_the_state(const std::function<void()>& work) {
  try {
    work();
  } catch (const FramesFailed&) {
    throw;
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
  failure_ = divergence(config(), progress.step, *progress.non_finite);
  throw Error(*failure_);
}

void MemoryRun::prepare_to_read(bool needs_refresh) {
  require_usable();
  risking_the_state([&] {
    loop_->check_finite();
    if (needs_refresh) executor().refresh();
  });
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
  const int number = number_of(name, level);
  prepare_to_read(is_refreshed(config().problem, number));
  const Grid& grid = config().problem.grid;
  const int channels = field(name).channels;
  return assembled_array(field_shape(grid.shape, channels), [&](const NdArray& array) {
    const View whole{array.values().data(), grid.box(), interleaved_strides(grid.box(), channels)};
    world::agree([&] { executor().read(number, level, whole.part(executor().block())); });
  });
}

// Several ranks put it together on the host.
NdArray MemoryRun::read_on_device(std::string_view name, int level) {
  require_usable();
  const std::optional<int> gpu = instance_.value().backend().gpu_ordinal();
  if (!gpu || world::size() > 1) {
    const NdArray whole = read_whole(name, level);
    return gpu && (world::is_root() || !world::is_one_process()) ? moved_to(whole.view(), gpu) : whole;
  }
  const int number = number_of(name, level);
  prepare_to_read(is_refreshed(config().problem, number));
  const Box cells = config().problem.grid.box();
  const int channels = field(name).channels;
  const NdArray array(field_shape(cells.extent(), channels), gpu);
  executor().read(number, level,
                  {array.values().data(), cells, interleaved_strides(cells, channels), Location::device});
  executor().wait();
  return array;
}

Simulation::Block MemoryRun::read_block(std::string_view name, int level) {
  if (world::is_one_process()) return {{}, read_whole(name, level)};
  const int number = number_of(name, level);
  prepare_to_read(is_refreshed(config().problem, number));
  const Box block = executor().block();
  const NdArray values(field_shape(block.extent(), field(name).channels));
  executor().read(number, level, block, values.values());
  return {block.lo, values};
}

MemoryRun::FieldWriter MemoryRun::writer_of(std::string_view name, ArrayView values) {
  std::optional<NdArray> on_host;
  if (values.read || (values.gpu && values.gpu != instance_.value().backend().gpu_ordinal()))
    values = {on_host.emplace(moved_to(values, {})).values().data(), values.shape, {}, values.labels};
  if (values.gpu) cuda::wait_for_default_stream(*values.gpu);
  const Box cells = config().problem.grid.box();
  ConstView whole{values.data, cells, {}, values.gpu ? Location::device : Location::host};
  const ArrayView ordered = by_its_labels(values, name);
  if (const Extents given = strides_of(ordered); !given.empty()) {
    if (const Extents shape = field_shape(cells.extent(), field(name).channels); ordered.shape != shape) {
      throw ConfigError(fmt::format("{} has the shape {}, but the array has {}", in_quotes(name),
                                    shape_text(shape), shape_text(ordered.shape)));
    }
    whole.strides = {given.size() > 3 ? given[3] : 0, given[kZ], given[kY], given[kX]};
  }
  return [this, whole, on_host](int number, int level) {
    executor().write(number, level, whole.part(executor().block()));
    if (whole.location == Location::device) executor().wait();
  };
}

void MemoryRun::write(std::string_view name, int level, const ArrayView& values) {
  require_usable();
  int number = 0;
  FieldWriter write_field;
  world::agree([&] {
    number = number_of(name, level);
    if (field(name).feed) {
      throw ConfigError(
          fmt::format("{} gets its values from frames, so it cannot be assigned to", in_quotes(name)),
          "reset the simulation with other frames");
    }
    write_field = writer_of(name, values);
  });
  risking_the_state([&] {
    write_field(number, level);
    note_change();
  });
  throw_if_diverged();
}

void MemoryRun::note_change() {
  is_changed_ = true;
  forget_history();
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

double MemoryRun::scalar(std::string_view name) {
  require_usable();
  const auto number = static_cast<int>(place_of(name, scalar_names(), "scalar"));
  if (is_refreshed_scalar(config().problem, number)) prepare_to_read(true);
  return executor().scalar(number);
}

void MemoryRun::set_scalar(std::string_view name, double value) {
  require_usable();
  const auto number = static_cast<int>(place_of(name, scalar_names(), "scalar"));
  if (world::size() > 1) require_same_on_all_ranks({{std::string(name), fmt::format("{}", value), {}}});
  if (!std::isfinite(value))
    throw ConfigError(fmt::format("the scalar {} must be finite, not {}", in_quotes(name), value));
  risking_the_state([&] {
    executor().set_scalar(number, value);
    note_change();
  });
  throw_if_diverged();
}

void MemoryRun::save(const std::filesystem::path& file) {
  prepare_to_read(true);
  const std::string text = text_as_run(config());
  StateSaver{config().problem, text, {}}.save_checkpoint(file, executor());
}

}  // namespace fp64sim
