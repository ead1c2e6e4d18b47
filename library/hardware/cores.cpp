#include "library/hardware/cores.hpp"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/control_group.hpp"
#include "engine/parallel/launcher.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

// 1 for each core that the process may run on.
std::vector<Index> affinity(pid_t process) {
  cpu_set_t mask{};
  sched_getaffinity(process, sizeof mask, &mask);
  std::vector<Index> cores(CPU_SETSIZE);
  for (int core = 0; core < CPU_SETSIZE; ++core) cores[core] = CPU_ISSET(core, &mask) ? 1 : 0;
  return cores;
}

}  // namespace

Cores count_cores() {
  const std::vector<Index> own = affinity(0);
  std::vector<Index> users = own;
  world::sum_over_node(users);
  const std::vector<Index> offered = affinity(getppid());
  Index sharers = world::process_size();
  int idle = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    sharers = std::max(sharers, own[core] * users[core]);
    if (offered[core] == 1 && users[core] == 0) ++idle;
  }
  // With OMP_PROC_BIND the mask is only the first thread's by now, so OpenMP is asked for the count.
  const Index share =
      std::min(omp_get_num_procs() / sharers, control_group_cores().value_or(INT_MAX) / world::node_size());
  // Of the processes that are not among these ranks, it is not known which cores they use.
  const bool bound_by_mpirun =
      launcher::is_mpirun() && world::size() >= launcher::processes() && omp_get_num_places() == 0;
  const Index threads =
      std::getenv("OMP_NUM_THREADS") != nullptr ? omp_get_max_threads() / world::process_size() : share;
  return {.threads = static_cast<int>(std::max<Index>(threads, 1)), .idle = bound_by_mpirun ? idle : 0};
}

void spread_over_places() {
  const int places = omp_get_num_places();
  if (places == 0 || world::is_root()) return;
  const int bound_to = omp_get_place_num();  // GCC's OpenMP binds a thread when it first hears of it
  const int place = (std::max(bound_to, 0) + world::rank() * places / world::size()) % places;
  std::vector<int> cores(omp_get_place_num_procs(place));
  omp_get_place_proc_ids(place, cores.data());
  cpu_set_t mask{};
  for (const int core : cores) CPU_SET(core, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}

}  // namespace fp64sim
