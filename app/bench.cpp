// `fp64sim bench`: configs go through the loop of `fp64sim run`, with nothing written to disk.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "app/bench_against.hpp"
#include "app/bench_limits.hpp"
#include "app/commands.hpp"
#include "engine/backend/accelerator.hpp"
#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/loop/step_loop.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/plan/cost.hpp"
#include "library/run/prepare.hpp"

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_workloads();

namespace {

using Json = nlohmann::ordered_json;

class NoRecords : public Recorder {
 public:
  std::optional<Index> next_due(Index) const override { return std::nullopt; }
  void begin(const Progress&) override {}
  void record(const Observation&, State&) override {}
  void add_probe_rows(std::span<const ProbeRow>) override {}
  void checkpoint(const Progress&, State&) override {}
  void report(const Progress&) override {}
};

std::vector<std::string_view> standard_names() {
  std::vector<std::string_view> names;
  for (const auto& [file, text] : embedded_workloads()) names.push_back(file.substr(0, file.rfind('.')));
  return names;
}

Config load_workload(const std::string& name, RunOptions options) {
  options.config = name;
  std::optional<SourceFile> text;
  if (const auto found = embedded_workloads().find(name + ".yaml"); found != embedded_workloads().end()) {
    text = {std::string(found->first), std::string(found->second)};
  } else if (name.find_first_of("./") == std::string::npos) {
    throw AgreedError(
        ConfigError(fmt::format("there is no workload {}", in_quotes(name)),
                    fmt::format("give a config's path, or one of {}", listed(standard_names()))));
  }
  Config config = configure(options, text);
  const TimeSpan& span = config.problem.time;
  if (span.is_end({span.dt}, {})) throw AgreedError(ConfigError(span.where, "there is no step to time"));
  return config;
}

// Each run starts from the config's own starting values.
std::vector<Progress> time_runs(const Plan& plan, Prepared& prepared, int runs) {
  Executor executor(plan, prepared.placement, *prepared.backend, std::move(prepared.kernels));
  LoopSettings settings;
  settings.clock = {plan.problem.time.dt};
  settings.depth = prepared.placement.depth;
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

Json describe_machine(const Prepared& prepared, const MachineLimits& limits, const Json& workloads) {
  Json uploads = Json::object();
  for (const auto& [channels, rate] : limits.upload_bytes) uploads[std::to_string(channels)] = rate;
  return {{"backend", prepared.backend->name()},
          {"device", prepared.backend->description()},
          {"ranks", world::size()},
          {"threads", prepared.threads},
          {"limits",
           {{"copy_bytes_per_second", limits.copy_bytes},
            {"read_bytes_per_second", limits.read_bytes ? Json(*limits.read_bytes) : Json()},
            {"flops_per_second", limits.flops},
            {"upload_bytes_per_second_by_channels", uploads}}},
          {"workloads", workloads}};
}

Json describe_candidates(const Accelerator* accelerator) {
  Json list = Json::array();
  if (accelerator == nullptr) return list;
  for (const Candidate& each : accelerator->candidates()) {
    list.push_back({{"kernel", each.kernel},
                    {"steps", each.steps},
                    {"bytes_per_cell", each.bytes_per_cell},
                    {"estimated_seconds", each.estimated_seconds},
                    {"measured_seconds", each.measured_seconds ? Json(*each.measured_seconds) : Json()},
                    {"right_bits", each.has_right_bits},
                    {"chosen", each.is_chosen}});
  }
  return list;
}

Json measure(const std::string& name, const Plan& plan, Prepared& prepared, int runs) {
  const std::vector<Progress> results = time_runs(plan, prepared, runs);
  std::vector<double> rates(results.size());
  std::transform(results.begin(), results.end(), rates.begin(), std::mem_fn(&Progress::points_per_second));
  const StepCost cost = step_cost(plan);
  const Json ratio =
      cost.has_loops ? Json() : Json(0);  // the cost counts one pass of a loop, not the work done
  return {{"name", name},
          {"shape", plan.problem.grid.shape},
          {"steps", results.front().steps_taken},
          {"decomposition", prepared.placement.decomposition.split()},
          {"steps_per_sweep", std::max(prepared.placement.depth, 1)},
          {"bytes_per_point", cost.bytes},
          {"flops_per_point", cost.flops},
          {"points_per_second", median(rates)},
          {"points_per_second_by_run", rates},
          {"ratio_to_ceiling", ratio},
          {"ratio_to_fma_peak", ratio},
          {"candidates", describe_candidates(prepared.backend->accelerator())}};
}

void set_ratios(Json& result, const MachineLimits& limits) {
  if (result["ratio_to_ceiling"].is_null()) return;
  const double rate = result["points_per_second"];
  result["ratio_to_ceiling"] = rate * result["bytes_per_point"].get<double>() / limits.copy_bytes;
  result["ratio_to_fma_peak"] = rate * result["flops_per_point"].get<double>() / limits.flops;
}

class Printout {
 public:
  explicit Printout(const std::vector<std::string>& names) {
    for (const std::string& name : names) name_width_ = std::max(name_width_, name.size());
  }

  void print_head(const Prepared& prepared, const MachineLimits& limits) const {
    fmt::print("{} backend ({}), {}\n", prepared.backend->name(), prepared.backend->description(),
               counted(world::size(), "rank"));
    fmt::print("  copy      {}, read plus written\n", format_si(limits.copy_bytes, "B/s"));
    if (limits.read_bytes) fmt::print("  read      {}\n", format_si(*limits.read_bytes, "B/s"));
    for (const auto& [channels, rate] : limits.upload_bytes)
      fmt::print("  upload    {} with {} channels\n", format_si(rate, "B/s"), channels);
    fmt::print("  FMA peak  {}\n\n", format_si(limits.flops, "FLOP/s"));
    print({"workload", "grid", "steps", "Mpoints/s", "B/point", "ceiling", "FLOP/point", "FMA peak"});
  }

  void print_row(const Json& result) const {
    const Json& ceiling = result["ratio_to_ceiling"];
    const Json& peak = result["ratio_to_fma_peak"];
    print({result["name"], shape_text(result["shape"].get<Index3>()), result["steps"].dump(),
           fmt::format("{:.1f}", result["points_per_second"].get<double>() / 1e6),
           result["bytes_per_point"].dump(),
           ceiling.is_null() ? "-" : fmt::format("{:.2f}x", ceiling.get<double>()),
           result["flops_per_point"].dump(),
           peak.is_null() ? "-" : fmt::format("{:.0f}%", 100 * peak.get<double>())});
  }

  static void print_candidates(const Json& result) {
    for (const Json& each : result["candidates"]) {
      if (each["measured_seconds"].is_null()) continue;
      fmt::print("  {:26} measured {:9.4f} ms, estimated {:9.4f} ms{}\n", each["kernel"].get<std::string>(),
                 1e3 * each["measured_seconds"].get<double>(), 1e3 * each["estimated_seconds"].get<double>(),
                 each["chosen"] == true ? ", chosen" : (each["right_bits"] == true ? "" : ", WRONG BITS"));
    }
  }

  static void print_foot(int runs) {
    fmt::print(
        "\nEach rate is the median of {}. The ceiling is the copy bandwidth over the bytes per point:\n"
        "the most that one step per sweep through memory could reach.\n",
        counted(runs, "run"));
  }

 private:
  void print(const std::array<std::string, 8>& cells) const {
    fmt::print("{:{}}  {:17}", cells[0], name_width_, cells[1]);
    for (const std::string& cell : std::span(cells).subspan(2)) fmt::print(" {:>10}", cell);
    fmt::print("\n");
  }

  std::size_t name_width_ = 8;
};

}  // namespace

ExitCode bench_command(const BenchOptions& options) {
  std::vector<std::string> names = options.workloads;
  if (names.empty()) {
    for (const std::string_view name : standard_names()) names.emplace_back(name);
  }
  std::vector<Config> configs;
  configs.reserve(names.size());
  for (const std::string& name : names) configs.push_back(load_workload(name, options.run));

  if (options.against) return bench_against(names, options);

  // One slow moment would flatter every workload, so the limits are the best of before and after.
  MachineLimits limits;
  Json results = Json::array();
  std::optional<Plan> plan;
  std::optional<Prepared> prepared;
  for (std::size_t i = 0; i < names.size(); ++i) {
    RunSettings settings = configs[i].run;
    if (prepared) {  // the limits hold for the first workload's hardware
      settings.backend = prepared->backend->name();
      settings.devices = configs[0].run.devices;
      settings.threads = prepared->threads;
    }
    prepared.reset();
    prepared = prepare(plan.emplace(agreed_plan(configs[i])), settings);
    if (i == 0) {
      log_gpus_of_ranks(prepared->gpu);
      limits = measure_limits(*prepared->backend, prepared->threads);
    }
    if (Accelerator* accelerator = prepared->backend->accelerator();
        accelerator != nullptr && options.candidates)
      accelerator->try_all_candidates();
    log::notice("timing " + names[i]);
    results.push_back(measure(names[i], *plan, *prepared, options.runs));
  }
  const Prepared& last = prepared.value();
  limits.keep_best(measure_limits(*last.backend, last.threads));
  for (Json& result : results) set_ratios(result, limits);

  if (!world::is_root()) return ExitCode::success;
  if (options.json) {
    fmt::print("{}\n",
               describe_machine(last, limits, results).dump(2, ' ', false, Json::error_handler_t::replace));
    return ExitCode::success;
  }
  const Printout printout(names);
  printout.print_head(last, limits);
  for (const Json& result : results) {
    printout.print_row(result);
    if (options.candidates) Printout::print_candidates(result);
  }
  Printout::print_foot(options.runs);
  return ExitCode::success;
}

}  // namespace fp64sim
