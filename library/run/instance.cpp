#include "library/run/instance.hpp"

#include <fmt/core.h>
#include <omp.h>

#include <array>
#include <span>
#include <string>
#include <utility>

#include "engine/backend/accelerator.hpp"
#include "engine/backend/compiling.hpp"
#include "engine/core/log.hpp"
#include "engine/core/memory.hpp"
#include "engine/core/timings.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/placement/coarse_placement.hpp"
#include "engine/exec/placement/rank_count.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/hoist/hoisted.hpp"
#include "library/hardware/cores.hpp"

namespace fp64sim {
namespace {

constexpr double kMostBytesOfAnyNode = 1e15;

bool holds_on_all_ranks(bool holds) { return world::all_reduce(holds ? 1 : 0, world::Combine::min) == 1; }

bool asks_for_same_hardware(const RunSettings& a, const RunSettings& b) {
  return a.backend == b.backend && a.devices == b.devices && a.threads == b.threads;
}

bool is_too_small_for_gpu(const Plan& plan, const RunSettings& settings) {
  return settings.leaves_gpu_if_small && !could_gain_from_a_device(plan);
}

bool has_same_layout(const Placement& a, const Placement& b) {
  return a.halo == b.halo && a.wrapped == b.wrapped && a.decomposition.shape() == b.decomposition.shape() &&
         a.decomposition.split() == b.decomposition.split();
}

Placement agreed_placement(const Plan& plan, Backend& backend, int ranks,
                           const std::optional<Index3>& split) {
  std::optional<Placement> placement;
  world::agree([&] { placement = place(plan, backend, ranks, split); });
  const auto least = static_cast<int>(world::all_reduce(placement.value().depth, world::Combine::min));
  if (world::all_reduce(placement.value().depth, world::Combine::max) != least) {
    world::agree([&] { placement = place(plan, backend, ranks, split, least); });
  }
  return placement.value();
}

// Hoisted fields only save time, so they must leave room for all else. A gradient needs more, for its states.
bool has_room_to_hoist(const Plan& plan, const Backend& backend, const Placement& placement) {
  const double share = plan.has_way_back() ? 0.5 : 0.8;
  const int sharers = backend.on_host() ? world::node_size() : 1;
  auto room = static_cast<double>(backend.free_bytes());
  // Threads' stacks and heaps take much address space, but little memory.
  if (backend.on_host()) room = std::min(room, static_cast<double>(unused_address_space()) / 2);
  return holds_on_all_ranks(placement.bytes * sharers <= share * room);
}

// With `has_fallback` it is the machine that fails, so that the next backend is tried.
void require_memory(const Grid& grid, const Backend& backend, const Placement& placement, bool has_fallback,
                    double bytes_to_free = 0) {
  const int sharers = backend.on_host() ? world::node_size() : 1;
  const double needed = placement.bytes * sharers;
  const auto free = static_cast<double>(backend.free_bytes()) + bytes_to_free * sharers;
  if (needed <= free) return;
  const std::string cause =
      fmt::format("a grid of {} needs {} of memory on each {}, but {} is free", shape_text(grid.shape),
                  format_si(needed, "B"), backend.on_host() ? "node" : "GPU", format_si(free, "B"));
  if (has_fallback) throw MachineError(cause);
  throw ConfigError(grid.where, cause,
                    fmt::format("use a smaller grid, or more {}; `fp64sim check CONFIG --ranks N` shows each "
                                "rank's share",
                                backend.on_host() ? "nodes" : "GPUs"));
}

void report_fallback(const BackendKind& failed, const BackendKind& next, const Error& error,
                     const RunSettings& settings) {
  const std::string& cause = error.cause();
  const std::string& hint = error.hint();
  if (failed.on_device) {
    const cuda::Survey survey = cuda::survey_gpus();
    const bool is_unexpected = survey.visible > 0 || survey.is_lost_to_fork;
    const bool may_have_one = survey.driver_works || !survey.gpus.empty() || cuda::has_nvidia_hardware();
    (settings.devices ? log::warning
                      : (is_unexpected ? log::notice : (may_have_one ? log::info : log::detail)))(
        "not using a GPU: " + cause.substr(0, cause.find('\n')) +
        (is_unexpected && !hint.empty() ? "; " + hint : ""));
  } else {
    log::warning(fmt::format("falling back from {} to the far slower {} backend: {}{}{}", failed.name,
                             next.name, cause, hint.empty() ? "" : "\n  ", hint));
  }
}

}  // namespace

Instance::Instance(const Problem& problem, const Recording& recording, const RunSettings& settings,
                   Purpose purpose, std::optional<int> planned_ranks)
    : settings_(settings), purpose_(purpose), planned_ranks_(planned_ranks) {
  plan_.emplace(plan_for(problem, recording));
  choose_backend();
}

Executor& Instance::allocate() { return executor_.emplace(plan(), placement(), backend(), kernels_); }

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

void Instance::require_room(const Plan& next, const RunSettings& settings) const {
  world::agree([&] {
    if (!executor_ || !asks_for_same_hardware(settings, settings_)) return;
    const Grid& grid = next.problem.grid;
    if (grid.shape == plan().problem.grid.shape || (!backend_->on_host() && settings.backend == kAutoBackend))
      return;
    require_memory(grid, *backend_, place(next, *backend_, world::size(), settings.decomposition), false,
                   placement().bytes);
  });
}

void Instance::bind(Plan plan, const RunSettings& settings) {
  // First, so that the code which the executor and the kernels let go of stays loaded for the new plan.
  if (backend_ && backend_->accelerator() != nullptr) backend_->accelerator()->forget_plan();
  executor_.reset();
  const bool has_outgrown_cpu = has_left_gpu_ && !is_too_small_for_gpu(plan, settings);
  if (!holds_on_all_ranks(asks_for_same_hardware(settings, settings_) && !has_outgrown_cpu)) end_backend();
  settings_ = settings;
  if (holds_on_all_ranks(!kernels_.empty() && plan.passes == plan_.value().passes)) {
    plan.passes.swap(plan_.value().passes);  // the kernels refer to these very objects
  } else {
    kernels_.clear();
  }
  plan_.emplace(std::move(plan));

  if (!backend_) return choose_backend();
  try {
    place_on_ranks();
    compile();
  } catch (const AgreedError& error) {
    if (error.kind() != ErrorKind::machine || (settings_.backend != kAutoBackend && !backend_->on_host()))
      throw;
    end_backend();
    choose_backend();
  }
}

void Instance::attach() {
  if (!backend_) return;
  omp_set_num_threads(threads_);
  backend_->attach();
}

void Instance::detach() noexcept {
  if (executor_) executor_->finish_reading();  // the caller may now use HDF5 itself, or fork
  if (backend_) backend_->detach();
}

void Instance::choose_backend() {
  const Cores cores = count_cores();
  threads_ = settings_.threads.value_or(cores.threads);
  omp_set_num_threads(threads_);
  const std::span<const BackendKind> kinds = backends_to_try(settings_.backend);
  has_left_gpu_ = is_too_small_for_gpu(plan(), settings_);
  for (std::size_t i = 0; !backend_; ++i) {
    if (kinds[i].on_device && has_left_gpu_) continue;
    try {
      start_backend(kinds[i]);
    } catch (const AgreedError& error) {
      if (error.kind() != ErrorKind::machine || i + 1 == kinds.size()) throw;
      report_fallback(kinds[i], kinds[i + 1], error, settings_);
    }
  }
  if (cores.idle > 0 && backend_->on_host()) {
    log::notice(
        fmt::format("mpirun has bound the ranks so that {} of this node will stay idle; give it "
                    "`--bind-to none` to use them all",
                    counted(cores.idle, "core")));
  }
}

// A run needs no compiler. `check` says what a run would do, unless it is told to compile for one backend.
void Instance::start_backend(const BackendKind& kind) {
  constexpr std::array kByPurpose{Compiling::when_it_pays, Compiling::first, Compiling::tuned_first};
  try {
    start_backend(kind, kByPurpose[static_cast<int>(purpose_)]);
  } catch (const AgreedError& error) {
    const bool may_interpret =
        purpose_ == Purpose::run || (purpose_ == Purpose::check && settings_.backend == kAutoBackend);
    if (error.kind() != ErrorKind::machine || !kind.compiles_if_it_can || !may_interpret) throw;
    start_backend(kind, Compiling::never);
    log::warning(fmt::format("falling back from compiled kernels to the slower interpreter: {}{}{}",
                             error.cause(), error.hint().empty() ? "" : "\n  ", error.hint()));
  }
}

// A backend that fails on one rank is kept by none.
void Instance::start_backend(const BackendKind& kind, Compiling compiling) {
  try {
    agree_sharing_signals([&] {
      if (kind.on_device) gpu_ = choose_gpu(settings_.devices, settings_.devices_where);
      backend_ = kind.make(threads_, gpu_ ? gpu_->ordinal.value() : 0, compiling);
    });
    place_on_ranks();
    compile();
  } catch (const std::exception&) {
    end_backend();
    throw;
  }
}

void Instance::end_backend() {
  kernels_.clear();
  backend_.reset();
  gpu_.reset();
}

void Instance::place_on_ranks() {
  Placement next =
      agreed_placement(plan(), *backend_, planned_ranks_.value_or(world::size()), settings_.decomposition);
  const bool has_hoisted_fields = plan().hoisted && !plan().hoisted->fields.empty();
  if (has_hoisted_fields && !planned_ranks_ && !has_room_to_hoist(plan(), *backend_, next)) {
    log::detail("to save memory, values that do not change are computed in each step");
    kernels_.clear();
    plan_.emplace(make_plan(plan().problem, plan().recording, {}, true));
    return place_on_ranks();
  }
  if (!kernels_.empty() && !has_same_layout(next, placement())) kernels_.clear();
  const bool is_known_to_fit = !kernels_.empty() && next.bytes <= placement().bytes;
  world::agree([&] {
    if (planned_ranks_ || is_known_to_fit) return;
    require_memory(plan().problem.grid, *backend_, next,
                   !backend_->on_host() && settings_.backend == kAutoBackend);
  });
  placement_ = std::move(next);
}

void Instance::compile() {
  const timings::Claim timed(timings::kCompiling);
  agree_sharing_signals([&] {
    if (!plan().ffts.empty()) backend_->compile_transform();
    if (!plan().transform_solves.empty()) backend_->compile_real_transform();
    if (placement().bytes > kMostBytesOfAnyNode) {  // only `check` gets here with such a grid
      kernels_ = backend_->compile(plan().passes);
      return;
    }
    if (placement().fuses) {
      Accelerator& accelerator = *backend_->accelerator();
      KernelNeeds needs = kernel_needs(plan(), placement(), accelerator);
      if (kernels_.empty()) needs.passes = plan().passes;
      accelerator.compile_ahead(needs);
    }
    if (kernels_.empty())
      kernels_ = backend_->compile_for(plan().passes, placement().layout(planned_ranks_ ? 0 : world::rank()));
  });
}

}  // namespace fp64sim
