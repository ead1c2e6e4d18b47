// This rank's buffers, the slots that they are in, and the way to and from the host.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/backend/backend.hpp"
#include "engine/backend/range_copy.hpp"
#include "engine/schedule/graph.hpp"

namespace fp64sim {

// One level of a field, or an intermediate.
struct Volume {
  Buffer memory;
  double* cells = nullptr;  // as Layout names a buffer
  int channels = 1;
  const FieldPlan* field = nullptr;

  // What is up to date round the block, so that it is not filled twice:
  Margin halo;                // the cells of other ranks
  Index3 ghosts{};            // the cells beyond walls, and round wrapped axes
  Index ghosts_revision = 0;  // of the clock and the scalars that the walls' values were taken with

  Index mark = 0;  // by which a hoisted value knows the cells that it was made from. Any write clears it

  void forget_surroundings() {
    halo = {};
    ghosts = {};
    mark = 0;
  }
};

inline constexpr Index kTotalDoubles = sizeof(Total) / sizeof(double);

// Memory that grows to the largest size asked of it, losing its content.
class GrowingBuffer {
 public:
  GrowingBuffer(Backend& backend, Memory memory) : backend_(backend), memory_(memory) {}
  double* at_least(Index doubles);
  Memory memory() const { return memory_; }

 private:
  Backend& backend_;
  Memory memory_;
  Buffer buffer_;
  Index size_ = 0;
};

class AxisArrays;  // engine/exec/hoist/axis_arrays.hpp

class Storage {
 public:
  // Allocates the slots, and uploads the plan's tables.
  Storage(const Plan& plan, std::span<const Slot> slots, const Layout& layout, Backend& backend);
  void add_slot(const Slot& slot);
  // A volume like the slot's, which is in none. Any volume that is in none may be removed, once it is idle.
  Volume* add_volume(const Slot& slot);
  void remove_volume(Volume* volume);
  void clear_halo(Volume& volume);
  void copy(const Volume& from, Volume& to);  // on the compute lane

  const Layout& layout() const { return layout_; }
  // The volume in each slot. Levels rotate by changing these.
  std::vector<Volume*>& slots() { return slots_; }
  Volume& in_slot(int slot) { return *slots_[slot]; }
  double address_of_tables() const;
  AxisArrays* axis_arrays() const { return axis_arrays_.get(); }  // null if the plan has none
  void clear();                                                   // to zeros, as allocated

  // As Executor's. Only a copy between two places on a device may still be running on return.
  void read(int slot, const View& to);
  void write(int slot, const ConstView& from);
  void read(int slot, const CellMap& map, const View& to);
  void write(int slot, const CellMap& map, const ConstView& from);
  // Values are [z][y][x][channel].
  void read(int slot, const Box& box, std::span<double> values);
  void write(int slot, const Box& box, std::span<const double> values);

  Buffer upload(std::span<const double> values);
  // Waits for the compute lane. The result lasts until the next transfer.
  std::span<const double> download(const double* values, Index count);
  std::vector<Total> take_totals(double* totals, Index count);  // downloads them, and leaves them empty

 private:
  void set_to_zero(double* values, Index count);
  void copy(std::span<const BoxCopy> copies, Location from, Location to);
  void copy(const RangeCopy& ranges, Location from, Location to);

  const Plan& plan_;
  Layout layout_;
  Backend& backend_;
  std::deque<Volume> volumes_;
  std::vector<Volume*> removed_;  // among them
  std::vector<Volume*> slots_;
  GrowingBuffer staging_;
  Buffer zero_;
  Buffer tables_;
  std::shared_ptr<AxisArrays> axis_arrays_;
};

}  // namespace fp64sim
