#include "engine/exec/storage.hpp"

#include <algorithm>
#include <cstring>

#include "engine/backend/box_copy.hpp"
#include "engine/parallel/communicator.hpp"

namespace fp64sim {
namespace {

// Fields cross to and from a device through two pinned slabs: the host works on one while the other travels.
constexpr Index kPinnedSlabDoubles = 1 << 19;

}  // namespace

Memory message_memory() { return world::mpi_takes_device_pointers() ? Memory::device : Memory::pinned; }

double* GrowingBuffer::at_least(Index doubles) {
  if (doubles > size_) {
    backend_.wait(Lane::compute);
    backend_.wait(Lane::halo);
    buffer_.reset();
    buffer_ = backend_.allocate(doubles, memory_);
    size_ = doubles;
  }
  return buffer_.get();
}

Storage::Storage(const Plan& plan, const Layout& layout, Backend& backend)
    : plan_(plan),
      layout_(layout),
      backend_(backend),
      staging_(backend, Memory::pinned),
      zero_(backend.allocate(1, Memory::device)) {
  for (const Slot& slot : plan.slots) add_slot(slot);
}

void Storage::add_slot(const Slot& slot) {
  // Huge pages start every allocation in the same cache set; this moves the buffers apart again.
  const Index stagger = std::ssize(volumes_) % 8 * 41 * Layout::kAlignment;
  Buffer memory = backend_.allocate(stagger + layout_.doubles(slot.channels), Memory::device);
  Volume& volume = volumes_.emplace_back();
  volume.cells = memory.get() + stagger + layout_.origin;
  volume.memory = std::move(memory);
  volume.channels = slot.channels;
  volume.field = slot.field ? &plan_.fields[*slot.field] : nullptr;
  slots_.push_back(&volume);
}

void Storage::clear() {
  for (Volume& volume : volumes_) {
    set_to_zero(volume.cells - layout_.origin, layout_.doubles(volume.channels));
    volume.forget_surroundings();
  }
}

void Storage::set_to_zero(double* values, Index count) {
  BoxCopy copy = linear_copy(zero_.get(), values, count);
  copy.from_strides = {};
  backend_.copy({&copy, 1}, Lane::compute);
}

void Storage::read(int slot, const Box& box, std::span<double> values) {
  const Volume& volume = in_slot(slot);
  const auto fetch = [&](const Box& piece, double* to) {
    const BoxCopy copy{volume.cells + layout_.offset(piece.lo), strides_of(layout_), to,
                       interleaved_strides(piece, volume.channels), extent_of(piece, volume.channels)};
    backend_.copy({&copy, 1}, Lane::compute);
  };
  if (backend_.on_host()) return fetch(box, values.data());

  double* pinned = staging_.at_least(2 * kPinnedSlabDoubles);
  const std::vector<Box> pieces = slabs(box, kPinnedSlabDoubles / volume.channels);
  double* to = values.data();
  for (Index i = 0; i <= std::ssize(pieces); ++i) {
    backend_.wait(Lane::compute);
    if (i < std::ssize(pieces)) fetch(pieces[i], pinned + i % 2 * kPinnedSlabDoubles);
    if (i > 0)
      to =
          std::copy_n(pinned + (i - 1) % 2 * kPinnedSlabDoubles, pieces[i - 1].cells() * volume.channels, to);
  }
}

void Storage::write(int slot, const Box& box, std::span<const double> values) {
  Volume& volume = in_slot(slot);
  volume.forget_surroundings();
  const auto send = [&](const Box& piece, const double* from) {
    const BoxCopy copy{from, interleaved_strides(piece, volume.channels),
                       volume.cells + layout_.offset(piece.lo), strides_of(layout_),
                       extent_of(piece, volume.channels)};
    backend_.copy({&copy, 1}, Lane::compute);
  };
  if (backend_.on_host()) return send(box, values.data());

  double* pinned = staging_.at_least(2 * kPinnedSlabDoubles);
  Index sent = 0;
  for (const Box& piece : slabs(box, kPinnedSlabDoubles / volume.channels)) {
    double* slab = pinned + sent++ % 2 * kPinnedSlabDoubles;
    std::copy_n(values.begin(), piece.cells() * volume.channels, slab);
    values = values.subspan(piece.cells() * volume.channels);
    backend_.wait(Lane::compute);
    send(piece, slab);
  }
  backend_.wait(Lane::compute);
}

Buffer Storage::upload(std::span<const double> values) {
  Buffer buffer = backend_.allocate(std::ssize(values), Memory::device);
  double* pinned = staging_.at_least(std::ssize(values));
  std::copy(values.begin(), values.end(), pinned);
  const BoxCopy copy = linear_copy(pinned, buffer.get(), std::ssize(values));
  backend_.copy({&copy, 1}, Lane::compute);
  backend_.wait(Lane::compute);
  return buffer;
}

std::span<const double> Storage::download(const double* values, Index count) {
  const BoxCopy copy = linear_copy(values, staging_.at_least(count), count);
  backend_.copy({&copy, 1}, Lane::compute);
  backend_.wait(Lane::compute);
  return {copy.to, static_cast<std::size_t>(count)};
}

std::vector<Total> Storage::take_totals(double* totals, Index count) {
  std::vector<Total> taken(count);
  std::memcpy(static_cast<void*>(taken.data()), download(totals, count * kTotalDoubles).data(),
              count * sizeof(Total));
  set_to_zero(totals, count * kTotalDoubles);
  return taken;
}

}  // namespace fp64sim
