#include "library/report/gain_report.hpp"

#include <fmt/core.h>

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "engine/parallel/launcher.hpp"
#include "engine/parallel/world.hpp"
#include "kernels/jit/files.hpp"
#include "kernels/jit/process.hpp"
#include "library/program.hpp"
#include "library/report/bench_report.hpp"

namespace fp64sim {
namespace {

// In points a second, by the program's own `bench`.
double rate_of_one_run(const std::string& program, const std::string& workload,
                       const std::vector<std::string>& flags) {
  jit::Workspace scratch;
  jit::Workspace::Command command{"/bin/sh", "-c", R"(exec "$@" >"$0")", scratch / "report"};
  command.insert(command.end(), {program, "bench", "--json", "--runs=1"});
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"--", workload});
  const bool succeeded = scratch.run({command}, scratch / "log", program);
  const auto report = nlohmann::ordered_json::parse(jit::read_file(scratch / "report"), nullptr, false);
  const nlohmann::ordered_json::json_pointer rate("/workloads/0/points_per_second");
  if (succeeded && report.contains(rate)) return report[rate];
  throw MachineError(
      fmt::format("{} did not time {}\n{}", program, workload, jit::read_file(scratch / "log")));
}

}  // namespace

std::string find_other_build(const std::string& program) {
  std::string path = jit::find_program(program);
  world::agree([&] {
    if (launcher::offers_mpi())
      throw ConfigError("--against times single processes", "run it without mpirun or srun");
    if (path.empty()) throw ConfigError(fmt::format("--against: there is no program {}", program));
  });
  return path;
}

// Each program goes first in every other round.
GainReport measure_gain(const std::string& other_build, const std::string& workload,
                        const std::vector<std::string>& flags, int runs) {
  const std::array<std::string, 2> programs{command_path(), other_build};
  std::array<std::vector<double>, 2> rates;
  std::vector<double> gains;
  for (int run = 0; run < runs; ++run) {
    for (const int which : {run % 2, 1 - run % 2})
      rates[which].push_back(rate_of_one_run(programs[which], workload, flags));
    gains.push_back(rates[0].back() / rates[1].back());
  }
  return {median(rates[0]), median(rates[1]), median(gains), gains};
}

}  // namespace fp64sim
