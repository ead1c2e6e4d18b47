#include "engine/parallel/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace fp64sim::launcher {
namespace {

// The innermost launcher comes first: mpirun may run inside a Slurm step.
struct Variables {
  const char* count;
  const char* rank;
};
constexpr std::array<Variables, 3> kLaunchers{{{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                               {"PMI_SIZE", "PMI_RANK"},
                                               {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}}};

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

int number(const char* name) { return is_set(name) ? std::atoi(std::getenv(name)) : 0; }

const Variables* innermost() {
  const auto found = std::ranges::find_if(kLaunchers, is_set, &Variables::count);
  return found == kLaunchers.end() ? nullptr : &*found;
}

bool is_slurms_pmix() {
  const char* name = std::getenv("PMIX_NAMESPACE");
  return name != nullptr && std::string_view(name).starts_with("slurm.");
}

// MPICH's mpiexec with -pmi-port, MVAPICH's mpirun_rsh, and Cray's two launchers.
bool has_mpichs_own_variables() {
  return std::ranges::any_of(std::array{"PMI_ID", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE"},
                             is_set);
}

// 0 if it cannot be told.
int parent_of(int process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::atoi(line.c_str() + line.find(':') + 1);
  }
  return 0;
}

}  // namespace

bool offers_mpi() {
  if (is_set("OMPI_COMM_WORLD_SIZE")) return processes() > 1;
  if (is_set("PMIX_RANK") && (number("SLURM_STEP_NUM_TASKS") > 1 || !is_slurms_pmix())) return true;
  return (is_set("PMI_RANK") && number("PMI_SIZE") != 1) || has_mpichs_own_variables();
}

bool is_one_of_slurms_tasks() { return innermost() == &kLaunchers.back() && processes() > 1; }

Kind kind() {
  if (is_set("OMPI_COMM_WORLD_SIZE")) return Kind::open_mpi;
  if (is_set("MPI_LOCALNRANKS") || has_mpichs_own_variables()) return Kind::mpich;
  return is_set("PMI_RANK") ? Kind::pmi : Kind::other;
}

std::filesystem::path program() {
  constexpr std::array<std::string_view, 5> kNames{"mpirun", "mpiexec", "orte", "prte", "hydra_"};
  for (int process = getppid(); process > 0; process = parent_of(process)) {
    std::error_code unreadable;
    std::filesystem::path path =
        std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), unreadable);
    const std::string name = path.filename();
    if (std::ranges::any_of(kNames, [&](std::string_view start) { return name.starts_with(start); }))
      return path;
  }
  return {};
}

int processes() { return innermost() == nullptr ? 1 : std::max(number(innermost()->count), 1); }

bool is_first_process() { return innermost() == nullptr || number(innermost()->rank) == 0; }

bool is_mpirun() { return is_set("OMPI_COMM_WORLD_SIZE") || is_set("MPI_LOCALNRANKS"); }

}  // namespace fp64sim::launcher
