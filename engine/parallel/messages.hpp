#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace fp64sim {

// Non-blocking messages between ranks, of any length. Those between two ranks arrive in order.
class Messages {
 public:
  Messages();
  ~Messages();

  void send(int peer, std::span<const double> values);
  void receive(int peer, std::span<double> values);
  void make_progress();  // MPI moves large messages only while it is being called
  void wait();

 private:
  struct Requests;
  std::unique_ptr<Requests> requests_;
};

// The largest of each value over several ranks, which do other things meanwhile. Collective, and must be
// polled until it gives its result.
class PendingMaximum {
 public:
  explicit PendingMaximum(std::vector<std::int64_t> values);
  ~PendingMaximum();

  std::optional<std::vector<std::int64_t>> poll();

 private:
  struct Request;
  std::unique_ptr<Request> request_;
};

}  // namespace fp64sim
