// How ranks reach each other. There are three forms: a rank alone, threads of one process
// (thread_ranks.hpp), and MPI's processes (mpi/mpi_transport.hpp). The rest of the engine sees them through
// world.hpp and messages.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/parallel/total.hpp"

namespace fp64sim {

enum class Combine { sum, min, max };  // sums wrap round
enum class Among { all, node };

// Messages on their way. Those between two ranks are matched in the order in which they were posted, over all
// batches, and both sides give the same length.
class MessageBatch {
 public:
  virtual ~MessageBatch() = default;
  virtual void send(int peer, std::span<const std::byte> bytes) = 0;
  virtual void receive(int peer, std::span<std::byte> bytes) = 0;
  virtual void make_progress() = 0;
  virtual void wait() = 0;
};

// The largest of each value over the ranks, which do other things meanwhile. It must be polled until it gives
// its result.
class PendingMaximum {
 public:
  virtual ~PendingMaximum() = default;
  virtual std::optional<std::vector<std::int64_t>> poll() = 0;
};

class Transport {
 public:
  struct Ranks {
    int own = 0;
    int count = 1;
    int own_on_node = 0;  // among those that share this node's memory
    int on_node = 1;
    int in_process = 1;
    bool use_mpi = false;
  };

  virtual ~Transport() = default;
  const Ranks& ranks() const { return ranks_; }
  virtual bool takes_device_pointers() const { return false; }
  virtual std::unique_ptr<MessageBatch> new_batch() = 0;

  // These are collective.
  virtual void all_reduce(std::span<std::int64_t> values, Combine how, Among among) = 0;
  virtual void all_reduce(std::span<Total> totals) = 0;
  virtual std::unique_ptr<PendingMaximum> start_maximum(std::vector<std::int64_t> values) = 0;
  virtual void broadcast(std::span<std::byte> bytes, int from) = 0;
  virtual std::vector<std::string> gather(const std::string& text) = 0;  // on rank 0, and empty elsewhere
  virtual std::vector<std::string> share_on_node(const std::string& text) = 0;

 protected:
  Ranks ranks_;
};

Transport& alone();  // it has no state, so all threads share it

}  // namespace fp64sim
