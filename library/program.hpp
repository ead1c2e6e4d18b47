// For a program that owns its process, as the command does. A caller that does not has library/session.hpp.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <vector>

#include "fp64sim/error.hpp"

namespace fp64sim {

// For Python, whose packages may hold a compiler, an MPI and NVRTC. Call these before anything else.
void set_package_folders(std::vector<std::filesystem::path> folders);
void set_command_path(std::filesystem::path script);

std::filesystem::path command_path();  // that starts this fp64sim

// Starts MPI if a launcher offers it, calls `program` on each rank, and returns its exit code. Only the root
// logs. Runs ask `caught_signal` whether to stop, and count their walltime from `start`. If a compiler that
// was given up is still at work, this ends the process instead of returning. Throws MachineError if
// MPI does not start.
int run_program(const std::function<int()>& program, const std::function<int()>& caught_signal,
                std::chrono::steady_clock::time_point start);

struct CaughtError {
  Error error;
  bool on_all_ranks;  // otherwise the others know nothing of it, and may be waiting for this one
};
CaughtError caught_error();  // call in a `catch` block

// Those that `run_program` has joined.
namespace ranks {

int count();
int own();
inline bool is_root() { return own() == 0; }

// These two are collective. If the work throws on any rank, all ranks throw the first one's error.
void agree(const std::function<void()>& work);
void on_root(const std::function<void()>& work);

void abort_all(int exit_code);

}  // namespace ranks
}  // namespace fp64sim
