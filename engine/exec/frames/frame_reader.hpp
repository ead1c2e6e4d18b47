// Reads a rank's block of frames ahead of the steps, on other threads. All calls are local.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <future>
#include <optional>

#include "engine/exec/placement/placement.hpp"
#include "engine/exec/storage.hpp"
#include "engine/ir/frames/feed.hpp"

namespace fp64sim {

class FrameReader {
 public:
  static constexpr int kBuffers = 2;

  struct Findings {
    std::uint64_t hash = 0;             // those of the ranks' blocks add up, and those of different frames
    std::optional<Index> non_finite{};  // the least cell * channels + channel
  };

  // `channels` are the field's. A source with one fills them all.
  FrameReader(const FrameSource& source, int channels, const Layout& layout, Backend& backend);
  ~FrameReader() { drop_all(); }
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;

  // Lines the frame up, unless it is in line or no buffer is free. A failure shows only in `wait`.
  void read_ahead(Index frame);
  void put_first(Index frame);  // if it is not, the others leave the line

  // These three are for the first frame in line. After the second and the third, it has left.
  Findings wait();
  void move_into(Storage& storage, int slot);
  void drop();

  void finish() const;  // no other thread is at work after this

 private:
  struct Room {
    Buffer memory;
    double* cells = nullptr;
  };
  struct Job {
    Index frame;
    Room* room;
    std::shared_future<Findings> findings;
  };

  Findings read(Index frame, double* cells);
  void drop_all();

  const FrameSource& source_;
  int channels_;
  const Layout& layout_;
  bool is_on_host_;
  BoxCopy::Index4 strides_;  // of a room
  FrameSource::Reader reader_;
  std::array<Room, kBuffers> rooms_;
  std::atomic<bool> is_dropping_ = false;
  std::deque<Job> jobs_;
};

// Of the host's memory, on the rank that needs most.
double bytes_to_read_frames(const Problem& problem, const Placement& placement);

}  // namespace fp64sim
