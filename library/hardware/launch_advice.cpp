#include "library/hardware/launch_advice.hpp"

#include <fmt/core.h>

#include "engine/core/log.hpp"
#include "engine/parallel/launcher.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

std::optional<Error> unjoined_processes() {
  if (world::size() > 1 || launcher::processes() == 1) return std::nullopt;
  return MachineError{
      fmt::format("{} processes were started, but nothing joins them", launcher::processes()),
      "to make them ranks of one run, use mpirun, or `srun --mpi=pmix`; `srun --mpi=list` shows the other "
      "choices"};
}

void warn_if_unjoined() {
  const std::optional<Error> advice = unjoined_processes();
  if (advice && launcher::is_first_process()) log::warning(advice->cause() + "\n  " + advice->hint());
}

}  // namespace fp64sim
