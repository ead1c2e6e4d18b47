#include "engine/exec/frames/feeder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/timings.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/frames/frame_stream.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {

class Feeder::FedField {
 public:
  FedField(GridRuntime& grid, int number)
      : grid_(grid),
        number_(number),
        field_(grid.plan.problem.fields[number]),
        feed_(*field_.feed),
        stream_(grid, field_),
        held_(feed_.window.size()) {}

  FrameStream& stream() { return stream_; }
  bool is_probed() const { return !grid_.plan.fields[number_].samplings.empty(); }
  void forget() { std::ranges::fill(held_, std::nullopt); }

  // From the oldest level on, so that the file is read forwards.
  void seek(const Clock& clock, const Instant& now) {
    grid_.sweep.value().run();
    const auto place_of = [&](int level) {
      return feed_.place_at(level == 0 ? now : clock.at(now.step - level));
    };
    std::optional<int> older;
    for (int level = field_.past_levels; level >= 0; --level) {
      if (level > now.step && level - now.step <= std::ssize(field_.history)) continue;
      const double place = place_of(level);
      if (!older) stream_.begin_at(frame_below(place));
      if (older && place == place_of(*older)) {
        copy(slot_of(number_, *older), slot_of(number_, level));
      } else if (feed_.is_interpolated()) {
        fill_window(frame_below(place), frame_above(place), place);
        interpolate(level);
      } else {
        stream_.await(frame_below(place));
        stream_.move_into(slot_of(number_, level));
      }
      older = level;
    }
  }

  void begin_step(const Instant& now, const Instant& next) {
    if (const std::optional<ConfigError> error = feed_.overrun_at(next))
      throw FramesFailed(Error(ErrorKind::diverged, feed_.where, error->cause(), error->hint()));
    const double from = feed_.place_at(now), to = feed_.place_at(next);
    if (feed_.is_integrated) {
      require_room_in_window(frame_above(to) - frame_below(from), now, next);
      fill_window(frame_below(from), frame_above(to), to);
    } else if (feed_.is_interpolated()) {  // a step that ends on a frame has no cause to move the window on
      fill_window(std::max(frame_above(to) - 1, frame_below(from)), frame_above(to), to);
    } else if (to != from) {
      stream_.await(frame_below(to));
    }
    stream_.read_ahead();
  }

  // The plan moves the levels on, unless each step has a frame of its own.
  void end_step(const Instant& now, const Instant& next) {
    if (feed_.is_interpolated()) return;
    const int levels_to_move = feed_.every == 1 ? field_.past_levels : 0;
    for (int level = levels_to_move; level > 0; --level)
      grid_.sweep.value().swap({slot_of(number_, level), slot_of(number_, level - 1)});
    if (feed_.place_at(next) != feed_.place_at(now)) {
      stream_.move_into(slot_of(number_));
    } else if (levels_to_move > 0) {
      grid_.sweep.value().run();
      copy(slot_of(number_, 1), slot_of(number_));
    }
  }

 private:
  static Index frame_below(double place) { return static_cast<Index>(std::floor(place)); }
  static Index frame_above(double place) { return static_cast<Index>(std::ceil(place)); }
  int slot_of(int field, int level = 0) const { return grid_.plan.fields[field].levels[level]; }

  void require_room_in_window(Index intervals, const Instant& now, const Instant& next) const {
    if (intervals < std::ssize(held_)) return;
    throw FramesFailed(Error(
        ErrorKind::diverged, feed_.where,
        fmt::format(
            "dt comes to {:.6g} at step {}, but 'integrate' reads {}, and under a dt that varies a step may "
            "pass only one of its frames",
            next.dt, now.step, in_quotes(field_.name)),
        fmt::format("write dt as min(..., {}), and go on with --out DIR --restart CHECKPOINT",
                    feed_.every_time)));
  }

  // Frames that it holds already only change places.
  void fill_window(Index first, Index last, double place) {
    for (Index frame = first; frame <= last; ++frame) {
      const auto found = std::ranges::find(held_, frame);
      if (found != held_.end()) swap_in_window(found - held_.begin(), frame - first);
    }
    for (Index frame = first; frame <= last; ++frame) {
      if (held_[frame - first] == frame) continue;
      stream_.await(frame);
      stream_.move_into(slot_of(feed_.window[frame - first]));
      held_[frame - first] = frame;
    }
    grid_.scalars.set(HostCode::kFirstScalar + feed_.first, static_cast<double>(first));
    grid_.scalars.set(HostCode::kFirstScalar + feed_.last, static_cast<double>(last - first));
    grid_.scalars.set(HostCode::kFirstScalar + feed_.place, place - static_cast<double>(first));
  }

  // The fields of a window are alike, so a halo stays up to date.
  void swap_in_window(Index one, Index other) {
    if (one == other) return;
    grid_.sweep.value().run();
    Volume& first = grid_.volume(feed_.window[one]);
    Volume& second = grid_.volume(feed_.window[other]);
    std::swap(first, second);
    std::swap(first.field, second.field);
    std::swap(held_[one], held_[other]);
  }

  // A level's starting value is the formula that ends each step.
  void interpolate(int level) {
    const auto start = std::ranges::find_if(
        grid_.plan.starts, [&](const Start& each) { return each.field == number_ && each.level == 0; });
    const Call& call = std::get<Call>(start->values);
    const Layout& layout = grid_.storage.layout();
    Launch launch{grid_.context.kernels[call.pass].get(),
                  layout.block,
                  {},
                  evaluate(call.uniforms, grid_.scalars.values())};
    for (const int slot : call.slots)
      launch.buffers.push_back(
          grid_.storage.in_slot(slot == slot_of(number_) ? slot_of(number_, level) : slot).cells);
    const Task task = std::move(launch);
    grid_.backend.run(layout, {&task, 1});
    grid_.volume(number_, level).forget_surroundings();
  }

  void copy(int from, int to) {
    const Layout& layout = grid_.storage.layout();
    grid_.storage.write(
        to, ConstView{grid_.storage.in_slot(from).cells, layout.block, strides_of(layout), Location::device});
  }

  GridRuntime& grid_;
  int number_;
  const Field& field_;
  const Feed& feed_;
  FrameStream stream_;
  std::vector<std::optional<Index>> held_;  // the frame in each field of the window
};

Feeder::Feeder(GridRuntime& grid) {
  for (int field = 0; field < std::ssize(grid.plan.fields); ++field) {
    if (grid.plan.problem.fields[field].feed) fields_.push_back(std::make_unique<FedField>(grid, field));
  }
}

Feeder::~Feeder() = default;

void Feeder::seek(const Clock& clock, const Instant& now) {
  if (shown_ && shown_->step == now.step && shown_->time == now.time) return;
  shown_.reset();
  for (const auto& field : fields_) {
    const timings::Scope timed(timings::kFrames);
    field->seek(clock, now);
  }
  shown_ = now;
}

void Feeder::restart(const Clock& clock, const Instant& now) {
  shown_.reset();
  for (const auto& field : fields_) field->forget();
  seek(clock, now);
}

void Feeder::begin_step(const Instant& now, const Instant& next) {
  shown_.reset();
  for (const auto& field : fields_) {
    const timings::Scope timed(timings::kFrames);
    field->begin_step(now, next);
  }
}

void Feeder::end_step(const Instant& now, const Instant& next) {
  for (const auto& field : fields_) {
    const timings::Scope timed(timings::kFrames);
    field->end_step(now, next);
  }
  shown_ = next;
}

void Feeder::recognise_files() {
  for (const auto& field : fields_) field->stream().recognise_file();
}

bool Feeder::is_probed() const {
  return std::ranges::any_of(fields_, [](const auto& field) { return field->is_probed(); });
}

void Feeder::finish_reading() const {
  for (const auto& field : fields_) field->stream().finish();
}

bool is_fed(const Problem& problem, const Start& start) {
  const Field& field = problem.fields[start.field];
  return field.feed && (start.level == 0 || start.level > std::ssize(field.history));
}

}  // namespace fp64sim
