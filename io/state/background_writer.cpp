#include "io/state/background_writer.hpp"

#include <fcntl.h>

#include <chrono>
#include <utility>

#include "engine/parallel/world.hpp"
#include "io/state/checksum.hpp"
#include "io/state/state_draft.hpp"

namespace fp64sim {
namespace {

constexpr Index kMostFilesAtOnce = 4;

using TimePoint = std::chrono::steady_clock::time_point;

double seconds_since(TimePoint start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void add_checksums(StateHeader& header, const std::vector<StateCopy::Slabs>& arrays) {
  std::vector<std::int64_t> sums;
  std::vector<double> rounded;
  for (const StoredArray& array : header.arrays) {
    std::uint64_t sum = 0;
    for (const auto& [place, values] : arrays[sums.size()]) {
      if (array.single_precision) {
        rounded.assign(values.begin(), values.end());
        for (double& value : rounded) value = static_cast<float>(value);
      }
      sum += checksum(array.single_precision ? rounded : values, place);
    }
    sums.push_back(static_cast<std::int64_t>(sum));
  }
  world::all_reduce(sums, world::Combine::sum);
  for (std::size_t i = 0; i < sums.size(); ++i) header.arrays[i].checksum = sums[i];
}

}  // namespace

Index BackgroundWriter::start(const disk::Path& path, StateContents contents, Completion completion) {
  advance(started_ + 1 - kMostFilesAtOnce);
  if (!copy_.has_room_for(contents.header)) {
    wait(last_use_of_copy_);
    advance();
    copy_.clear();
  }
  const TimePoint begun = std::chrono::steady_clock::now();
  std::vector<StateCopy::Slabs> arrays = copy_.add(contents);
  add_checksums(contents.header, arrays);
  File file{started_ + 1, path, std::move(completion), std::make_shared<double>(seconds_since(begun))};
  try {
    post_writes(file, contents.header, std::move(arrays));
  } catch (const AgreedError&) {
    if (world::is_root()) disk::discard(disk::partial(path));
    throw;
  }
  files_.push_back(std::move(file));
  return ++started_;
}

// The copy is free again before the sync, which is the slow part on most disks.
void BackgroundWriter::post_writes(File& file, const StateHeader& header,
                                   std::vector<StateCopy::Slabs> arrays) {
  const std::vector<std::int64_t> starts = lay_out_draft(file.path, header);
  world::agree([&] {
    const auto on_disk = std::make_shared<disk::File>(disk::partial(file.path), O_WRONLY);
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      last_use_of_copy_ = post(file, [on_disk, slabs = std::move(arrays[i]), start = starts[i],
                                      narrows = header.arrays[i].single_precision] {
        for (const auto& [place, values] : slabs) write_values(*on_disk, start, place, values, narrows);
      });
    }
    file.ticket = post(file, [on_disk] {
      on_disk->sync();
      on_disk->close();
    });
  });
}

Worker::Ticket BackgroundWriter::post(const File& file, std::function<void()> job) {
  return worker_.post([job = std::move(job), seconds = file.seconds] {
    const TimePoint begun = std::chrono::steady_clock::now();
    job();
    *seconds += seconds_since(begun);
  });
}

void BackgroundWriter::wait(Worker::Ticket ticket) {
  try {
    world::agree([&] { worker_.wait(ticket); });
  } catch (const AgreedError&) {
    abandon();
    throw;
  }
}

void BackgroundWriter::advance(Index waited_for) {
  while (!files_.empty()) {
    File& file = files_.front();
    const bool is_ready = file.number <= waited_for || worker_.has_done(file.ticket);
    if (world::all_reduce(is_ready ? 1 : 0, world::Combine::min) == 0) return;
    wait(file.ticket);
    if (!std::exchange(file.is_whole, true)) {
      if (!world::is_root()) continue;
      file.ticket = post(file, [path = file.path, then = file.completion.on_disk] {
        disk::publish(path);
        if (then) then();
      });
    } else {
      const File named = std::move(file);
      files_.pop_front();
      named.completion.done(*named.seconds);
    }
  }
}

void BackgroundWriter::finish() {
  advance(started_);
  wait(worker_.last_ticket());
}

void BackgroundWriter::abandon() noexcept {
  worker_.stop();
  for (const File& file : files_) {
    if (world::is_root()) disk::discard(disk::partial(file.path));
  }
  files_.clear();
}

}  // namespace fp64sim
