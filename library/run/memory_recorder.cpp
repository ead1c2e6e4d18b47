#include "library/run/memory_recorder.hpp"

#include <algorithm>

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

template <class Number>
void broadcast_tail(std::vector<Number>& values, std::size_t from) {
  values.resize(world::all_reduce(std::ssize(values), world::Combine::max));
  world::broadcast_bytes(std::as_writable_bytes(std::span(values).subspan(from)));
}

}  // namespace

void MemoryRecorder::Rows::add(Index step, double time, std::span<const double> row) {
  steps.push_back(step);
  times.push_back(time);
  values.insert(values.end(), row.begin(), row.end());
}

void MemoryRecorder::record(const Observation& observed, State&) {
  if (!observed.monitors.empty()) monitors_.add(observed.now.step, observed.now.time, observed.monitors);
  for (std::size_t i = 0; i < profiles_.size(); ++i) {
    if (!observed.profiles[i].empty())
      profiles_[i].add(observed.now.step, observed.now.time, observed.profiles[i]);
  }
}

// Only the root is given the rows.
void MemoryRecorder::add_probe_rows(std::span<const ProbeRow> rows) {
  for (int number = 0; number < std::ssize(probes_); ++number) {
    Rows& kept = probes_[number];
    const std::size_t steps = kept.steps.size(), values = kept.values.size();
    for (const ProbeRow& row : rows) {
      if (row.probe == number) kept.add(row.step, row.time, row.values);
    }
    broadcast_tail(kept.steps, steps);
    broadcast_tail(kept.times, steps);
    broadcast_tail(kept.values, values);
  }
}

std::vector<MemoryRecorder::Rows> MemoryRecorder::rows() const {
  std::vector<Rows> all = probes_;
  all.insert(all.end(), profiles_.begin(), profiles_.end());
  all.push_back(monitors_);
  return all;
}

void MemoryRecorder::set_rows(std::vector<Rows> rows) {
  std::size_t next = 0;
  for (std::vector<Rows>* kind : {&probes_, &profiles_}) {
    for (Rows& each : *kind) each = std::move(rows.at(next++));
  }
  monitors_ = std::move(rows.at(next));
}

Series MemoryRecorder::series_of(const Rows& rows, std::vector<Index> shape_of_a_row) const {
  shape_of_a_row.insert(shape_of_a_row.begin(), std::ssize(rows.steps));
  return {rows.steps, rows.times, NdArray(std::move(shape_of_a_row))};
}

Series MemoryRecorder::monitor(std::size_t number) const {
  Series series = series_of(monitors_, {});
  const std::size_t columns = recording_.monitors.values.size();
  for (std::size_t row = 0; row < series.steps.size(); ++row)
    series.values.values()[row] = monitors_.values[row * columns + number];
  return series;
}

std::vector<Index> MemoryRecorder::probe_shape(std::size_t number) const {
  const Probe& given = recording_.probes[number];
  std::vector<Index> shape{std::ssize(probes_[number].steps), std::ssize(given.points)};
  if (given.channels.size() > 1) shape.push_back(std::ssize(given.channels));
  return shape;
}

Series MemoryRecorder::probe(std::size_t number) const {
  Series series{probes_[number].steps, probes_[number].times, NdArray(probe_shape(number))};
  std::ranges::copy(probes_[number].values, series.values.values().begin());
  return series;
}

Series MemoryRecorder::profile(std::size_t number, const Grid& grid) const {
  Series series = series_of(profiles_[number], {grid.shape[recording_.monitors.profiles[number].axis]});
  std::ranges::copy(profiles_[number].values, series.values.values().begin());
  return series;
}

}  // namespace fp64sim
