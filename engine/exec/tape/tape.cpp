#include "engine/exec/tape/tape.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim {

double bytes_on_tape(const Plan& plan, const Layout& layout, const Push& push) {
  constexpr double kBytesOfAnEntry = 128;
  double bytes = kBytesOfAnEntry + sizeof(double) * static_cast<double>(push.scalars.size());
  for (const int slot : push.slots) bytes += volume_bytes(layout, plan.slots[slot].channels);
  return bytes;
}

void Tape::start(double room) {
  is_on_ = true;
  room_ = room;
}

void Tape::settle() {
  sweep_.run();
  has_pushed_ = false;
  for (Volume* volume : popped_) pool_.give(volume);
  popped_.clear();
}

VolumePool& Tape::pool() {
  settle();
  return pool_;
}

void Tape::discard(const Entry& entry) {
  for (Volume* volume : entry.volumes) pool_.give(volume);
  bytes_ -= entry.bytes;
}

void Tape::clear() {
  settle();
  for (const Entry& entry : entries_) discard(entry);
  entries_.clear();
  steps_.clear();
  open_entries_ = 0;
  bytes_ = 0;
}

bool Tape::fit(double more) {
  while (bytes_ + more > room_ && !steps_.empty()) {
    settle();
    for (std::size_t i = 0; i < steps_.front().entries; ++i) {
      discard(entries_.front());
      entries_.pop_front();
    }
    steps_.pop_front();
    bytes_ -= kBytesOfAStep;
  }
  if (bytes_ + more <= room_) return true;
  clear();
  stop();
  return false;
}

bool Tape::makes_room(const Push& push) {
  const double bytes = bytes_on_tape(plan_, storage_.layout(), push);
  most_open_bytes_ = std::max(most_open_bytes_, open_bytes_ += bytes);
  if (!is_on_) return false;
  if (!popped_.empty()) settle();
  return fit(bytes);
}

void Tape::push(const Push& push) {
  Entry entry{{}, {}, bytes_on_tape(plan_, storage_.layout(), push)};
  for (const int scalar : push.scalars) entry.scalars.push_back(scalars_.values()[scalar]);
  for (const int slot : push.slots) entry.volumes.push_back(pool_.take(slot));
  bytes_ += entry.bytes;
  ++open_entries_;
  entries_.push_back(std::move(entry));
  for (std::size_t i = 0; i < push.slots.size(); ++i)
    sweep_.trade(push.slots[i], entries_.back().volumes[i], true);
  has_pushed_ = true;
}

void Tape::pop(const Pop& pop) {
  if (has_pushed_) settle();
  if (entries_.empty() || entries_.back().volumes.size() != pop.slots.size() ||
      entries_.back().scalars.size() != pop.scalars.size())
    throw InternalError("the way back does not match the tape");
  const Entry& entry = entries_.back();
  for (std::size_t i = 0; i < pop.scalars.size(); ++i) scalars_.set(pop.scalars[i], entry.scalars[i]);
  for (std::size_t i = 0; i < pop.slots.size(); ++i) {
    if (entry.volumes[i]->field != &plan_.fields[plan_.slots[pop.slots[i]].field.value()])
      throw InternalError("the way back restores another field than was saved");
    sweep_.trade(pop.slots[i], popped_.emplace_back(entry.volumes[i]), false);
  }
  sweep_.next_step();
  bytes_ -= entry.bytes;
  entries_.pop_back();
}

void Tape::drop_to(const Mark& mark) {
  open_bytes_ = mark.bytes;
  if (open_entries_ > mark.entries) settle();
  for (; open_entries_ > mark.entries; --open_entries_) {
    discard(entries_.back());
    entries_.pop_back();
  }
}

double Tape::end_stretch() {
  open_entries_ = 0;
  open_bytes_ = 0;
  return std::exchange(most_open_bytes_, 0);
}

void Tape::end_step(const Instant& begin, const Instant& end) {
  if (is_on_ && fit(kBytesOfAStep)) {
    steps_.push_back({begin, end, open_entries_});
    bytes_ += kBytesOfAStep;
  }
  ++count_.steps;
  count_.bytes += open_bytes_ + kBytesOfAStep;
  count_.largest = std::max(count_.largest, end_stretch() + kBytesOfAStep);
}

Tape::Step Tape::reopen_step() {
  const Step step = steps_.back();
  steps_.pop_back();
  bytes_ -= kBytesOfAStep;
  return step;
}

}  // namespace fp64sim
