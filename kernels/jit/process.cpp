#include "kernels/jit/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/waiting.hpp"
#include "kernels/jit/files.hpp"

namespace fp64sim::jit {
namespace {

namespace fs = std::filesystem;

// `read` returns when the pipe closes. A program may add a file while the first `rm` is at work.
constexpr const char* kGuardianScript =
    R"(trap '' HUP INT TERM USR1; read -r _; command -p rm -rf -- "$1" || command -p rm -rf -- "$1"; kill -9 0)";

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// A program would keep the run's files open, and so their locks. Another thread may be opening more just now.
void close_other_descriptors(posix_spawn_file_actions_t& files) {
  constexpr int kMoreToCome = 16;
  int highest = STDERR_FILENO;
  std::error_code unreadable;
  for (const auto& file : fs::directory_iterator("/proc/self/fd", unreadable))
    highest = std::max(highest, std::stoi(file.path().filename()));
  for (int number = STDERR_FILENO + 1; number <= highest + kMoreToCome; ++number)
    posix_spawn_file_actions_addclose(&files, number);
}

// Into the process group `group`, or as the leader of a new one if that is 0.
pid_t spawn(std::vector<std::string> arguments, int input, const fs::path& log,
            std::vector<std::string> environment, pid_t group) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_APPEND,
                                   S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  close_other_descriptors(files);

  // Slurm signals every process of a job, and a compiler that died of that would look broken. A blocked
  // signal stays blocked in the program's own children.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setpgroup(&attributes, group);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  // Unlike fork, this copies no page tables, so it is safe with gigabytes pinned by a network card.
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0].c_str(), &files, &attributes,
                                null_terminated(arguments).data(), null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw MachineError(fmt::format("cannot start {}: {}", arguments[0], std::strerror(error)));
  return child;
}

}  // namespace

fs::path find_program(const std::string& name) {
  const auto runnable = [](const fs::path& path) {
    std::error_code absent;
    return fs::is_regular_file(path, absent) && access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return runnable(name) ? name : "";
  for (const fs::path& folder : folders_from_environment("PATH")) {
    if (runnable(folder / name)) return folder / name;
  }
  return {};
}

Surroundings::Surroundings() {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  }
  temporary_folder = fs::temp_directory_path(lack_of_folder);
  if (!lack_of_folder) temporary_folder = fs::absolute(temporary_folder, lack_of_folder);
}

Workspace::Workspace(const Surroundings& surroundings) : variables_(surroundings.variables) {
  const std::error_code& missing = surroundings.lack_of_folder;
  std::string name = surroundings.temporary_folder / "fp64sim-XXXXXX";
  if (missing || mkdtemp(name.data()) == nullptr) {
    throw MachineError(fmt::format("no temporary folder to compile in: {}",
                                   std::strerror(missing ? missing.value() : errno)),
                       "set TMPDIR to a folder that you can write to");
  }
  folder_ = name;
  variables_.push_back("TMPDIR=" + name);  // a compiler that is killed cannot remove its own temporary files
  try {
    start_guardian();
  } catch (...) {
    clean_up();
    throw;
  }
}

Workspace::~Workspace() { clean_up(); }

void Workspace::start_guardian() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw MachineError(fmt::format("cannot make a pipe: {}", std::strerror(errno)));
  const Descriptor input(ends[0]);
  lifeline_ = ends[1];
  guardian_ = spawn({"/bin/sh", "-c", kGuardianScript, "fp64sim-guardian", folder_}, input.number(),
                    "/dev/null", variables_, 0);
}

void Workspace::clean_up() {
  if (guardian_ != 0) {
    kill(-guardian_, SIGKILL);
    while (waitpid(-guardian_, nullptr, 0) > 0 || errno == EINTR) continue;
  }
  if (lifeline_ >= 0) close(lifeline_);
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool Workspace::run(const std::vector<Command>& commands, const fs::path& log, std::string_view what) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::vector<pid_t> children;
  children.reserve(commands.size());
  for (const Command& command : commands)
    children.push_back(spawn(command, nothing.number(), log, variables_, guardian_));
  bool succeeded = true;
  wait_for(what, [&] {
    std::erase_if(children, [&](pid_t child) {
      int status = 0;
      const bool has_ended = waitpid(child, &status, WNOHANG) != 0;
      succeeded &= status == 0;
      return has_ended;
    });
    return children.empty();
  });
  return succeeded;
}

}  // namespace fp64sim::jit
