// Finding and running a helper program from inside an MPI rank.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fp64sim::jit {

// As the shell would find it; empty if it would not.
std::filesystem::path find_program(const std::string& name);

// Runs `arguments`, the first being a program's path, with its output in `log`. True if it exits with 0.
// The signals that ask a run to stop do not reach it. Throws MachineError if it cannot start.
bool run_program(std::vector<std::string> arguments, const std::filesystem::path& log);

}  // namespace fp64sim::jit
