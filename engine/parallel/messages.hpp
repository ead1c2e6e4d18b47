#pragma once

#include <memory>
#include <span>

#include "engine/parallel/world.hpp"

namespace fp64sim {

// Non-blocking messages to and from the world's other ranks, of any length. See MessageBatch.
class Messages {
 public:
  template <class Value>
  void send(int peer, std::span<Value> values) {
    batch_->send(peer, std::as_bytes(values));
  }
  template <class Value>
  void receive(int peer, std::span<Value> values) {
    batch_->receive(peer, std::as_writable_bytes(values));
  }
  void make_progress() { batch_->make_progress(); }  // MPI moves large messages only while it is being called
  void wait() { batch_->wait(); }

 private:
  std::unique_ptr<MessageBatch> batch_ = world::transport().new_batch();
};

}  // namespace fp64sim
