#include "io/arrays/file_frames.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/core/units.hpp"
#include "io/arrays/file_volume.hpp"

namespace fp64sim {
namespace {

constexpr Index kValuesInPiece = 1 << 16;  // which stay in the cache on their way into the field

std::uint64_t stirred(std::uint64_t hash, std::uint64_t value) {
  const std::uint64_t mixed = (hash ^ value) * 0x9E37'79B9'7F4A'7C15;
  return mixed ^ mixed >> 32;
}

// The device is left out, since each node numbers its mounts for itself.
std::optional<std::uint64_t> stamp_of_file(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  std::uint64_t stamp = stirred(0, status.st_ino);
  for (const auto each : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                          status.st_ctim.tv_sec, status.st_ctim.tv_nsec})
    stamp = stirred(stamp, static_cast<std::uint64_t>(each));
  return stamp;
}

}  // namespace

FileFrames::FileFrames(ArrayFile file, Array stored, Reading reading)
    : file_(std::move(file)),
      stored_(std::move(stored)),
      reading_(std::move(reading)),
      axis_(frame_axis(stored_)) {
  if (count() > limits::kFrames) {
    file_.refuse(fmt::format("has {} frames; the limit is {}", count(), limits::kFrames),
                 "cut it into parts, or read a series of single numbers as a table");
  }
  reading_.frame = 0;
  const PlacedArray placed = place_axes(file_, stored_, reading_);
  channels_ = FileVolume(placed).channels();
  for (const std::filesystem::path& path : stored_.notes().files) stamps_.push_back(stamp_of_file(path));
  size_the_cache(placed);
}

// A chunk that spans several frames is unpacked once only if all the chunks of a frame stay. Otherwise those
// that hold one cell's channels will do, for each of a few ranks that share the process.
void FileFrames::size_the_cache(const PlacedArray& placed) {
  constexpr Index kMostCacheBytes = Index{1} << 30, kMostTimesUnpacked = 16, kMostScatteredValues = 1 << 26;
  constexpr Index kSharers = 4;
  constexpr std::string_view kCure =
      "save it with the time as its first axis, in C order, and in no chunks or in chunks of one frame";
  const Index chunk_bytes = stored_.notes().chunk_bytes;
  if (chunk_bytes == 0) {
    const bool is_scattered = !file_.in_memory && stored_.place_in_file(axis_) == stored_.axes() - 1 &&
                              count() > kMostTimesUnpacked &&
                              element_count(stored_.shape()) > kMostScatteredValues;
    if (is_scattered)
      file_.refuse("keeps each cell's times together, so each frame is spread over all of it", kCure);
    return;
  }
  const auto chunks_along = [&](int axis) {
    return ceil_div(placed.array.shape()[axis], placed.array.chunk()[axis]);
  };
  Extents across;
  for (int axis = 0; axis < placed.array.axes(); ++axis) across.push_back(chunks_along(axis));
  const Index span = std::min(stored_.chunk()[axis_], count()), layer = element_count(across);
  const bool can_keep_layer = layer <= kMostCacheBytes / chunk_bytes;
  if (span > kMostTimesUnpacked && !can_keep_layer) {
    file_.refuse(
        fmt::format("has chunks that span {} frames, so each frame would take {} to be unpacked", span,
                    format_si(static_cast<double>(layer) * static_cast<double>(chunk_bytes), "B")),
        kCure);
  }
  const Index few = kSharers * (placed.channels == PlacedArray::kAbsent ? 1 : chunks_along(placed.channels));
  file_.cached_chunks = span > 1 && can_keep_layer ? layer + 1 : few;
  stored_ = open_array(file_);
}

// Of many files, only those about the frame's place among them, so that the time stays linear in their
// number.
void FileFrames::require_unchanged(Index frame) const {
  constexpr Index kFew = 8;
  const Index files = std::ssize(stamps_);
  const Index first = files <= kFew ? 0 : frame * files / count();
  const Index end = files <= kFew ? files : ceil_div((frame + 1) * files, count());
  for (Index i = first; i < end; ++i) {
    const std::filesystem::path& path = stored_.notes().files[i];
    const std::optional<std::uint64_t> stamp = stamp_of_file(path);
    if (stamp == stamps_[i]) continue;
    throw MachineError(fmt::format("'{}' has {} since the run began", path.string(),
                                   stamp ? "been changed or cut short" : "gone"));
  }
}

// The check comes after the read, which it then vouches for. A change is also the likeliest cause of a
// failure.
FrameSource::Reader FileFrames::open() const {
  return [this, shift = std::make_shared<Index>(), volume = std::shared_ptr<const FileVolume>()](
             Index frame, const Box& box, const ArraySource::Consumer& consume) mutable {
    try {
      if (!volume)
        volume =
            std::make_shared<const FileVolume>(place_axes(file_, stored_.kept_open(axis_, shift), reading_));
      *shift = frame;
      volume->scan(box, std::max<Index>(kValuesInPiece / channels_, 1), consume);
    } catch (const Error&) {
      require_unchanged(frame);
      throw;
    }
    require_unchanged(frame);
  };
}

// A piece is there as it is stored, as doubles, and in the grid's order.
double FileFrames::bytes_of_reader() const {
  return 3.0 * sizeof(double) * kValuesInPiece + static_cast<double>(file_.cached_chunks.value_or(0)) *
                                                     static_cast<double>(stored_.notes().chunk_bytes);
}

std::optional<std::uint64_t> FileFrames::stamp() const {
  if (stamps_.empty()) return std::nullopt;
  std::uint64_t all = 0;
  for (const std::optional<std::uint64_t>& each : stamps_) all = stirred(all, each.value_or(0));
  return all;
}

}  // namespace fp64sim
