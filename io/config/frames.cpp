#include "io/config/frames.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/core/wording.hpp"
#include "io/arrays/file_frames.hpp"

namespace fp64sim {
namespace {

// A run's unit of time is not known, so any usual one will do. Steps that agree to 1% are the same.
void check_step_of_frames(const Input& input, const FileTimeStep& step, double every_time) {
  if (!(step.length > 0)) return;
  std::vector<double> factors{1};
  for (const char* unit : {"ns", "us", "ms", "s", "min", "h", "day", "year"})
    factors.push_back(step.seconds / seconds_in(unit));
  const auto agrees = [&](double factor) {
    return std::abs(every_time - factor * step.length) <= factor * (0.01 * step.length + step.doubt);
  };
  if (std::ranges::any_of(factors, agrees)) return;
  const double length = step.seconds > 0 ? step.length * step.seconds : step.length;
  input.file.refuse(
      fmt::format("has times that are {:.9g}{} apart, but 'every_time' is {:.9g}", length,
                  step.seconds > 0 ? " seconds" : "", every_time),
      fmt::format(
          "write 'every_time: {:.9g}', or if the run has a scale of time of its own, give 'frames' the key "
          "'ignore_times: true'",
          length));
}

// `every_time` would give the frames other times than they have. `every` gives them none.
void check_times_of_frames(Reader& reader, const Input& input, const Feed& feed) {
  const Dimension& times = input.array.dimensions()[frame_axis(input.array)];
  if (!times.falls && !times.is_uneven) {
    if (feed.is_interpolated()) check_step_of_frames(input, times.time_step, feed.every_time);
    return;
  }
  const std::string cause =
      fmt::format("has times that {}, but its frames are taken to follow each other in even steps",
                  times.falls ? "run backwards" : "are not evenly spaced");
  const std::string hint =
      fmt::format("{} first, or give 'frames' the key 'ignore_times: true' to take them as they lie",
                  times.falls ? "sort it by time" : "interpolate it to even times");
  if (feed.is_interpolated()) input.file.refuse(cause, hint);
  reader.config.warnings.push_back(
      diagnostic(input.file.where, "warning", fmt::format("'{}' {}", input.file.path.string(), cause), hint));
}

}  // namespace

// `hold` changes no value that `error` allows, so a run may change from one to the other.
std::shared_ptr<const Feed> read_feed(Reader& reader, const yaml::Node& frames, const Input& input,
                                      const Reading& reading, const std::string& key) {
  const Section section(&frames, "frames");
  Feed feed{.source = std::make_shared<const FileFrames>(input.file, input.array, reading),
            .where = frames.where()};
  const Cadence cadence = reader.cadence(section).value_or(1);
  feed.every = cadence.steps;
  feed.every_time = cadence.time;
  feed.outside =
      static_cast<Feed::Outside>(read_choice(section.find("outside"), {"error", "hold", "periodic"}));
  if (!read_flag(section.find("ignore_times"))) check_times_of_frames(reader, input, feed);
  const std::string pace = feed.is_interpolated()
                               ? "every_time " + reader.number(section.require("every_time")).text
                               : fmt::format("every {}", feed.every);
  reader.facts.add(key + ".frames",
                   fmt::format("{} frames, {}{}", feed.source->count(), pace,
                               feed.outside == Feed::Outside::periodic ? ", periodic" : ""),
                   frames.where());
  return std::make_shared<const Feed>(std::move(feed));
}

void refuse_if_fed(const Field& field, const yaml::Node& name) {
  if (!field.feed) return;
  name.fail(
      fmt::format("{} gets its values from frames, so no stage or source can write it",
                  in_quotes(field.name)),
      "compute into another field; 'frame: N' in place of 'frames' reads one frame as a starting value");
}

}  // namespace fp64sim
