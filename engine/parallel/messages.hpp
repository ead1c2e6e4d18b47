#pragma once

#include <memory>
#include <span>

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

}  // namespace fp64sim
