// The ranks that this process runs: just the calling thread, or further threads beside it.
#pragma once

#include <unistd.h>

#include <functional>
#include <memory>

namespace fp64sim {

class ThreadRanks;

class Team {
 public:
  explicit Team(int ranks);  // with 1, the caller's world stays as it is, and may be MPI's
  ~Team();

  // Calls `work` on each rank, with its number in the team. The caller is the first, and alone logs and is
  // asked for signals. If any rank throws, all stop, and this throws.
  void run(const std::function<void(int member)>& work);

 private:
  pid_t process_ = getpid();
  std::unique_ptr<ThreadRanks> threads_;
};

}  // namespace fp64sim
