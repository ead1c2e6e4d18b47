#include "library/run/prepare.hpp"

#include <fmt/core.h>
#include <omp.h>

#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/communicator.hpp"
#include "library/hardware/backends.hpp"
#include "library/hardware/cores.hpp"

namespace fp64sim {
namespace {

constexpr double kMostBytesOfAnyNode = 1e15;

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

void require_memory(const Grid& grid, const Backend& backend, const Placement& placement) {
  const int sharers = backend.on_host() ? world::node_size() : 1;
  const double needed = placement.bytes * sharers;
  const auto free = static_cast<double>(backend.free_bytes());
  if (needed <= free) return;
  throw ConfigError(
      grid.where,
      fmt::format("a grid of {} needs {} of memory on each {}, but {} is free", shape_text(grid.shape),
                  format_si(needed, "B"), backend.on_host() ? "node" : "GPU", format_si(free, "B")),
      fmt::format("use a smaller grid, or more {}; `fp64sim check CONFIG --ranks N` shows each "
                  "rank's share",
                  backend.on_host() ? "nodes" : "GPUs"));
}

// `kernels` are either none, or those of the plan's passes for this layout.
void compile_missing(const Plan& plan, Backend& backend, const Placement& placement, int rank,
                     std::vector<std::unique_ptr<Kernel>>& kernels) {
  agree_sharing_signals([&] {
    if (!plan.ffts.empty()) backend.compile_transform();
    if (placement.bytes > kMostBytesOfAnyNode) {  // only `check` gets here with such a grid
      kernels = backend.compile(plan.passes);
      return;
    }
    if (kernels.empty()) kernels = backend.compile_for(plan.passes, placement.layout(rank));
    if (!placement.fuses) return;
    for (const auto& [fusion, share] : estimate_step(plan, placement, *backend.accelerator()).fusions)
      backend.accelerator()->compile(fusion, placement.layout(0), share);
  });
}

bool has_same_layout(const Placement& a, const Placement& b) {
  return a.halo == b.halo && a.wrapped == b.wrapped && a.decomposition.shape() == b.decomposition.shape() &&
         a.decomposition.split() == b.decomposition.split();
}

Prepared prepare_on(const BackendKind& kind, const Plan& plan, const RunSettings& settings, int threads,
                    std::optional<int> planned_ranks) {
  std::unique_ptr<Backend> backend;
  std::optional<cuda::Gpu> gpu;
  agree_sharing_signals([&] {
    if (kind.on_device) gpu = choose_gpu(settings.devices, settings.devices_where);
    backend = kind.make(threads, gpu ? gpu->ordinal.value() : 0);
  });
  Placement placement =
      agreed_placement(plan, *backend, planned_ranks.value_or(world::size()), settings.decomposition);
  if (!planned_ranks) world::agree([&] { require_memory(plan.problem.grid, *backend, placement); });
  std::vector<std::unique_ptr<Kernel>> kernels;
  compile_missing(plan, *backend, placement, planned_ranks ? 0 : world::rank(), kernels);
  return {std::move(backend), std::move(placement), std::move(kernels), threads, gpu};
}

Prepared prepare_on_best(const Plan& plan, const RunSettings& settings, int threads,
                         std::optional<int> planned_ranks) {
  const std::span<const BackendKind> kinds = backends_to_try(settings.backend);
  for (std::size_t i = 0; i + 1 < kinds.size(); ++i) {
    try {
      return prepare_on(kinds[i], plan, settings, threads, planned_ranks);
    } catch (const AgreedError& error) {
      if (error.kind() != ErrorKind::machine) throw;
      const std::string& cause = error.cause();
      const std::string& hint = error.hint();
      if (kinds[i].on_device) {
        (settings.devices ? log::warning
                          : log::info)("not using a GPU: " + cause.substr(0, cause.find('\n')));
      } else {
        log::warning(fmt::format("falling back from {} to the far slower {} backend: {}{}{}", kinds[i].name,
                                 kinds[i + 1].name, cause, hint.empty() ? "" : "\n  ", hint));
      }
    }
  }
  return prepare_on(kinds.back(), plan, settings, threads, planned_ranks);
}

}  // namespace

Plan agreed_plan(const Config& config) {
  std::optional<Plan> plan;
  world::agree([&] { plan.emplace(make_plan(config.problem, config.recording)); });
  return std::move(plan).value();
}

void prepare_again(Prepared& prepared, const Plan& plan, const RunSettings& settings) {
  Placement placement = agreed_placement(plan, *prepared.backend, world::size(), settings.decomposition);
  if (!has_same_layout(placement, prepared.placement)) prepared.kernels.clear();
  world::agree([&] {
    if (prepared.kernels.empty() || placement.bytes > prepared.placement.bytes)
      require_memory(plan.problem.grid, *prepared.backend, placement);
  });
  prepared.placement = std::move(placement);
  compile_missing(plan, *prepared.backend, prepared.placement, world::rank(), prepared.kernels);
}

Prepared prepare(const Plan& plan, const RunSettings& settings, std::optional<int> planned_ranks) {
  const Cores cores = count_cores();
  const int threads = settings.threads.value_or(cores.threads);
  omp_set_num_threads(threads);
  Prepared prepared = prepare_on_best(plan, settings, threads, planned_ranks);
  if (cores.idle > 0 && prepared.backend->on_host()) {
    log::notice(
        fmt::format("mpirun has bound the ranks so that {} of this node will stay idle; give it "
                    "`--bind-to none` to use them all",
                    counted(cores.idle, "core")));
  }
  return prepared;
}

}  // namespace fp64sim
