// What the steps put aside for the way back of a gradient, as a stack.
//
// Buffers go on it and come off it by changing places with those in the slots, as a part of the sweep, so
// nothing is copied and no sweep ends. All ranks count the same bytes, and so make the same choices.
#pragma once

#include <deque>
#include <vector>

#include "engine/exec/scalars.hpp"
#include "engine/exec/sweep/sweep.hpp"
#include "engine/exec/tape/volume_pool.hpp"

namespace fp64sim {

double bytes_on_tape(const Plan& plan, const Layout& layout, const Push& push);

class Tape {
 public:
  static constexpr double kBytesOfAStep = 128;  // besides what it pushes

  Tape(const Plan& plan, Storage& storage, Backend& backend, Sweep& sweep, Scalars& scalars)
      : plan_(plan), storage_(storage), sweep_(sweep), scalars_(scalars), pool_(plan, storage, backend) {}

  // A tape that is full drops its oldest steps. If the present one does not fit alone, it is cleared, and
  // stops.
  void start(double room);
  void stop() { is_on_ = false; }
  void clear();
  bool is_on() const { return is_on_; }

  bool makes_room(const Push& push);  // comes first, and counts. If true, the passes and `push` follow
  void push(const Push& push);
  void pop(const Pop& pop);

  // For an attempt that is not kept.
  struct Mark {
    std::size_t entries;
    double bytes;
  };
  Mark mark() const { return {open_entries_, open_bytes_}; }
  void drop_to(const Mark& mark);

  struct Step {
    Instant begin;
    Instant end;
    std::size_t entries = 0;
  };
  // What has been pushed since the last of these calls is a step, or else is about to be popped.
  void end_step(const Instant& begin, const Instant& end);
  double end_stretch();  // returns the most room that it took, or would have

  Index steps() const { return std::ssize(steps_); }
  const Step& last_step() const { return steps_.back(); }
  Step reopen_step();  // whose entries are then popped

  // Over the steps so far, whether they were kept or not.
  struct Count {
    double steps = 0;
    double bytes = 0;
    double largest = 0;  // the room that one step needs
  };
  const Count& count() const { return count_; }
  double bytes() const { return bytes_; }

  VolumePool& pool();  // ends the sweep

 private:
  struct Entry {
    std::vector<Volume*> volumes;
    std::vector<double> scalars;
    double bytes;
  };

  void settle();
  void discard(const Entry& entry);
  bool fit(double more);

  const Plan& plan_;
  Storage& storage_;
  Sweep& sweep_;
  Scalars& scalars_;
  VolumePool pool_;
  bool is_on_ = false;
  double room_ = 0;
  double bytes_ = 0;
  std::deque<Entry> entries_;
  std::deque<Step> steps_;
  std::size_t open_entries_ = 0;  // these three are of the present step
  double open_bytes_ = 0;
  double most_open_bytes_ = 0;
  Count count_;

  // A pending sweep has yet to put the volumes into the newest entries, or into `popped_`.
  bool has_pushed_ = false;
  std::deque<Volume*> popped_;
};

}  // namespace fp64sim
