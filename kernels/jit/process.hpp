// Finding and running a helper program from inside an MPI rank.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace fp64sim::jit {

// As the shell would find it; empty if it would not.
std::filesystem::path find_program(const std::string& name);

// A temporary folder, and the programs that work in it. Neither outlives this object, nor this process,
// however that ends. Failures to make the folder or to start a program are MachineErrors.
class Workspace {
 public:
  Workspace();
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::filesystem::path operator/(const char* name) const { return folder_ / name; }

  // Runs `arguments`, the first being a program's path, with its output in `log`, and waits for it as `what`.
  // True if it exits with 0. The signals that ask a run to stop do not reach it.
  bool run(std::vector<std::string> arguments, const std::filesystem::path& log, std::string_view what);

 private:
  void start_guardian();
  void clean_up();

  std::filesystem::path folder_;
  int lifeline_ = -1;   // a pipe to the guardian, which cleans up if this process's death closes it
  pid_t guardian_ = 0;  // leads the programs' process group
};

}  // namespace fp64sim::jit
