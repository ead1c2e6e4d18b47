#include "app/standard_streams.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "fp64sim/error.hpp"

namespace fp64sim {

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);  // so that writing to it still fails
  }
}

void finish_standard_output() {
  errno = 0;
  // A network file system reports a full quota only when a descriptor is closed.
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0 && close(dup(STDOUT_FILENO)) == 0) return;
  throw MachineError(fmt::format("cannot write to standard output: {}",
                                 errno != 0 ? std::strerror(errno) : "a write failed"),
                     "what it got is not whole; send it to a place with room");
}

}  // namespace fp64sim
