#include "library/report/check_report.hpp"

#include <algorithm>

#include "engine/exec/frames/frame_reader.hpp"
#include "engine/exec/placement/halo_traffic.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/exec/points/points.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/ir/weights.hpp"
#include "engine/loop/gradient/budget.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/print_plan.hpp"
#include "io/records/disk_need.hpp"
#include "io/state/restart.hpp"
#include "io/state/states.hpp"
#include "library/agreement.hpp"
#include "library/configure.hpp"
#include "library/hardware/rank_choice.hpp"
#include "library/run/instance.hpp"
#include "library/team.hpp"

namespace fp64sim {
namespace {

void report_problem(const Plan& plan, const Clock& clock, CheckReport& report) {
  const Problem& problem = plan.problem;
  report.shape = problem.grid.shape;
  report.spacing = problem.grid.spacing;
  report.origin = problem.grid.origin;
  if (!problem.time.varies) report.dt = clock.dt;
  report.first_step = clock.first_step;
  report.last_step = problem.time.last_step(clock);
  for (std::size_t i = 0; i < problem.fields.size(); ++i) {
    const Field& field = problem.fields[i];
    if (field.hidden) continue;
    const char* const changing = field.feed ? "frames" : "written";
    report.fields.push_back({field.name, field.scratch ? "scratch" : (field.written ? changing : "static"),
                             field.channels, field.past_levels, plan.fields[i].reach});
  }
  for (const Scalar& scalar : problem.scalars) {
    if (scalar.kind == Scalar::Kind::declared) report.scalars.push_back({scalar.name, scalar.start});
  }
  for (const Stencil& stencil : problem.stencils) {
    if (stencil.hidden) continue;
    report.stencils.push_back({stencil.name, stencil.shape, stencil.inputs, stencil.outputs,
                               non_zero_weights(stencil), stencil.method == Method::fft});
  }
  for (const Solver& solver : problem.solvers) {
    std::string names;
    for (const int unknown : solver.unknowns)
      names += (names.empty() ? "" : ", ") + problem.fields[unknown].name;
    report.solvers.push_back({names, solver.method, solver.grids, solver.memory});
  }
}

void report_schedule(const Instance& instance, CheckReport& report) {
  const Plan& plan = instance.plan();
  const Placement& placement = instance.placement();
  report.backend = instance.backend().name();
  report.device = instance.backend().description();
  report.threads = instance.threads();
  report.ranks = placement.decomposition.ranks();
  report.decomposition = placement.decomposition.split();
  report.block = placement.decomposition.block(0).extent();
  report.halo = placement.halo;
  report.depth = std::max(placement.depth, 1);
  report.depth_reason = placement.depth_reason.empty() ? "the backend's choice" : placement.depth_reason;
  if (!placement.fuses) return;
  const StepEstimate fused = estimate_step(plan, placement, *instance.backend().accelerator());
  report.fusion = {fused.launches, fused.bytes_per_cell, std::ssize(placement.slots) - std::ssize(plan.slots),
                   fused.obstacle.empty() ? std::nullopt : std::optional<std::string>(fused.obstacle)};
}

// After `report_problem`, which finds the steps.
void report_costs(const Instance& instance, CheckReport& report) {
  const Plan& plan = instance.plan();
  const Placement& placement = instance.placement();
  const HaloTraffic traffic = halo_traffic(plan, placement);
  report.traffic = {traffic.bytes,      traffic.messages,      traffic.sweeps_per_step,
                    traffic.overlapped, traffic.repeated_work, traffic.reductions_per_step};
  double cells = 1;  // of a grid that is only planned for, which may overflow an integer
  for (const Index length : plan.problem.grid.shape) cells *= static_cast<double>(length);
  const StepCost cost = step_cost(plan);
  report.has_loops = cost.has_loops;
  report.flops_per_step = static_cast<double>(cost.flops) * cells;
  report.bytes_per_step = static_cast<double>(cost.bytes) * cells;
  report.probe_bytes = probe_bytes(plan.problem, plan.recording);
  const auto padded_cells = placement.decomposition.block(0).grown(placement.halo).extent();
  for (const Slot& slot : placement.slots) {
    if (!slot.hoisted) continue;
    double bytes = 8.0 * slot.channels;
    for (const Index length : padded_cells) bytes *= static_cast<double>(length);
    report.hoisted_bytes += bytes;
  }
  report.frame_bytes = bytes_to_read_frames(plan.problem, placement);
  report.are_frames_apart = !instance.backend().on_host();
  report.memory_bytes_per_rank = placement.bytes + report.probe_bytes + report.input_bytes;
  report.background_bytes_per_rank =
      background_bytes(plan.problem, plan.recording, placement.decomposition.ranks());
  report.free_bytes = instance.backend().free_bytes();
  const DiskNeed need = disk_need(plan.problem, plan.recording, report.first_step, report.last_step);
  report.disk = {need.total(), need.checkpoints, need.snapshots, need.images, need.tables};
}

// Ranks that are only planned for have the memory that the config gives them, whatever is free here.
void report_gradient(const Instance& instance, bool is_planned, CheckReport& report) {
  const Gradient& gradient = instance.plan().problem.gradient.value();
  const int sharers = instance.backend().on_host() ? world::node_size() : 1;
  const double free = static_cast<double>(report.free_bytes) / sharers - instance.placement().bytes;
  const Budget budget(instance.plan(), instance.placement(),
                      is_planned && gradient.memory ? HUGE_VAL : std::max(free, 0.0), false);
  if (!is_planned || gradient.memory) budget.require_room();
  report.gradient = {budget.memory, budget.state, budget.step, budget.is_exact, std::nullopt};
  if (report.last_step && budget.room().free >= budget.step)
    report.gradient->repeated_steps = repeated_steps(*report.last_step, budget.room());
}

}  // namespace

CheckReport check_run(const RunRequest& request) {
  Config config = configure(request);
  std::optional<Origin> origin;
  world::on_root([&] {
    if (const auto& file = request.folder.restart)
      origin = read_origin(*file, RunFolder({}, false), config.problem);
    require_enough_frames(config.problem, clock_from(origin, config.problem));
  });
  std::optional<int> planned_ranks = config.run.ranks;
  const int team_size = planned_ranks ? 1 : choose_team_size(config, Caller::command);
  const std::optional<Index3>& split = config.run.decomposition;
  if (!planned_ranks && split && world::size() * team_size == 1 && product(*split) > 1)
    planned_ranks = static_cast<int>(product(*split));
  CheckReport report;
  Team(team_size).run([&](int) {
    const Config own = config_for_each_rank(config);
    const Instance instance(own, Purpose::check, planned_ranks);
    if (team_size > 1) log_gpus_of_ranks(instance.gpu());
    world::on_root([&] {
      report_problem(instance.plan(), clock_from(origin, own.problem), report);
      report_schedule(instance, report);
      report.input_bytes = own.facts.held_bytes();
      report_costs(instance, report);
      if (own.problem.gradient) report_gradient(instance, planned_ranks.has_value(), report);
    });
  });
  return report;
}

std::string dump_compilation(const RunRequest& request) {
  const Config config = configure(request);
  std::string dump;
  world::on_root([&] {
    dump = dump_passes(config) + "\n== plan ==\n" + to_text(make_plan(config.problem, config.recording));
  });
  return dump;
}

}  // namespace fp64sim
