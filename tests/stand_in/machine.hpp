// The stand-in GPU's streams and threads. Wherever a card is free to choose, it chooses at random,
// so that code which relies on luck goes wrong.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "tests/stand_in/abi.hpp"
#include "tests/stand_in/cards.hpp"
#include "tests/stand_in/memory.hpp"

namespace stand_in {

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

void finish_all_streams();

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
