// `fp64sim check`: what a run would do and need.
#include <fmt/core.h>

#include <algorithm>

#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/check_report.hpp"
#include "library/report/gradient_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

Json problem_json(const CheckReport& report) {
  Json json{{"shape", report.shape},           {"spacing", report.spacing},
            {"origin", report.origin},         {"dt", or_null(report.dt)},
            {"first_step", report.first_step}, {"last_step", or_null(report.last_step)},
            {"fields", Json::object()},        {"stencils", Json::object()},
            {"scalars", Json::object()},       {"solvers", Json::array()}};
  for (const CheckReport::Field& field : report.fields) {
    json["fields"][field.name] = {{"kind", field.kind},
                                  {"channels", field.channels},
                                  {"past_levels", field.past_levels},
                                  {"reach", field.reach}};
  }
  for (const CheckReport::Stencil& stencil : report.stencils) {
    json["stencils"][stencil.name] = {{"shape", stencil.shape},
                                      {"inputs", stencil.inputs},
                                      {"outputs", stencil.outputs},
                                      {"nonzero_weights", stencil.nonzero_weights},
                                      {"method", stencil.by_fft ? "fft" : "direct"}};
  }
  for (const auto& [name, start] : report.scalars) json["scalars"][name] = start;
  for (const CheckReport::Solver& solver : report.solvers) {
    json["solvers"].push_back({{"for", solver.unknown},
                               {"method", solver.method},
                               {"grids", solver.grids},
                               {"memory_in_fields", solver.memory_in_fields}});
  }
  return json;
}

void print_check_json(const CheckReport& report) {
  const CheckReport::Traffic& traffic = report.traffic;
  const CheckReport::DiskBytes& disk = report.disk;
  Json json = problem_json(report);
  json.update({{"backend", report.backend},
               {"device", report.device},
               {"threads", report.threads},
               {"ranks", report.ranks},
               {"decomposition", report.decomposition},
               {"block", report.block},
               {"halo", report.halo},
               {"depth", report.depth},
               {"depth_reason", report.depth_reason},
               {"traffic",
                {{"bytes_per_sweep", traffic.bytes_per_sweep},
                 {"messages_per_sweep", traffic.messages_per_sweep},
                 {"sweeps_per_step", traffic.sweeps_per_step},
                 {"overlapped_share", traffic.overlapped_share},
                 {"repeated_work", traffic.repeated_work},
                 {"reductions_per_step", traffic.reductions_per_step}}},
               {"has_loops", report.has_loops},
               {"flops_per_step", report.flops_per_step},
               {"bytes_per_step", report.bytes_per_step},
               {"memory_bytes_per_rank", report.memory_bytes_per_rank},
               {"probe_bytes", report.probe_bytes},
               {"frame_bytes", report.frame_bytes},
               {"hoisted_bytes", report.hoisted_bytes},
               {"input_bytes", report.input_bytes},
               {"background_bytes_per_rank", report.background_bytes_per_rank},
               {"free_bytes", report.free_bytes},
               {"disk_bytes",
                {{"total", disk.total},
                 {"checkpoints", disk.checkpoints},
                 {"snapshots", disk.snapshots},
                 {"images", disk.images},
                 {"tables", disk.tables}}}});
  if (const auto& fusion = report.fusion) {
    json["fusion"] = {{"launches_per_step", fusion->launches_per_step},
                      {"bytes_per_cell_and_step", fusion->bytes_per_cell_and_step},
                      {"spare_buffers", fusion->spare_buffers},
                      {"obstacle", or_null(fusion->obstacle)}};
  }
  if (const auto& gradient = report.gradient) {
    json["gradient"] = {{"memory_bytes", gradient->memory},
                        {"state_bytes", gradient->state},
                        {"step_bytes", gradient->step_on_tape},
                        {"is_exact", gradient->is_exact},
                        {"repeated_steps", or_null(gradient->repeated_steps)}};
  }
  print_json(json);
}

void row(std::string_view label, const std::string& text) { fmt::print("{:<10}{}\n", label, text); }

std::string bytes(double amount) { return wording::quantity(amount, "B"); }

void print_problem_rows(const CheckReport& report) {
  using wording::count;
  using wording::shape;
  row("grid", fmt::format("{} cells (z, y, x), spaced [{:g}, {:g}, {:g}]", shape(report.shape),
                          report.spacing[0], report.spacing[1], report.spacing[2]));
  row("time",
      fmt::format("steps {} to {}, {}", report.first_step,
                  report.last_step ? std::to_string(*report.last_step) : "the one that reaches the end",
                  report.dt ? fmt::format("dt = {:g}", *report.dt) : "with a dt that varies"));
  for (const auto& [name, start] : report.scalars)
    row("scalar", fmt::format("{}: starts at {:g}", name, start));
  for (const CheckReport::Field& field : report.fields) {
    row("field", fmt::format("{}: {}, {}, {}, read up to {} cells away", field.name, field.kind,
                             count(field.channels, "channel"), count(field.past_levels, "past level"),
                             shape(field.reach)));
  }
  for (const CheckReport::Stencil& stencil : report.stencils) {
    const bool mixes = stencil.inputs != 1 || stencil.outputs != 1;
    row("stencil",
        fmt::format(
            "{}: {}{}, {}{}", stencil.name, shape(stencil.shape),
            mixes ? fmt::format(" from {} to {}", stencil.inputs, count(stencil.outputs, "channel")) : "",
            count(stencil.nonzero_weights, "non-zero weight"), stencil.by_fft ? ", by FFT" : ""));
  }
  for (const CheckReport::Solver& solver : report.solvers) {
    row("solve", fmt::format("for {}: {}{}, with the memory of {:.1f} fields", solver.unknown, solver.method,
                             solver.grids > 0 ? " under multigrid on " + count(solver.grids, "grid") : "",
                             solver.memory_in_fields));
  }
}

void print_schedule_rows(const CheckReport& report) {
  row("backend", fmt::format("{} ({})", report.backend, report.device));
  row("split", fmt::format("{} as {}, in blocks of up to {}", wording::count(report.ranks, "rank"),
                           wording::shape(report.decomposition), wording::shape(report.block)));
  row("halo", wording::shape(report.halo));
  row("depth", fmt::format("{} per sweep: {}", wording::count(report.depth, "step"), report.depth_reason));
  if (const CheckReport::Traffic& traffic = report.traffic; traffic.sweeps_per_step > 0) {
    row("traffic",
        fmt::format("a rank sends up to {} in {:.3g} messages per sweep, and has {:.3g} such sweeps per step",
                    bytes(traffic.bytes_per_sweep), traffic.messages_per_sweep, traffic.sweeps_per_step));
  }
  if (const auto& fusion = report.fusion) {
    row("fusion", fmt::format("launches per step: {:.3g}, moving {:.3g} bytes per cell{}",
                              fusion->launches_per_step, fusion->bytes_per_cell_and_step,
                              fusion->obstacle ? "; a sweep takes several, since " + *fusion->obstacle : ""));
  }
}

void print_cost_rows(const CheckReport& report) {
  row("per step", fmt::format("{}, and {} of memory traffic before fusing{}",
                              wording::quantity(report.flops_per_step, "FLOP"), bytes(report.bytes_per_step),
                              report.has_loops ? ", with one pass of each loop" : ""));
  row("memory",
      fmt::format(
          "{} per rank{}; {} is free here", bytes(report.memory_bytes_per_rank),
          report.probe_bytes == 0 ? "" : fmt::format(", with about {} for probes", bytes(report.probe_bytes)),
          bytes(static_cast<double>(report.free_bytes))));
  if (report.hoisted_bytes > 0) {
    row("", fmt::format("of which {}, if that fits, for values that are computed only once",
                        bytes(report.hoisted_bytes)));
  }
  if (report.input_bytes > 0)
    row("", fmt::format("of which {} for the arrays of compressed .npz files", bytes(report.input_bytes)));
  if (report.frame_bytes > 0) {
    row("", fmt::format("{} {}{}, to read frames ahead", report.are_frames_apart ? "and" : "with",
                        bytes(report.frame_bytes), report.are_frames_apart ? " on the host" : " of that"));
  }
  row("", fmt::format("and {} on the host, if that fits, to write files in the background",
                      bytes(report.background_bytes_per_rank)));
  const CheckReport::DiskBytes& disk = report.disk;
  row("disk", fmt::format("{} {}: checkpoints {}, snapshots {}, images {}, tables about {}",
                          report.dt ? "up to" : "at least", bytes(disk.total), bytes(disk.checkpoints),
                          bytes(disk.snapshots), bytes(disk.images), bytes(disk.tables)));
}

void print_gradient_rows(const CheckReport::Gradient& gradient) {
  row("gradient",
      fmt::format("up to {} more memory per rank, for states of {} and {}{} for each step on the tape",
                  bytes(gradient.memory), bytes(gradient.state), gradient.is_exact ? "" : "perhaps ",
                  bytes(gradient.step_on_tape)));
  row("", !gradient.repeated_steps
              ? "the run decides how many steps will be repeated"
              : fmt::format("about {:.0f} steps will be repeated", *gradient.repeated_steps));
}

void print_agreement(const GradientReport& report) {
  fmt::print("the objective is {}; its slopes along a seeded direction for each input:\n", report.objective);
  fmt::print("{:<14}{:>20}{:>20}{:>8}{:>10}\n", "input", "by the gradient", "by differences", "step",
             "error");
  for (const GradientReport::Input& input : report.inputs) {
    if (input.step == 0) {
      fmt::print("{:<14}no run with other values came to its end\n", input.name + " ");
      continue;
    }
    fmt::print("{:<14}{:>20.10e}{:>20.10e}{:>8.0e}{:>10.1e}  {}\n", input.name, input.by_gradient,
               input.by_differences, input.step, input.error, input.agrees ? "good" : "POOR");
  }
}

void print_agreement_json(const GradientReport& report) {
  Json json{{"objective", report.objective}, {"inputs", Json::object()}};
  for (const GradientReport::Input& input : report.inputs) {
    json["inputs"][input.name] = {{"by_gradient", input.by_gradient},
                                  {"by_differences", input.by_differences},
                                  {"step", input.step},
                                  {"error", input.error},
                                  {"agrees", input.agrees}};
  }
  print_json(json);
}

void print_check_table(const CheckReport& report) {
  print_problem_rows(report);
  print_schedule_rows(report);
  print_cost_rows(report);
  if (report.gradient) print_gradient_rows(*report.gradient);
}

}  // namespace

ExitCode check_command(const CheckOptions& options) {
  if (options.dump) {
    const std::string dump = dump_compilation(run_request(options.run));
    ranks::on_root([&] { fmt::print("{}", dump); });
    return ExitCode::success;
  }
  if (options.gradient) {
    constexpr ExitCode kPoor{1};
    const GradientReport found = check_gradient(run_request(options.run));
    ranks::on_root([&] { (options.json ? print_agreement_json : print_agreement)(found); });
    return std::ranges::all_of(found.inputs, &GradientReport::Input::agrees) ? ExitCode::success : kPoor;
  }
  const CheckReport report = check_run(run_request(options.run));
  ranks::on_root([&] { (options.json ? print_check_json : print_check_table)(report); });
  return ExitCode::success;
}

}  // namespace fp64sim
