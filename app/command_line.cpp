// The only file that includes CLI11, which is slow to compile.
#include "app/command_line.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "app/commands.hpp"
#include "library/hardware/backends.hpp"
#include "library/program.hpp"

namespace fp64sim {
namespace {

// Adds a command that calls `action` with the options returned.
template <class Options>
std::pair<CLI::App*, Options*> add_command(CLI::App& app, Command& chosen, const char* name,
                                           const char* description, ExitCode (*action)(const Options&)) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, description);
  command->callback(
      [&chosen, action, options] { chosen.action = [action, options] { return action(*options); }; });
  return {command, options.get()};
}

void add_text(CLI::App& command, const char* flag, std::optional<std::string>& value, const char* type,
              const std::string& description) {
  command
      .add_option_function<std::string>(
          flag, [&value](const std::string& text) { value = text; }, description)
      ->type_name(type)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

void add_count(CLI::App& command, const char* flag, int& value, const char* description, int least = 1) {
  command.add_option(flag, value, description)
      ->type_name("N")
      ->check(CLI::Range(least, 1 << 20).description(""));
}

void add_choice(CLI::App& command, const char* flag, std::string& value,
                const std::array<std::string, 2>& choices, const char* description) {
  command.add_option(flag, value, description)
      ->type_name(choices[0] + "|" + choices[1])
      ->transform(
          CLI::IsMember(std::vector(choices.begin(), choices.end()), CLI::ignore_case).description(""));
}

void add_overrides(CLI::App& command, RunOptions& options) {
  command.add_option("--set", options.overrides, "Override one key of the config; may be repeated")
      ->type_name("a.b=VALUE")
      ->allow_extra_args(false);
}

void add_hardware_options(CLI::App& command, RunOptions& options) {
  add_text(command, "--backend", options.backend, "NAME", "auto (the default), " + backend_names_text());
  add_text(command, "--devices", options.devices, "LIST",
           "GPUs as `fp64sim devices` names them, or `all`, with a rank for each (default: as many as help)");
  add_text(command, "--ranks", options.ranks, "N", "Split the grid into this many blocks, in one process");
  add_text(command, "--threads", options.threads, "N", "Threads per rank (default: the cores it may use)");
  add_text(command, "--decomposition", options.decomposition, "Z,Y,X",
           "Blocks along each axis (default: the split that exchanges the least)");
}

void add_run_options(CLI::App& command, RunOptions& options) {
  command.add_option("CONFIG", options.config, "The YAML file that describes the run")
      ->required()
      ->type_name("");
  add_overrides(command, options);
  command.add_flag("--fresh", options.fresh, "First remove what an earlier run wrote in the run folder");
  add_text(command, "--restart", options.restart, "FILE", "Start a new run from another run's checkpoint");
  add_text(command, "--out", options.out, "DIR", "The run folder (default: runs/<config's name>)");
  add_hardware_options(command, options);
  add_text(command, "--walltime", options.walltime, "DURATION",
           "Checkpoint and stop within this time: 90s, 30m, 2h or HH:MM:SS");
  command.add_flag("--quiet", options.quiet, "Show no progress");
  command.add_flag("--profile", options.profile, "At the end, print where the time went");
}

void add_init(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "init", "List the built-in configs, or write one to start from", init_command);
  add_text(*command, "NAME", options->name, "", "Write NAME.yaml here, unless that exists");
  command->footer("Example:\n  fp64sim init heat && fp64sim run heat.yaml");
}

void add_run(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "run", "Run a config, or continue its run", run_command);
  add_run_options(*command, *options);
  command->footer(R"(Examples:
  fp64sim run heat.yaml
  fp64sim run heat.yaml --set time.steps=5000       take the same run further
  fp64sim run heat.yaml --devices all               on every GPU of this node
  mpirun -n 4 fp64sim run heat.yaml --walltime 2h

Exit codes: 0 finished, 1 the machine failed, 2 bad input, 3 diverged, 75 stopped with a checkpoint.)");
}

void add_check(CLI::App& app, Command& chosen) {
  const auto [command, options] = add_command(
      app, chosen, "check", "Find a config's mistakes, and say what a run will need", check_command);
  add_run_options(*command, options->run);
  command->get_option("--ranks")->description("Plan for this many ranks, whatever this node has");
  command->add_flag("--json", options->json, "Print JSON");
  command
      ->add_flag("--dump", options->dump,
                 "Print instead the problem after each pass, and the code for a cell")
      ->excludes("--json");
  command
      ->add_flag("--gradient", options->gradient,
                 "Run it instead, and compare its gradient with central differences")
      ->excludes("--dump");
  command->footer("Example:\n  fp64sim check heat.yaml --set grid.shape=2048 --ranks 16");
}

void add_sbatch(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "sbatch", "Print a Slurm script that requeues itself until the run is done",
                  sbatch_command);
  add_run_options(*command, options->run);
  add_count(*command, "--nodes", options->nodes, "Nodes (default: 1)");
  add_count(*command, "--gpus-per-node", options->gpus_per_node, "GPUs on each node, with a rank for each",
            0);
  add_count(*command, "--ranks-per-node", options->ranks_per_node,
            "Ranks on each node (default: one, or one per GPU)");
  add_text(*command, "--time", options->time, "T", "Each job's time limit: 2h, or as Slurm writes it");
  command->add_flag("--submit", options->submit, "Hand the script to sbatch");
  command->footer("Example:\n  fp64sim sbatch heat.yaml --nodes 2 --gpus-per-node 4 --time 12h > job.sh");
}

void add_inspect(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "inspect", "Describe a checkpoint, a snapshot or an input, and verify it",
                  inspect_command);
  command->add_option("FILE", options->file, "A state file, or an input as conv takes it")
      ->required()
      ->type_name("");
  command->add_flag("--json", options->json, "Print JSON");
  command->footer("Example:\n  fp64sim inspect runs/heat/final.h5\n\nExits 1 if the file is damaged.");
}

void add_diff(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "diff", "Compare two checkpoints or snapshots", diff_command);
  command->add_option("A", options->first, "A checkpoint or snapshot")->required()->type_name("");
  command->add_option("B", options->second, "Another")->required()->type_name("");
  command
      ->add_option("--tol", options->tolerance, "The largest absolute difference that is equal (default: 0)")
      ->type_name("X");
  command->add_flag("--bits", options->compares_bits, "Also tell -0 from 0")->excludes("--tol");
  command->footer(
      "Example:\n  fp64sim diff runs/cpu/final.h5 runs/gpu/final.h5\n\n"
      "Exit codes: 0 equal, 1 different, 2 a file cannot be read.");
}

void add_conv(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "conv", "Apply one convolution, from file to file", conv_command);
  command->add_option("INPUT", options->input, ".npy, TIFF, HDF5, NetCDF or .npz; FILE:NAME picks an array")
      ->required()
      ->type_name("");
  command->add_option("WEIGHTS", options->weights, "In any of those formats")->required()->type_name("");
  command->add_option("OUTPUT", options->output, "A .npy, TIFF or HDF5 file; the default dataset is `output`")
      ->required()
      ->type_name("");
  ConvOptions& conv = options->conv;
  command
      ->add_option("--padding", conv.padding, "same (default), valid, full, or Z,Y,X with each N or LOW:HIGH")
      ->type_name("PADDING");
  command
      ->add_option("--boundary", conv.boundary,
                   "What the padding holds: zero (default), periodic, reflect, mirror or nearest")
      ->type_name("RULE");
  command
      ->add_option("--strides", options->strides, "Cells between outputs: one number or three (default: 1)")
      ->type_name("Z,Y,X");
  command->add_option("--dilations", options->dilations, "Cells between weights, likewise (default: 1)")
      ->type_name("Z,Y,X");
  add_text(*command, "--center", options->center, "Z,Y,X",
           "With same: the cells from the first weight to the one computed");
  add_text(*command, "--bias", options->bias, "FILE", "One value to add to each output channel");
  command->add_option("--groups", conv.groups, "Groups of channels that do not mix (default: 1)")
      ->type_name("N");
  command->add_flag("--transpose", conv.transpose, "A transposed convolution, in which the padding crops");
  command
      ->add_option("--output-padding", options->output_padding, "With --transpose: more cells at the far end")
      ->type_name("Z,Y,X");
  command->add_flag("--flip", conv.flip, "Reverse the weights, for a true convolution");
  add_text(*command, "--method", conv.method, "direct|fft|auto", "auto takes the cheaper (default: direct)");
  add_choice(*command, "--dtype", conv.dtype, {"float64", "float32"}, "Of the output (default: float64)");
  add_text(*command, "--layout", conv.layout, "tensorflow|pytorch",
           "The order of the axes (default: tensorflow)");
  add_text(*command, "--axes", conv.axes, "ORDER",
           "How z, y and x lie in all three files, such as xyz (default: zyx)");
  add_text(*command, "--memory", conv.memory, "SIZE",
           "The most that a process may take, such as 2GB (default: what is free)");
  add_hardware_options(*command, options->run);
  command->footer(R"(Layouts:
  tensorflow  data [batch, z, y, x, channels]  weights [z, y, x, in, out]
  pytorch     data [batch, channels, z, y, x]  weights [out, in, z, y, x]

Example:
  fp64sim conv volume.npy model.h5:conv1/kernel result.npy --padding valid --strides 1,2,2)");
}

void add_bench(CLI::App& app, Command& chosen) {
  const auto [command, options] = add_command(
      app, chosen, "bench", "Time workloads against this machine's measured limits", bench_command);
  command
      ->add_option("WORKLOAD", options->workloads,
                   "A standard workload or a config's path (default: all six)")
      ->type_name("");
  add_overrides(*command, options->run);
  add_hardware_options(*command, options->run);
  add_count(*command, "--runs", options->runs, "Take the median of this many runs (default: 3)");
  add_text(*command, "--against", options->against, "PROGRAM",
           "Take turns with another build of fp64sim, and print the gain over it");
  command->add_flag("--candidates", options->candidates,
                    "On a GPU, time every kernel that the search could choose");
  command->add_flag("--json", options->json, "Print JSON");
  command->footer(
      R"(The standard workloads are heat7, box27, wave25, grayscott, dense7 and conv9. They need 3 GB of memory
and, on a laptop, a few minutes. Monitors and probes are computed; no file is written.

Examples:
  fp64sim bench heat7 --set boundary=periodic
  fp64sim bench box27 --against ../old/build/fp64sim --runs 5
  mpirun -n 2 fp64sim bench ./heat.yaml --json)");
}

void add_devices(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "devices", "List this node's GPUs", devices_command);
  command->add_flag("--json", options->json, "Print JSON");
  command->footer(R"(--devices takes a GPU's ordinal, nvidia-smi index, PCI address or the start of its UUID.

Examples:
  fp64sim devices
  fp64sim run heat.yaml --devices 1
  fp64sim run heat.yaml --devices smi:0,3b:00.0,GPU-5f3a)");
}

void add_doctor(CLI::App& app, Command& chosen) {
  const auto [command, options] =
      add_command(app, chosen, "doctor", "Test this installation, and say what to fix", doctor_command);
  command->add_flag("--json", options->json, "Print JSON");
  command->footer(R"(Examples:
  fp64sim doctor
  mpirun -n 4 fp64sim doctor       also messages between ranks, and each rank's cores

Exits 1 only if a run could not work. No GPU is a warning.)");
}

Command printing(const std::string& text) {
  return {[text] {
    ranks::on_root([&] { fmt::print("{}", text); });
    return ExitCode::success;
  }};
}

Command refusing(const std::string& cause, const CLI::App& app) {
  const auto given = app.get_subcommands();
  const std::string hint =
      fmt::format("see `fp64sim {}--help`", given.empty() ? "" : given[0]->get_name() + " ");
  return {[cause, hint] {
    ranks::agree([&] { throw ConfigError(cause, hint); });
    return ExitCode::bad_input;
  }};
}

}  // namespace

Command parse_command_line(int argc, char** argv) {
  CLI::App app("Finite-difference simulations and large convolutions in double precision, on CPUs and GPUs.",
               "fp64sim");
  app.set_version_flag("--version", fmt::format("fp64sim {}", version()));
  app.require_subcommand(0, 1);
  Command chosen;
  for (const auto add : {add_init, add_run, add_check, add_sbatch, add_inspect, add_diff, add_conv, add_bench,
                         add_devices, add_doctor})
    add(app, chosen);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForVersion& version) {
    return printing(fmt::format("{}\n", version.what()));
  } catch (const CLI::CallForHelp&) {
    return printing(app.help());
  } catch (const CLI::ParseError& error) {
    return refusing(error.what(), app);
  }
  if (!chosen.action) return refusing("a command is missing, as in `fp64sim run CONFIG`", app);
  for (const char* name : {"run", "conv", "bench"}) chosen.shares_work |= app.got_subcommand(name);
  chosen.stops_gracefully = app.got_subcommand("run") || app.got_subcommand("conv");
  return chosen;
}

}  // namespace fp64sim
