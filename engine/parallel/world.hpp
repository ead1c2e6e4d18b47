// The ranks of a run, and what they do together.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/core/error.hpp"
#include "engine/parallel/total.hpp"

namespace fp64sim {

// Some MPI ranks, or this process alone, which then makes no call to MPI.
class Communicator {
 public:
  Communicator();
  // Collective. Duplicates the communicator with this MPI_Comm_c2f handle, so that our messages cannot meet
  // those of its owner. Throws ConfigError if MPI is not running.
  explicit Communicator(int fortran_handle);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  struct Ranks;
  const Ranks& ranks() const { return *ranks_; }

 private:
  std::unique_ptr<Ranks> ranks_;
};

// Starts MPI if a launcher has started several processes, and ends it. For a program's `main` alone.
class MpiSession {
 public:
  MpiSession();
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  Communicator all_ranks() const;

 private:
  bool started_;
};

std::string mpi_library();       // its name and release
bool mpi_knows_if_cuda_aware();  // once it has started

// An error that every rank has thrown, so that one can print it and all can leave in order.
class AgreedError : public Error {
 public:
  using Error::Error;
  explicit AgreedError(const Error& error) : Error(error) {}
};

// The communicator of the calling thread's innermost Scope. Without one, the process is alone.
namespace world {

class Scope {
 public:
  explicit Scope(const Communicator& communicator);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  const Communicator::Ranks* previous_;
};

int rank();
int size();
inline bool is_root() { return rank() == 0; }
int node_rank();  // among the ranks that share this node's memory
int node_size();
bool mpi_takes_device_pointers();  // only if that is certain, or FP64SIM_CUDA_AWARE_MPI says so

// All that follows is collective.

// Runs local work that may fail. If it throws on any rank, all ranks throw the first one's error as
// AgreedError.
void agree(const std::function<void()>& work);
void on_root(const std::function<void()>& work);  // the same, for work that the root does alone

enum class Combine { sum, min, max };
void all_reduce(std::span<std::int64_t> values, Combine how);  // sums wrap round
std::int64_t all_reduce(std::int64_t value, Combine how);
void all_reduce(std::span<Total> totals);
void sum_over_node(std::span<std::int64_t> values);
std::int64_t sum_over_node(std::int64_t value);
void broadcast(std::string& text, int from = 0);
void broadcast_bytes(std::span<std::byte> bytes);          // from the root
std::vector<std::string> gather(const std::string& text);  // by rank, on the root; empty elsewhere

}  // namespace world
}  // namespace fp64sim
