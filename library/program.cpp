#include "library/program.hpp"

#include <cstdlib>
#include <optional>
#include <utility>

#include "engine/core/float_mode.hpp"
#include "engine/core/installation.hpp"
#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/mpi/mpi_transport.hpp"
#include "engine/parallel/world.hpp"
#include "io/arrays/hdf5/hdf5.hpp"
#include "kernels/jit/background.hpp"

namespace fp64sim {
namespace {

int run_on_all_ranks(const std::function<int()>& program) {
  const MpiSession mpi;
  const world::Scope scope(mpi.all_ranks());
  std::optional<log::Redirect> silence;
  if (!world::is_root()) silence.emplace([](Severity, std::string_view) {});
  return program();
}

}  // namespace

void set_package_folders(std::vector<std::filesystem::path> folders) {
  installation().package_folders = std::move(folders);
}

void set_command_path(std::filesystem::path script) { installation().program = std::move(script); }

std::filesystem::path command_path() { return canonical(installation().program); }

int run_program(const std::function<int()>& program, const std::function<int()>& caught_signal,
                std::chrono::steady_clock::time_point start) {
  const DefaultFloatMode mode;
  const SignalScope signals(caught_signal, start);
  hdf5::take_over_process();  // before MPI, whose end a parallel HDF5 would take to close its files
  const int code = run_on_all_ranks(program);
  if (jit::has_abandoned_work()) std::_Exit(code);
  return code;
}

CaughtError caught_error() try { throw; } catch (const AgreedError& error) {
  return {error, true};
} catch (const std::exception&) {
  return {current_error(), false};
}

int ranks::count() { return world::size(); }
int ranks::own() { return world::rank(); }
void ranks::agree(const std::function<void()>& work) { world::agree(work); }
void ranks::on_root(const std::function<void()>& work) { world::on_root(work); }
void ranks::abort_all(int exit_code) { abort_mpi(exit_code); }

}  // namespace fp64sim
