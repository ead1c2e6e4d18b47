#include "library/report/bench_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/backend/accelerator.hpp"
#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/loop/step_loop.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/cost.hpp"
#include "library/agreement.hpp"
#include "library/configure.hpp"
#include "library/hardware/rank_choice.hpp"
#include "library/run/instance.hpp"
#include "library/team.hpp"

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_workloads();

namespace {

class NoRecords : public Recorder {
 public:
  std::optional<Index> next_due(Index) const override { return std::nullopt; }
  void begin(const Progress&) override {}
  void record(const Observation&, State&) override {}
  void add_probe_rows(std::span<const ProbeRow>) override {}
  void checkpoint(const Progress&, State&) override {}
  void report(const Progress&) override {}
};

Yaml find_workload(const std::string& name) {
  if (const auto found = embedded_workloads().find(name + ".yaml"); found != embedded_workloads().end())
    return {found->first, std::string(found->second)};
  if (name.find_first_of("./") != std::string::npos) return {name};
  const std::vector<std::string> names = standard_workloads();
  throw AgreedError(ConfigError(fmt::format("there is no workload {}", in_quotes(name)),
                                "give a config's path, or one of " +
                                    listed(std::vector<std::string_view>(names.begin(), names.end()))));
}

std::vector<Config> load_workloads(const BenchRequest& request) {
  std::vector<Config> configs;
  configs.reserve(request.workloads.size());
  for (const std::string& name : request.workloads) {
    configs.push_back(configure(find_workload(name), request.changes, request.options));
    const TimeSpan& span = configs.back().problem.time;
    if (span.is_end({span.dt}, {})) throw AgreedError(ConfigError(span.where, "there is no step to time"));
  }
  return configs;
}

// Each run starts from the config's own starting values.
std::vector<Progress> time_runs(Instance& instance, int runs) {
  const Plan& plan = instance.plan();
  Executor& executor = instance.allocate();
  LoopSettings settings;
  settings.clock = {plan.problem.time.dt};
  settings.depth = instance.placement().depth;
  settings.show = [](const Progress&) {};
  NoRecords records;
  std::vector<Progress> results;
  for (int run = 0; run < runs; ++run) {
    executor.set_time(settings.clock, settings.clock.at(0));
    executor.initialize();
    const Progress& result =
        results.emplace_back(simulate(plan.problem, plan.recording, settings, executor, records));
    if (result.breakdown) throw AgreedError(*result.breakdown);
    if (result.non_finite) {
      const std::string cause = fmt::format("diverged: {} is NaN or infinite at step {}",
                                            plan.problem.fields[result.non_finite->field].name, result.step);
      throw AgreedError(ErrorKind::diverged, Position(), cause);
    }
  }
  return results;
}

BenchReport::Workload time_workload(const std::string& name, Instance& instance, int runs) {
  const Plan& plan = instance.plan();
  BenchReport::Workload result;
  for (const Progress& run : time_runs(instance, runs)) {
    result.steps = run.steps_taken;
    result.points_per_second_by_run.push_back(run.points_per_second());
  }
  result.points_per_second = median(result.points_per_second_by_run);
  result.name = name;
  result.shape = plan.problem.grid.shape;
  result.decomposition = instance.placement().decomposition.split();
  result.steps_per_sweep = std::max(instance.placement().depth, 1);
  const StepCost cost = step_cost(plan);
  result.has_loops = cost.has_loops;
  result.bytes_per_point = cost.bytes;
  result.flops_per_point = cost.flops;
  if (const Accelerator* accelerator = instance.backend().accelerator()) {
    for (const Candidate& each : accelerator->candidates()) {
      result.candidates.push_back({each.kernel, each.steps, each.bytes_per_cell, each.estimated_seconds,
                                   each.measured_seconds, each.has_right_bits, each.is_chosen});
    }
  }
  return result;
}

void set_ratios(BenchReport::Workload& result, const MachineLimits& limits) {
  if (result.has_loops) return;
  const double rate = result.points_per_second;
  result.ratio_to_ceiling = rate * static_cast<double>(result.bytes_per_point) / limits.copy_bytes;
  result.ratio_to_fma_peak = rate * static_cast<double>(result.flops_per_point) / limits.flops;
}

// One slow moment would flatter every workload, so the limits are the best of before and after.
BenchReport bench_on_rank(const BenchRequest& request, const std::vector<Config>& configs,
                          bool tries_all_candidates) {
  BenchReport report;
  for (std::size_t i = 0; i < configs.size(); ++i) {
    RunSettings settings = configs[i].run;
    if (i > 0) {  // the limits hold for the first workload's hardware
      settings.backend = report.backend;
      settings.devices = configs[0].run.devices;
      settings.threads = report.threads;
    }
    Instance instance(configs[i].problem, configs[i].recording, settings, Purpose::bench);
    Backend& backend = instance.backend();
    report.backend = backend.name();
    report.device = backend.description();
    report.ranks = world::size();
    report.threads = instance.threads();
    if (i == 0) {
      log_gpus_of_ranks(instance.gpu());
      report.limits = measure_limits(backend, report.threads);
    }
    if (tries_all_candidates && backend.accelerator() != nullptr) backend.accelerator()->try_all_candidates();
    log::notice("timing " + request.workloads[i]);
    report.workloads.push_back(time_workload(request.workloads[i], instance, request.runs));
    if (i + 1 == configs.size()) report.limits.keep_best(measure_limits(backend, report.threads));
  }
  for (BenchReport::Workload& result : report.workloads) set_ratios(result, report.limits);
  return report;
}

}  // namespace

std::vector<std::string> standard_workloads() {
  std::vector<std::string> names;
  for (const auto& [file, text] : embedded_workloads()) names.emplace_back(file.substr(0, file.rfind('.')));
  return names;
}

void check_workloads(const BenchRequest& request) { load_workloads(request); }

// All workloads run on the ranks of the first, since one set of limits stands beside them.
BenchReport bench(const BenchRequest& request, bool tries_all_candidates) {
  std::vector<Config> configs = load_workloads(request);
  BenchReport report;
  Team(choose_team_size(configs.front(), Caller::command)).run([&](int member) {
    std::vector<Config> own;
    own.reserve(configs.size());
    for (Config& config : configs) own.push_back(config_for_each_rank(config));
    BenchReport found = bench_on_rank(request, own, tries_all_candidates);
    if (member == 0) report = std::move(found);
  });
  return report;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace fp64sim
