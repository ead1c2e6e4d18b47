// The ranks of a run, and what they do together.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/core/error.hpp"
#include "engine/parallel/transport.hpp"

namespace fp64sim {

// An error that every rank has thrown, so that one can print it and all can leave in order.
class AgreedError : public Error {
 public:
  using Error::Error;
  explicit AgreedError(const Error& error) : Error(error) {}
};

// The ranks of the calling thread's innermost Scope. Without one, the thread is alone.
namespace world {

class Scope {
 public:
  explicit Scope(Transport& transport);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Transport* previous_;
};

Transport& transport();
int rank();
int size();
inline bool is_root() { return rank() == 0; }
int node_rank();  // among the ranks that share this node's memory
int node_size();
int process_size();  // the ranks in this process: one, or else all
inline bool is_one_process() { return process_size() == size(); }

// All that follows is collective.

// Runs local work that may fail. If it throws on any rank, all ranks throw the first one's error as
// AgreedError.
void agree(const std::function<void()>& work);
void on_root(const std::function<void()>& work);  // the same, for work that the root does alone

using fp64sim::Combine;
void all_reduce(std::span<std::int64_t> values, Combine how);
std::int64_t all_reduce(std::int64_t value, Combine how);
void all_reduce(std::span<Total> totals);
void sum_over_node(std::span<std::int64_t> values);
std::int64_t sum_over_node(std::int64_t value);
void broadcast(std::string& text, int from = 0);
void broadcast_bytes(std::span<std::byte> bytes);                 // from the root
std::vector<std::string> gather(const std::string& text);         // by rank, on the root; empty elsewhere
std::vector<std::string> share_on_node(const std::string& text);  // by rank on the node, on each of them

}  // namespace world
}  // namespace fp64sim
