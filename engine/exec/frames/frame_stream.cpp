#include "engine/exec/frames/frame_stream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <exception>
#include <limits>

#include "engine/core/log.hpp"
#include "engine/core/waiting.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr double kNoHash = -2;  // of frames that are not fit to run, or of no file
// The file's last frames are hashed beforehand, up to so many. That covers all of a small file.
constexpr Index kValuesInTail = 1 << 24;
constexpr Index kFramesInTail = 1 << 10;

double as_scalar(std::uint64_t hash) { return static_cast<double>(hash & ((std::uint64_t{1} << 52) - 1)); }

std::string how_to_go_on(std::string_view cure) {
  return fmt::format("{}; the same command then continues the run", cure);
}

}  // namespace

FrameStream::FrameStream(GridRuntime& grid, const Field& field)
    : grid_(grid),
      field_(field),
      feed_(*field.feed),
      count_(feed_.source->count()),
      reader_(*feed_.source, field.channels, grid.storage.layout(), grid.backend) {}

void FrameStream::begin_at(Index frame) {
  const Feed::Notes& notes = feed_.notes;
  if (is_whole_file_hashed() || (noted(notes.first) < noted(notes.end) && frame <= count_of(notes.end)))
    return;
  note(notes.first, static_cast<double>(frame));
  note(notes.end, static_cast<double>(frame));
  note(notes.hash, 0);
}

void FrameStream::add_to_hash(std::uint64_t hash) {
  note(feed_.notes.hash, as_scalar(static_cast<std::uint64_t>(noted(feed_.notes.hash)) + hash));
  note(feed_.notes.end, noted(feed_.notes.end) + 1);
}

void FrameStream::await(Index frame) {
  direction_ = frame < latest_ ? -1 : 1;
  latest_ = frame;
  while (!is_whole_file_hashed() && count_of(feed_.notes.end) < frame) {
    add_to_hash(read_together(count_of(feed_.notes.end), true));
    reader_.drop();
  }
  const std::uint64_t hash = read_together(frame, feed_.allows_nan);
  if (!is_whole_file_hashed() && count_of(feed_.notes.end) == frame) add_to_hash(hash);
}

void FrameStream::move_into(int slot) {
  grid_.sweep.value().run();
  reader_.move_into(grid_.storage, slot);
}

void FrameStream::read_ahead() {
  for (Index ahead = 1; ahead <= FrameReader::kBuffers; ++ahead) {
    const Index frame = latest_ + direction_ * ahead;
    if (feed_.outside == Feed::Outside::periodic || (frame >= 0 && frame < count_))
      reader_.read_ahead(wrap(frame, count_));
  }
}

FrameReader::Findings FrameStream::read_own(Index frame, Index next) {
  reader_.put_first(wrap(frame, count_));
  if (feed_.outside == Feed::Outside::periodic || (next >= 0 && next < count_))
    reader_.read_ahead(wrap(next, count_));
  return reader_.wait();
}

std::uint64_t FrameStream::read_together(Index frame, bool allows_nan) {
  FrameReader::Findings own;
  std::optional<Error> failure;
  try {
    own = read_own(frame, frame + direction_);
  } catch (const std::exception&) {
    failure = current_error();
  }
  std::array<std::int64_t, 3> sums{static_cast<std::int64_t>(own.hash), failure ? 1 : 0,
                                   own.non_finite ? 1 : 0};
  world::all_reduce(sums, world::Combine::sum);
  const std::string which = fmt::format("frame {} of {}", wrap(frame, count_), in_quotes(field_.name));
  try {
    if (sums[1] > 0) {
      world::agree([&] {
        if (!failure) return;
        throw Error(ErrorKind::machine, feed_.where,
                    fmt::format("cannot read {}: {}", which, failure->cause()),
                    how_to_go_on("put the file back as it was, or mend it from this frame on"));
      });
    }
  } catch (const AgreedError& error) {
    throw FramesFailed(error);
  }
  if (sums[2] == 0 || allows_nan) return static_cast<std::uint64_t>(sums[0]);

  const Index place =
      world::all_reduce(own.non_finite.value_or(std::numeric_limits<Index>::max()), world::Combine::min);
  const Index3 cell = cell_at(place / feed_.source->channels(), grid_.plan.problem.grid.shape);
  throw FramesFailed(
      Error(ErrorKind::diverged, feed_.where,
            fmt::format("{}, in '{}', is NaN, infinite or missing, first in cell z={}, y={}, x={}", which,
                        feed_.source->name(), cell[kZ], cell[kY], cell[kX]),
            fmt::format("{0}. If gaps are meant, let the step fill them, as in where({1} == {1}, {1}, 0)",
                        how_to_go_on("mend the file from this frame on"), field_.name)));
}

double FrameStream::hash_of(Index first, Index end, bool allows_nan) {
  std::array<std::int64_t, 2> sums{};  // the hash, and the ranks that found fault
  agree_sharing_signals([&] {
    std::uint64_t hash = 0;
    for (Index frame = first; frame < end && sums[1] == 0; ++frame) {
      let_watchers_look("a file of frames");
      try {
        const FrameReader::Findings found = read_own(frame, frame + 1);
        reader_.drop();
        hash += found.hash;
        if (found.non_finite && !allows_nan) sums[1] = 1;
      } catch (const Error&) {
        sums[1] = 1;
      }
    }
    sums[0] = static_cast<std::int64_t>(hash);
  });
  world::all_reduce(sums, world::Combine::sum);
  return sums[1] > 0 ? kNoHash : as_scalar(static_cast<std::uint64_t>(sums[0]));
}

// A file that nobody has written is not read again, or a run that is often stopped would never get on.
void FrameStream::recognise_file() {
  const Feed::Notes& notes = feed_.notes;
  const std::optional<std::uint64_t> own = feed_.source->stamp();
  double stamp = own ? as_scalar(*own) : kNoHash;
  world::broadcast_bytes(std::as_writable_bytes(std::span(&stamp, 1)));
  if (stamp != kNoHash && stamp == noted(notes.stamp)) return;

  const auto refuse = [&](Index first, Index end) {
    throw AgreedError(ConfigError(
        feed_.where,
        fmt::format(
            "'{}' has changed since the run's checkpoint, or cannot be read, somewhere in frames {} to {}",
            feed_.source->name(), first, end - 1),
        "put the file back as it was, or start over with --fresh, or go on with the new frames in another "
        "folder, with --out DIR --restart CHECKPOINT"));
  };
  if (noted(notes.stamp) != Feed::kNotNoted) {
    const Index first = count_of(notes.first), end = count_of(notes.end);
    log::detail(fmt::format("reading {} of '{}' again, to see that it is the same file",
                            counted(end - first, "frame"), feed_.source->name()));
    if (hash_of(first, end, true) != noted(notes.hash))
      refuse(std::max<Index>(first, 0), std::min(end, count_));
  }
  const Index values = product(grid_.plan.problem.grid.shape) * feed_.source->channels();
  const Index first = count_ - std::clamp<Index>(kValuesInTail / values, 1, std::min(count_, kFramesInTail));
  const double tail = hash_of(first, count_, feed_.allows_nan);
  if (noted(notes.tail) >= 0 && tail != noted(notes.tail)) refuse(first, count_);
  note(notes.tail, tail);
  note(notes.stamp, stamp);
}

}  // namespace fp64sim
