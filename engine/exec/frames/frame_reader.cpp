// On the host, a frame is read into a buffer that has the fields' layout, and then changes places with the
// field's. So the steps' threads copy nothing. For a device, it is read into the host's memory, and uploaded
// from there.
#include "engine/exec/frames/frame_reader.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <memory>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/float_mode.hpp"
#include "engine/core/huge_pages.hpp"

namespace fp64sim {
namespace {

constexpr Index kValuesWorthAThread = 1 << 13;

struct RowScan {
  std::uint64_t hash = 0;
  bool is_finite = true;
};

// Checkpoints store these hashes, so they must be the same in every release. Each value is mixed with its
// place in the file, by one wide product, so that hashing takes less time than storing.
RowScan scan_row(std::span<const double> values, std::uint64_t first_place) {
  __extension__ using Wide = unsigned __int128;
  constexpr std::uint64_t kOdd = 0x9E37'79B9'7F4A'7C15, kOther = 0xD6E8'FEB8'6659'FD93;
  constexpr std::uint64_t kExponent = 0x7FF0'0000'0000'0000, kExponentOne = 0x0010'0000'0000'0000;
  std::uint64_t hash = 0, carries = 0, key = first_place * kOdd;
  for (const double value : values) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const Wide mixed = Wide{bits ^ (key += kOdd)} * kOther;
    hash += static_cast<std::uint64_t>(mixed) ^ static_cast<std::uint64_t>(mixed >> 64);
    carries |= (bits & kExponent) + kExponentOne;
  }
  return {hash, carries >> 63 == 0};
}

void store_row(const double* from, Index from_step, double* to, Index to_step, Index length) {
  if (from_step == 1 && to_step == 1) {
    std::copy_n(from, length, to);
    return;
  }
  for (Index x = 0; x < length; ++x) to[x * to_step] = from[x * from_step];
}

}  // namespace

FrameReader::FrameReader(const FrameSource& source, int channels, const Layout& layout, Backend& backend)
    : source_(source),
      channels_(channels),
      layout_(layout),
      is_on_host_(backend.on_host()),
      strides_(backend.on_host() ? strides_of(layout) : packed_strides(layout.block)) {
  // As in Storage, the buffers start in different sets of the cache.
  for (Index stagger = 20 * Layout::kAlignment; Room & room : rooms_) {
    if (backend.on_host()) {
      room.memory = backend.allocate(stagger + layout.doubles(channels), Memory::device);
      room.cells = room.memory.get() + stagger + layout.origin;
    } else {
      const std::shared_ptr<double> values = allocate_doubles(layout.block.cells() * channels);
      room.memory = Buffer(values.get(), [values](double*) {});
      room.cells = room.memory.get();
    }
    stagger += 41 * Layout::kAlignment;
  }
}

FrameReader::Findings FrameReader::read(Index frame, double* cells) {
  const DefaultFloatMode mode;
  const Index stored = source_.channels();
  const Index3& shape = layout_.shape;
  const auto start = static_cast<std::uint64_t>(frame) * static_cast<std::uint64_t>(product(shape) * stored);
  Findings found;
  const auto take_row = [&](const Index3& cell, std::span<const double> row) {
    const Index place = ((cell[kZ] * shape[kY] + cell[kY]) * shape[kX] + cell[kX]) * stored;
    const RowScan scan = scan_row(row, start + static_cast<std::uint64_t>(place));
    found.hash += scan.hash;
    if (!scan.is_finite) {
      const Index bad =
          place + (std::ranges::find_if(row, [](double each) { return !std::isfinite(each); }) - row.begin());
      found.non_finite = std::min(bad, found.non_finite.value_or(bad));
    }
    double* to = cells + offset_of(cell - layout_.block.lo, strides_);
    for (Index channel = 0; channel < channels_; ++channel) {
      store_row(row.data() + (stored == 1 ? 0 : channel), stored, to + channel * strides_[0], strides_[3],
                std::ssize(row) / stored);
    }
  };
  FrameSource::Reader reader =
      reader_ ? std::exchange(reader_, nullptr) : source_.open();  // not kept if it throws
  reader(frame, layout_.block, [&](const Box& piece, std::span<const double> values) {
    const Index length = piece.extent()[kX] * stored;
    for (Index z = piece.lo[kZ]; z < piece.hi[kZ]; ++z) {
      for (Index y = piece.lo[kY]; y < piece.hi[kY]; ++y, values = values.subspan(length))
        take_row({z, y, piece.lo[kX]}, values.first(length));
    }
  });
  reader_ = std::move(reader);
  return found;
}

// A thread lives for one frame, so none is left to wait between two calls of a program, or to miss after a
// fork.
void FrameReader::read_ahead(Index frame) {
  if (std::ssize(jobs_) == kBuffers || std::ranges::count(jobs_, frame, &Job::frame) > 0) return;
  Room* room = &*std::ranges::find_if(
      rooms_, [&](Room& each) { return std::ranges::count(jobs_, &each, &Job::room) == 0; });
  auto work = [this, frame, room,
               earlier = jobs_.empty() ? std::shared_future<Findings>() : jobs_.back().findings]() mutable {
    if (earlier.valid()) std::exchange(earlier, {}).wait();
    return is_dropping_ ? Findings() : read(frame, room->cells);
  };
  const bool is_small = layout_.block.cells() * channels_ < kValuesWorthAThread;
  const std::launch how = is_small ? std::launch::deferred : std::launch::async | std::launch::deferred;
  jobs_.push_back({frame, room, std::async(how, std::move(work))});
}

void FrameReader::put_first(Index frame) {
  if (!jobs_.empty() && jobs_.front().frame != frame) drop_all();
  read_ahead(frame);
}

FrameReader::Findings FrameReader::wait() {
  try {
    return jobs_.front().findings.get();
  } catch (...) {
    drop_all();  // so that the next try reads the file again
    throw;
  }
}

void FrameReader::move_into(Storage& storage, int slot) {
  Room& room = *jobs_.front().room;
  if (is_on_host_) {
    Volume& volume = storage.in_slot(slot);
    std::swap(room.memory, volume.memory);
    std::swap(room.cells, volume.cells);
    volume.forget_surroundings();
  } else {
    storage.write(slot, ConstView{room.cells, layout_.block, strides_});
  }
  drop();
}

void FrameReader::drop() { jobs_.pop_front(); }

void FrameReader::finish() const {
  for (const Job& job : jobs_) {
    if (job.findings.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) job.findings.wait();
  }
}

void FrameReader::drop_all() {
  is_dropping_ = true;
  finish();
  jobs_.clear();
  is_dropping_ = false;
}

double bytes_to_read_frames(const Problem& problem, const Placement& placement) {
  double cells = 1, bytes = 0;
  for (const Index length : placement.decomposition.block(0).grown(placement.halo).extent())
    cells *= static_cast<double>(length);
  for (const Field& field : problem.fields) {
    if (field.feed)
      bytes += 8 * cells * FrameReader::kBuffers * field.channels + field.feed->source->bytes_of_reader();
  }
  return bytes;
}

}  // namespace fp64sim
