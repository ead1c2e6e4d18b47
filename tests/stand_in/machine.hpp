// The stand-in GPU's memory, streams and threads. Wherever a card is free to choose, it chooses at random,
// so that code which relies on luck goes wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "tests/stand_in/abi.hpp"
#include "tests/stand_in/cards.hpp"

namespace stand_in {

// Prints the cause and ends the process, as a fault would.
[[noreturn]] void fail(const std::string& cause);

enum class Space { device, pinned };

// Full of NaN, between guard pages. The host cannot reach device memory, nor kernels pinned memory, so every
// byte that crosses is counted.
void* allocate(std::size_t bytes, Space space);
bool release(void* start, Space space);
bool holds(Space space, const void* start, std::size_t bytes);  // in one allocation
std::size_t device_bytes_in_use();

// Runs `work` as a copy engine would, with both spaces in reach.
void as_copy_engine(const std::function<void()>& work);

// Work runs only when something waits for it.
struct Stream {
  Stream();
  ~Stream();  // finishes its work
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void enqueue(std::function<void()> work);
  void run_until(std::uint64_t count);   // of works since the start
  void wait_until(std::uint64_t count);  // for the host: other streams may get ahead meanwhile

  std::deque<std::function<void()>> queue;
  std::uint64_t enqueued = 0;
};

struct Grid {
  std::string name;
  const Entry* entry;
  Thread* thread;
  Dim3 blocks;
  Dim3 threads;
  std::size_t shared_bytes;
  std::string argument;
};

// For a stream's work. Blocks run one after another, and a block's threads as fibers, both in shuffled order.
void run_grid(const Grid& grid);

}  // namespace stand_in
