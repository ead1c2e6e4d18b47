// This rank's buffers, the slots that they are in, and the way to and from the host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/plan/plan.hpp"
#include "engine/run/backend.hpp"

namespace fp64sim {

// The cells round a block, up to some width.
struct Margin {
  Index3 width{};
  bool corners = false;

  bool covers(const Margin& other) const {
    return max_each(width, other.width) == width && (corners || !other.corners);
  }
};

// One level of a field, or an intermediate.
struct Volume {
  Buffer memory;
  double* cells = nullptr;  // as Layout names a buffer
  int channels = 1;
  const FieldPlan* field = nullptr;

  Margin halo;           // that holds the neighbours' present values
  Index3 walls{};        // the ghosts that follow the present values
  Index walls_step = 0;  // at this step's time
};

// Memory that grows to the largest size asked of it, losing its content.
class GrowingBuffer {
 public:
  GrowingBuffer(Backend& backend, Memory memory) : backend_(backend), memory_(memory) {}
  double* at_least(Index doubles);

 private:
  Backend& backend_;
  Memory memory_;
  Buffer buffer_;
  Index size_ = 0;
};

class Storage {
 public:
  Storage(const Plan& plan, const Layout& layout, Backend& backend);

  const Layout& layout() const { return layout_; }
  Volume& in_slot(int slot) { return *slots_[slot]; }
  void swap(const Swap& swap) { std::swap(slots_[swap.first], slots_[swap.second]); }

  // Values are [z][y][x][channel].
  void read(int slot, const Box& box, std::span<double> values);
  void write(int slot, const Box& box, std::span<const double> values);

  Buffer upload(std::span<const double> values);
  // Waits for the compute lane. The result lasts until the next transfer.
  std::span<const double> download(const double* values, Index count);

 private:
  Layout layout_;
  Backend& backend_;
  std::vector<Volume> volumes_;
  std::vector<Volume*> slots_;
  GrowingBuffer staging_;
};

}  // namespace fp64sim
