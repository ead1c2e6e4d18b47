// The buffers that a gradient's tape and checkpoints hold. They go round and round, since a new one costs a
// page fault for each of its pages, and on a device a wait.
#pragma once

#include <cmath>
#include <vector>

#include "engine/exec/storage.hpp"

namespace fp64sim {

// What one buffer takes, in whole pages. It is the same on all ranks.
double volume_bytes(const Layout& layout, int channels);

class VolumePool {
 public:
  VolumePool(const Plan& plan, Storage& storage, Backend& backend)
      : plan_(plan), storage_(storage), backend_(backend), free_(plan.fields.size()) {}

  // Its callers hold no more than this. Free buffers of other sizes are given up to stay within it.
  void set_limit(double bytes) { limit_ = bytes; }

  Volume* take(int slot);     // one that may go into the slot. Its cells hold anything
  void give(Volume* volume);  // which no pending sweep may use
  void release();             // the memory of those that are free

 private:
  Volume* reuse(int field);
  bool remove_one();

  const Plan& plan_;
  Storage& storage_;
  Backend& backend_;
  std::vector<std::vector<Volume*>> free_;  // by the field that had them last
  double allocated_ = 0;
  double limit_ = HUGE_VAL;
};

}  // namespace fp64sim
