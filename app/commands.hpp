// Each command is a file of its own. All ranks call it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/exit_code.hpp"
#include "app/run_options.hpp"
#include "fp64sim/convolve.hpp"

namespace fp64sim {

ExitCode run_command(const RunOptions& options);

struct InitOptions {
  std::optional<std::string> name;
};
ExitCode init_command(const InitOptions& options);

struct CheckOptions {
  RunOptions run;
  bool json = false;
  bool dump = false;
  bool gradient = false;
};
ExitCode check_command(const CheckOptions& options);

struct SbatchOptions {
  RunOptions run;
  int nodes = 1;
  int gpus_per_node = 0;
  int ranks_per_node = 0;  // 0: what the decomposition or the GPUs imply
  std::optional<std::string> time;
  bool submit = false;
};
ExitCode sbatch_command(const SbatchOptions& options);

struct BenchOptions {
  std::vector<std::string> workloads;
  RunOptions run;  // but for the config
  int runs = 3;
  std::optional<std::string> against;  // another build of this program
  bool candidates = false;
  bool json = false;
};
ExitCode bench_command(const BenchOptions& options);

struct ConvFlags {
  std::string input;
  std::string weights;
  std::string output;
  std::optional<std::string> bias;
  std::string strides = "1";
  std::string dilations = "1";
  std::optional<std::string> center;
  std::string output_padding = "0";
  ConvOptions conv;  // the rest
  RunOptions run;    // the backend, the devices, the ranks, the threads and the decomposition
};
ExitCode conv_command(const ConvFlags& options);

struct ReportOptions {
  bool json = false;
};
ExitCode devices_command(const ReportOptions& options);
ExitCode doctor_command(const ReportOptions& options);

struct InspectOptions {
  std::string file;
  bool json = false;
};
ExitCode inspect_command(const InspectOptions& options);

struct DiffOptions {
  std::string first;
  std::string second;
  double tolerance = 0;
  bool compares_bits = false;
};
ExitCode diff_command(const DiffOptions& options);

}  // namespace fp64sim
