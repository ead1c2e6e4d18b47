#include "engine/exec/storage.hpp"

#include <algorithm>
#include <cstring>

#include "engine/backend/box_copy.hpp"
#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/exec/staged_copy.hpp"
#include "engine/expr/lookup_table.hpp"

namespace fp64sim {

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

Storage::Storage(const Plan& plan, std::span<const Slot> slots, const Layout& layout, Backend& backend)
    : plan_(plan),
      layout_(layout),
      backend_(backend),
      staging_(backend, Memory::pinned),
      zero_(backend.allocate(1, Memory::device)) {
  for (const Slot& slot : slots) add_slot(slot);
  std::vector<double> arrays;
  for (const LookupTablePtr& table : plan.tables)
    arrays.insert(arrays.end(), table->array().begin(), table->array().end());
  if (!arrays.empty()) tables_ = upload(arrays);
  if (plan.hoisted) axis_arrays_ = std::make_shared<AxisArrays>(plan, layout, backend);
}

double Storage::address_of_tables() const { return address_as_number(tables_.get()); }

void Storage::add_slot(const Slot& slot) { slots_.push_back(add_volume(slot)); }

Volume* Storage::add_volume(const Slot& slot) {
  // Huge pages start every allocation in the same cache set; this moves the buffers apart again.
  const Index stagger = (std::ssize(volumes_) - std::ssize(removed_)) % 8 * 41 * Layout::kAlignment;
  Buffer memory = backend_.allocate(stagger + layout_.doubles(slot.channels), Memory::device);
  if (removed_.empty()) removed_.push_back(&volumes_.emplace_back());
  Volume& volume = *removed_.back();
  removed_.pop_back();
  volume.cells = memory.get() + stagger + layout_.origin;
  volume.memory = std::move(memory);
  volume.channels = slot.channels;
  volume.field = slot.field ? &plan_.fields[*slot.field] : nullptr;
  return &volume;
}

void Storage::remove_volume(Volume* volume) {
  *volume = {};
  removed_.push_back(volume);
}

void Storage::clear_halo(Volume& volume) {
  std::vector<BoxCopy> copies;
  for (const Box& box : subtract(layout_.block.grown(layout_.halo), layout_.block))
    copies.push_back({zero_.get(),
                      {},
                      volume.cells + layout_.offset(box.lo),
                      strides_of(layout_),
                      extent_of(box, volume.channels)});
  if (!copies.empty()) backend_.copy(copies, Lane::compute);
}

void Storage::copy(const Volume& from, Volume& to) {
  const BoxCopy cells{from.cells, strides_of(layout_), to.cells, strides_of(layout_),
                      extent_of(layout_.block, from.channels)};
  backend_.copy({&cells, 1}, Lane::compute);
  to.forget_surroundings();
}

void Storage::clear() {
  for (Volume* volume : slots_) {
    set_to_zero(volume->cells - layout_.origin, layout_.doubles(volume->channels));
    volume->forget_surroundings();
  }
}

void Storage::set_to_zero(double* values, Index count) {
  BoxCopy copy = linear_copy(zero_.get(), values, count);
  copy.from_strides = {};
  backend_.copy({&copy, 1}, Lane::compute);
}

void Storage::copy(std::span<const BoxCopy> copies, Location from, Location to) {
  if (backend_.on_host() || from == to) return backend_.copy(copies, Lane::compute);
  const auto transfer = from == Location::host ? staged_upload : staged_download;
  transfer(copies, backend_, staging_.at_least(doubles_to_pin(copies)));
}

void Storage::copy(const RangeCopy& ranges, Location from, Location to) {
  backend_.on_host() ? copy_on_host(ranges) : copy(ranges.boxes(), from, to);
}

void Storage::read(int slot, const View& to) {
  const Volume& volume = in_slot(slot);
  const BoxCopy box{volume.cells + layout_.offset(to.box.lo), strides_of(layout_), to.data, to.strides,
                    extent_of(to.box, volume.channels)};
  copy({&box, 1}, Location::device, to.location);
}

void Storage::write(int slot, const ConstView& from) {
  Volume& volume = in_slot(slot);
  volume.forget_surroundings();
  const BoxCopy box{from.data, from.strides, volume.cells + layout_.offset(from.box.lo), strides_of(layout_),
                    extent_of(from.box, volume.channels)};
  copy({&box, 1}, from.location, Location::device);
}

void Storage::read(int slot, const CellMap& map, const View& to) {
  const Volume& volume = in_slot(slot);
  copy(copy_out(to, map, layout_, volume.cells, volume.channels), Location::device, to.location);
}

void Storage::write(int slot, const CellMap& map, const ConstView& from) {
  Volume& volume = in_slot(slot);
  volume.forget_surroundings();
  copy(copy_in(from, map, layout_, volume.cells, volume.channels), from.location, Location::device);
}

void Storage::read(int slot, const Box& box, std::span<double> values) {
  read(slot, {values.data(), box, interleaved_strides(box, in_slot(slot).channels)});
}

void Storage::write(int slot, const Box& box, std::span<const double> values) {
  write(slot, {values.data(), box, interleaved_strides(box, in_slot(slot).channels)});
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
