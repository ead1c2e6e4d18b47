// Finding and running a helper program from inside an MPI rank.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace fp64sim::jit {

// As the shell would find it; empty if it would not.
std::filesystem::path find_program(const std::string& name);

// What programs are started with. It is a copy, since one thread may not read the environment while another
// changes it.
struct Surroundings {
  Surroundings();

  std::vector<std::string> variables;  // all but TMPDIR
  std::filesystem::path temporary_folder;
  std::error_code lack_of_folder;
};

// A temporary folder, and the programs that work in it. Neither outlives this object, nor this process,
// however that ends. Failures to make the folder or to start a program are MachineErrors.
class Workspace {
 public:
  explicit Workspace(const Surroundings& surroundings = {});
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }

  using Command = std::vector<std::string>;  // the first word is a program's path

  // Runs the commands side by side, with their output in `log`, and waits for them as `what`. True if all
  // exit with 0. The signals that ask a run to stop do not reach them.
  bool run(const std::vector<Command>& commands, const std::filesystem::path& log, std::string_view what);

 private:
  void start_guardian();
  void clean_up();

  std::filesystem::path folder_;
  std::vector<std::string> variables_;
  int lifeline_ = -1;   // a pipe to the guardian, which cleans up if this process's death closes it
  pid_t guardian_ = 0;  // leads the programs' process group
};

}  // namespace fp64sim::jit
