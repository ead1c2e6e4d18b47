#include "engine/parallel/launcher.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

namespace fp64sim::launcher {
namespace {

// Open MPI aborts in a Slurm step that has no PMI. The other libraries may be linked to Slurm's own libpmi,
// which sets no variable, and otherwise start alone.
#ifdef OPEN_MPI
constexpr bool kMayStartInAnyStep = false;
#else
constexpr bool kMayStartInAnyStep = true;
#endif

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

}  // namespace

bool offers_mpi() {
  if (is_set("OMPI_COMM_WORLD_SIZE")) return processes() > 1;
  const bool several_tasks = number("SLURM_STEP_NUM_TASKS") > 1;
  if (is_set("PMIX_RANK") && (several_tasks || !is_slurms_pmix())) return true;
  if (is_set("PMI_RANK") && number("PMI_SIZE") != 1) return true;
  // MPICH's mpiexec with -pmi-port, MVAPICH's mpirun_rsh, and Cray's two launchers.
  if (std::ranges::any_of(std::array{"PMI_ID", "MV2_COMM_WORLD_RANK", "PALS_RANKID", "ALPS_APP_PE"}, is_set))
    return true;
  return kMayStartInAnyStep && several_tasks;
}

int processes() { return innermost() == nullptr ? 1 : std::max(number(innermost()->count), 1); }

bool is_first_process() { return innermost() == nullptr || number(innermost()->rank) == 0; }

bool is_mpirun() { return is_set("OMPI_COMM_WORLD_SIZE") || is_set("MPI_LOCALNRANKS"); }

}  // namespace fp64sim::launcher
