// `fp64sim sbatch`: a Slurm script for a run that needs many jobs.
#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <filesystem>

#include "app/commands.hpp"
#include "library/hardware/backends.hpp"
#include "library/program.hpp"
#include "library/report/settings_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

constexpr std::string_view kTimeLeft = R"script(
# fp64sim stops in time to write a checkpoint. Ten seconds are left for srun to start it.
end=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$SLURM_JOB_ID" --format %e)}
if [[ $end =~ ^[0-9]+$ ]]; then
  left=$((end - $(date +%s) - 10))
  run+=(--walltime "$((left > 0 ? left : 1))s")
else
  echo "Slurm gave no end time for this job, so the run goes on until it is done or killed" >&2
fi
)script";

constexpr std::string_view kRunAndRequeue = R"script(
# MPI needs a plug-in of srun's to join the ranks. A choice of yours or the site's comes first.
if [[ -z ${SLURM_MPI_TYPE:-} ]] && scontrol show config | grep -qE '^MpiDefault *= *(none|\(null\))$' &&
  srun --mpi=list 2>&1 | grep -qw pmix; then
  export SLURM_MPI_TYPE=pmix
fi

# Ranks see all of their node's cores and GPUs, and share them out themselves.
cancelled=no
trap 'cancelled=yes' TERM
srun --cpu-bind=none --kill-on-bad-exit=0 --wait=60 "${run[@]}"
status=$?

# 75 is "stopped, with a checkpoint". The time limit and SIGUSR1 mean "later"; scancel means "no more".
if ((status == 75)) && [[ $cancelled == no ]] && ! grep -qsE '"stopped_by": "SIG(TERM|INT)"' "$summary"; then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
)script";

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
}

std::string shell_word(std::string_view text) {
  const auto is_inert = [](char c) { return is_plain(c) || c == '/'; };
  if (!text.empty() && std::ranges::all_of(text, is_inert)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

std::string slurm_time(const std::string& given) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!given.empty() && is_digit(given.front()) && is_digit(given.back()) &&
      given.find_first_not_of("0123456789:-") == std::string::npos) {
    return given;
  }
  const auto seconds = wording::seconds_in(given);
  if (!seconds)
    throw ConfigError(fmt::format("--time takes 30m, 12h, HH:MM:SS or DAYS-HH:MM:SS, not '{}'", given));
  const auto minutes = std::llround(std::ceil(*seconds / 60));
  return fmt::format("{:02}:{:02}:00", minutes / 60, minutes % 60);
}

std::int64_t ranks_per_node(const SbatchOptions& options, const SettingsReport& run) {
  if (!run.decomposition && !run.ranks) {
    if (options.ranks_per_node > 0) return options.ranks_per_node;
    return options.gpus_per_node > 0 ? run.listed_devices.value_or(options.gpus_per_node) : 1;
  }
  const auto [z, y, x] = run.decomposition.value_or(Counts{1, 1, 1});
  const std::int64_t blocks = run.ranks ? *run.ranks : z * y * x;
  const std::int64_t ranks = options.ranks_per_node > 0 ? options.ranks_per_node : blocks / options.nodes;
  if (ranks * options.nodes == blocks) return ranks;
  throw ConfigError(
      fmt::format("{} needs {}, the same number on each of {}",
                  run.ranks ? "the run" : "the decomposition " + wording::shape(Counts{z, y, x}),
                  wording::count(blocks, "rank"), wording::count(options.nodes, "node")),
      fmt::format("change {}, --nodes or --ranks-per-node", run.ranks ? "--ranks" : "--decomposition"));
}

// Slurm grants even an exclusive job only the memory that it asks for. A small job asks for none, since any
// default serves it, and a cluster that does not count memory refuses every amount.
std::string memory_directive(const SbatchOptions& options, const SettingsReport& run) {
  constexpr double kGibibyte = 1 << 30;
  constexpr double kLeastToAskFor = 0.25 * kGibibyte, kMargin = 1.1;
  const auto ranks = static_cast<double>(ranks_per_node(options, run));
  if (ranks * (run.field_bytes + run.background_bytes) < kLeastToAskFor) return "";
  // For the compiler, and for each rank's libraries and buffers.
  const double besides = kGibibyte * (1 + ranks * (options.gpus_per_node > 0 ? 2 : 0.25));
  const auto amount = [&](double bytes) {
    return std::ceil((kMargin * ranks * bytes + besides) / kGibibyte);
  };
  return fmt::format(
      "#SBATCH --mem={:.0f}G\n# With only {:.0f}G on each node, the steps would pause while files are "
      "written.\n",
      amount(run.field_bytes + run.background_bytes), amount(run.field_bytes));
}

std::string directives(const SbatchOptions& options, const SettingsReport& run) {
  std::string name = std::filesystem::path(options.run.config).stem();
  std::ranges::replace_if(name, std::not_fn(is_plain), '_');
  std::string text;
  const auto add = [&](const std::string& option) { text += fmt::format("#SBATCH --{}\n", option); };
  add("job-name=" + name);
  add(fmt::format("nodes={}", options.nodes));
  add(fmt::format("ntasks-per-node={}", ranks_per_node(options, run)));
  if (options.gpus_per_node > 0) add(fmt::format("gpus-per-node={}", options.gpus_per_node));
  if (run.threads) add(fmt::format("cpus-per-task={}", *run.threads));
  if (!run.threads && options.gpus_per_node == 0) add("exclusive");
  if (options.time) add("time=" + slurm_time(*options.time));
  add("requeue");
  add("open-mode=append");
  return text + memory_directive(options, run);
}

// As the lines of a Bash array.
std::string run_words(const SbatchOptions& options, const SettingsReport& settings) {
  const RunOptions& run = options.run;
  const std::string program = command_path();
  std::string text = fmt::format("  {} run {}\n", shell_word(program), shell_word(run.config));
  const auto add = [&](std::string_view flag, const std::optional<std::string>& value) {
    if (value) text += fmt::format("  {} {}\n", flag, shell_word(*value));
  };
  for (const std::string& setting : run.overrides) add("--set", setting);
  add("--restart", run.restart);
  add("--out", settings.out);
  // A job that has paid for GPUs should fail rather than fall back to its few cores.
  const bool wants_gpus = options.gpus_per_node > 0 && settings.backend == kAutoBackend;
  add("--backend", wants_gpus ? std::string(fastest_device_backend().name) : run.backend);
  add("--devices", run.devices);
  add("--ranks", run.ranks);
  add("--threads", run.threads);
  add("--decomposition", run.decomposition);
  add("--walltime", run.walltime);
  if (run.quiet) text += "  --quiet\n";
  if (run.profile) text += "  --profile\n";
  if (run.fresh) text += "  --fresh # ignored once the job has been requeued\n";
  return text;
}

std::string script(const SbatchOptions& options, const SettingsReport& run) {
  return fmt::format(
      "#!/bin/bash\n{}"
      "# Add your site's --account and --partition above, and any `module load` below.\n\n"
      "cd {} || exit 1\nrun=(\n{})\nsummary={}\n{}{}",
      directives(options, run), shell_word(std::filesystem::current_path().string()), run_words(options, run),
      shell_word((std::filesystem::path(".") / run.summary_file).string()),
      run.walltime_seconds ? "" : kTimeLeft, kRunAndRequeue);
}

void submit(const std::string& text) {
  std::signal(SIGPIPE, SIG_IGN);
  std::FILE* pipe = popen("sbatch", "w");
  if (pipe != nullptr) std::fputs(text.c_str(), pipe);
  if (pipe == nullptr || pclose(pipe) != 0) {
    throw MachineError("sbatch did not take the job",
                       "leave out --submit to get the script, and fix it by hand");
  }
}

}  // namespace

ExitCode sbatch_command(const SbatchOptions& options) {
  const SettingsReport settings =
      report_settings(run_request(options.run), options.gpus_per_node > 0, [&](const SettingsReport& run) {
        return static_cast<int>(
            std::min<std::int64_t>(options.nodes * ranks_per_node(options, run), INT_MAX));
      });
  ranks::on_root([&] {
    const std::string text = script(options, settings);
    if (options.submit) {
      submit(text);
    } else {
      fmt::print("{}", text);
    }
  });
  return ExitCode::success;
}

}  // namespace fp64sim
