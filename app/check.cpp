// `fp64sim check`: a run's preparation, which leaves its kernels in the cache, and what the run would cost.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "app/commands.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/placement/halo_traffic.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/exec/points/points.hpp"
#include "engine/ir/weights.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/plan/cost.hpp"
#include "io/records/disk_need.hpp"
#include "io/state/restart.hpp"
#include "io/state/states.hpp"
#include "library/run/prepare.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

double cells_of(const Index3& shape) {
  return static_cast<double>(shape[kZ]) * static_cast<double>(shape[kY]) * static_cast<double>(shape[kX]);
}

Json disk_bytes(const Config& config, Index first_step, std::optional<Index> last_step) {
  const DiskNeed need = disk_need(config.problem, config.recording, first_step, last_step);
  return {{"total", need.total()},
          {"checkpoints", need.checkpoints},
          {"snapshots", need.snapshots},
          {"images", need.images},
          {"tables", need.tables}};
}

Json traffic_of(const Plan& plan, const Placement& placement) {
  const HaloTraffic traffic = halo_traffic(plan, placement);
  return {{"bytes_per_sweep", traffic.bytes},           {"messages_per_sweep", traffic.messages},
          {"sweeps_per_step", traffic.sweeps_per_step}, {"overlapped_share", traffic.overlapped},
          {"repeated_work", traffic.repeated_work},     {"reductions_per_step", traffic.reductions_per_step}};
}

Json describe(const Config& config, const Plan& plan, const Prepared& prepared, const Clock& clock) {
  const Problem& problem = config.problem;
  const Placement& placement = prepared.placement;
  const StepCost cost = step_cost(plan);
  const std::optional<Index> last_step = problem.time.last_step(clock);
  const double probes = probe_bytes(problem, config.recording);
  Json json{{"shape", problem.grid.shape},    {"spacing", problem.grid.spacing},
            {"origin", problem.grid.origin},  {"dt", problem.time.varies ? Json() : Json(clock.dt)},
            {"first_step", clock.first_step}, {"last_step", last_step ? Json(*last_step) : Json()},
            {"fields", Json::object()},       {"stencils", Json::object()}};
  for (std::size_t i = 0; i < problem.fields.size(); ++i) {
    const Field& field = problem.fields[i];
    if (field.hidden) continue;
    json["fields"][field.name] = {
        {"kind", field.scratch ? "scratch" : (field.written ? "written" : "static")},
        {"channels", field.channels},
        {"past_levels", field.past_levels},
        {"reach", plan.fields[i].reach}};
  }
  json["scalars"] = Json::object();
  for (const Scalar& scalar : problem.scalars) {
    if (scalar.kind == Scalar::Kind::declared) json["scalars"][scalar.name] = scalar.start;
  }
  json["solvers"] = Json::array();
  for (const Solver& solver : problem.solvers) {
    json["solvers"].push_back({{"for", problem.fields[solver.unknown].name},
                               {"method", solver.is_symmetric ? "conjugate gradients" : "BiCGStab"},
                               {"grids", solver.grids},
                               {"memory_in_fields", solver.memory}});
  }
  for (const Stencil& stencil : problem.stencils) {
    json["stencils"][stencil.name] = {{"shape", stencil.shape},
                                      {"inputs", stencil.inputs},
                                      {"outputs", stencil.outputs},
                                      {"nonzero_weights", non_zero_weights(stencil)},
                                      {"method", stencil.method == Method::fft ? "fft" : "direct"}};
  }
  json.update(
      {{"backend", prepared.backend->name()},
       {"device", prepared.backend->description()},
       {"threads", prepared.threads},
       {"ranks", placement.decomposition.ranks()},
       {"decomposition", placement.decomposition.split()},
       {"block", placement.decomposition.block(0).extent()},
       {"halo", placement.halo},
       {"depth", std::max(placement.depth, 1)},
       {"depth_reason", placement.depth_reason.empty() ? "the backend's choice" : placement.depth_reason},
       {"traffic", traffic_of(plan, placement)},
       {"has_loops", cost.has_loops},
       {"flops_per_step", static_cast<double>(cost.flops) * cells_of(problem.grid.shape)},
       {"bytes_per_step", static_cast<double>(cost.bytes) * cells_of(problem.grid.shape)},
       {"memory_bytes_per_rank", placement.bytes + probes},
       {"probe_bytes", probes},
       {"background_bytes_per_rank",
        background_bytes(problem, config.recording, placement.decomposition.ranks())},
       {"free_bytes", prepared.backend->free_bytes()},
       {"disk_bytes", disk_bytes(config, clock.first_step, last_step)}});
  if (placement.fuses) {
    const StepEstimate fused = estimate_step(plan, placement, *prepared.backend->accelerator());
    json["fusion"] = {{"launches_per_step", fused.launches},
                      {"bytes_per_cell_and_step", fused.bytes_per_cell},
                      {"spare_buffers", placement.slots.size() - plan.slots.size()},
                      {"obstacle", fused.obstacle.empty() ? Json() : Json(fused.obstacle)}};
  }
  return json;
}

void print_table(const Json& plan) {
  const auto row = [](std::string_view label, const std::string& text) {
    fmt::print("{:<10}{}\n", label, text);
  };
  const auto shape = [](const Json& value) { return shape_text(value.get<Index3>()); };
  const auto bytes = [](const Json& value) { return format_si(value.get<double>(), "B"); };
  const auto count = [](const Json& value, const char* noun) { return counted(value.get<Index>(), noun); };
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  const auto spacing = plan["spacing"].get<Real3>();
  row("grid", fmt::format("{} cells (z, y, x), spaced [{:g}, {:g}, {:g}]", shape(plan["shape"]), spacing[kZ],
                          spacing[kY], spacing[kX]));
  const bool varies = plan["dt"].is_null();
  row("time",
      fmt::format("steps {} to {}, {}", plan["first_step"].dump(),
                  plan["last_step"].is_null() ? "the one that reaches the end" : plan["last_step"].dump(),
                  varies ? "with a dt that varies" : fmt::format("dt = {:g}", plan["dt"].get<double>())));
  for (const auto& [name, start] : plan["scalars"].items())
    row("scalar", fmt::format("{}: starts at {:g}", name, start.get<double>()));
  for (const auto& [name, field] : plan["fields"].items()) {
    row("field", fmt::format("{}: {}, {}, {}, read up to {} cells away", name, text(field["kind"]),
                             count(field["channels"], "channel"), count(field["past_levels"], "past level"),
                             shape(field["reach"])));
  }
  for (const auto& [name, stencil] : plan["stencils"].items()) {
    const bool mixes = stencil["inputs"] != 1 || stencil["outputs"] != 1;
    row("stencil", fmt::format("{}: {}{}, {}{}", name, shape(stencil["shape"]),
                               mixes ? fmt::format(" from {} to {}", stencil["inputs"].dump(),
                                                   count(stencil["outputs"], "channel"))
                                     : "",
                               count(stencil["nonzero_weights"], "non-zero weight"),
                               stencil["method"] == "fft" ? ", by FFT" : ""));
  }
  for (const Json& solver : plan["solvers"]) {
    row("solve", fmt::format("for {}: {} under multigrid on {}, with the memory of {:.1f} fields",
                             text(solver["for"]), text(solver["method"]), count(solver["grids"], "grid"),
                             solver["memory_in_fields"].get<double>()));
  }
  row("backend", fmt::format("{} ({})", text(plan["backend"]), text(plan["device"])));
  row("split", fmt::format("{} as {}, in blocks of up to {}", count(plan["ranks"], "rank"),
                           shape(plan["decomposition"]), shape(plan["block"])));
  row("halo", shape(plan["halo"]));
  row("depth", fmt::format("{} per sweep: {}", count(plan["depth"], "step"), text(plan["depth_reason"])));
  if (const Json& traffic = plan["traffic"]; traffic["sweeps_per_step"] > 0) {
    row("traffic",
        fmt::format("a rank sends up to {} in {:.3g} messages per sweep, and has {:.3g} such sweeps per step",
                    bytes(traffic["bytes_per_sweep"]), traffic["messages_per_sweep"].get<double>(),
                    traffic["sweeps_per_step"].get<double>()));
  }
  if (plan.contains("fusion")) {
    const Json& fusion = plan["fusion"];
    row("fusion", fmt::format("launches per step: {:.3g}, moving {:.3g} bytes per cell{}",
                              fusion["launches_per_step"].get<double>(),
                              fusion["bytes_per_cell_and_step"].get<double>(),
                              fusion["obstacle"].is_null()
                                  ? ""
                                  : "; a sweep takes several, since " + text(fusion["obstacle"])));
  }
  row("per step",
      fmt::format("{}, and {} of memory traffic before fusing{}",
                  format_si(plan["flops_per_step"].get<double>(), "FLOP"), bytes(plan["bytes_per_step"]),
                  plan["has_loops"] == true ? ", with one pass of each loop" : ""));
  row("memory", fmt::format("{} per rank{}; {} is free here", bytes(plan["memory_bytes_per_rank"]),
                            plan["probe_bytes"] == 0
                                ? ""
                                : fmt::format(", with about {} for probes", bytes(plan["probe_bytes"])),
                            bytes(plan["free_bytes"])));
  row("", fmt::format("and {} on the host, if that fits, to write files in the background",
                      bytes(plan["background_bytes_per_rank"])));
  const Json& disk = plan["disk_bytes"];
  row("disk", fmt::format("{} {}: checkpoints {}, snapshots {}, images {}, tables about {}",
                          varies ? "at least" : "up to", bytes(disk["total"]), bytes(disk["checkpoints"]),
                          bytes(disk["snapshots"]), bytes(disk["images"]), bytes(disk["tables"])));
}

}  // namespace

ExitCode check_command(const CheckOptions& options) {
  const Config config = configure(options.run);
  std::optional<Origin> origin;
  world::on_root([&] {
    if (options.run.restart) origin = read_origin(*options.run.restart, RunFolder({}, false), config.problem);
  });
  std::optional<int> ranks;
  if (options.ranks > 0) {
    ranks = options.ranks;
  } else if (config.run.decomposition && world::size() == 1 && product(*config.run.decomposition) > 1) {
    ranks = static_cast<int>(product(*config.run.decomposition));
  }
  const Plan plan = agreed_plan(config);
  const Prepared prepared = prepare(plan, config.run, ranks);
  world::on_root([&] {
    const Json json = describe(config, plan, prepared, clock_from(origin, config.problem));
    if (options.json) {
      fmt::print("{}\n", json.dump(2));
    } else {
      print_table(json);
    }
  });
  return ExitCode::success;
}

}  // namespace fp64sim
