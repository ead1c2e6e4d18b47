#include "engine/exec/points/points.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/exec/points/cell_lists.hpp"
#include "engine/exec/points/ghost_cells.hpp"
#include "engine/parallel/world.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

constexpr Index kSampleCapacity = 1 << 17, kLargestCapacity = 1 << 21;
constexpr Index kRowsOnDevice = 16;
constexpr std::size_t kMostKeptShares = 1 << 23;  // enough for 16,000 points with sinc weights

Index number_of(const Index3& cell, const Index3& shape) {
  return (cell[kZ] * shape[kY] + cell[kY]) * shape[kX] + cell[kX];
}

// One for each source. Only those whose amounts are inputs of the gradient have points.
std::vector<Probe> probes_at_sources(const Problem& problem) {
  if (!problem.gradient || problem.gradient->inputs.sources.empty()) return {};
  std::vector<Probe> probes(problem.sources.size());
  for (const int number : problem.gradient->inputs.sources) {
    const Source& source = problem.sources[number];
    probes[number] = {"", source.field, source.channels, {}, source.points, source.interpolation};
  }
  return probes;
}

}  // namespace

PointWeights Probes::weights_of(const Probe& probe, const Point& point) const {
  return {plan_.problem.grid, plan_.problem.fields[probe.field], point, probe.interpolation,
          what_ == Of::fields ? PointWeights::Use::probe : PointWeights::Use::source};
}

Probes::Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend,
               Of what)
    : plan_(plan),
      storage_(storage),
      what_(what),
      of_sources_(what == Of::cotangents ? probes_at_sources(plan.problem) : std::vector<Probe>()),
      probes_(what == Of::fields ? plan.recording.probes : of_sources_) {
  const Grid& grid = plan.problem.grid;
  for (const Probe& probe : probes_) {
    Cells& cells = cells_.emplace_back();
    std::vector<Index>& numbers = cells.numbers;
    std::size_t distinct = 0;
    const auto drop_repeats = [&] {
      std::ranges::sort(numbers);
      numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
      distinct = numbers.size();
    };
    for (const Point& point : probe.points) {
      const PointWeights weights = weights_of(probe, point);
      cells.has_ghosts |= weights.has_ghosts();
      weights.for_each([&](const Index3& cell, double) {
        numbers.push_back(
            number_of(source_of_ghost(grid, plan.problem.fields[probe.field], cell), grid.shape));
      });
      if (numbers.size() > 2 * distinct + kSampleCapacity) drop_repeats();  // close points share most cells
    }
    drop_repeats();
    numbers.shrink_to_fit();
    std::vector<Index3> own;
    for (const Index number : numbers) {
      const Index3 cell = cell_at(number, grid.shape);
      if (world::is_root()) cells.owners.push_back(decomposition.owner(cell));
      if (storage.layout().block.contains(cell)) own.push_back(cell);
    }
    cells.own = make_cell_list(std::move(own), storage);
    // The same on every rank, because making room ends the sweep, which all must do together.
    capacity_ += std::ssize(numbers) * std::ssize(probe.channels);
  }
  if (capacity_ == 0) return;
  if (world::is_root()) keep_shares();
  // With room for several rows, the host seldom waits for them.
  capacity_ = std::max(capacity_, std::clamp(kRowsOnDevice * capacity_, kSampleCapacity, kLargestCapacity));
  on_device_ = backend.allocate(capacity_, Memory::device);
}

void Probes::add_shares(const PointWeights& weights, const Cells& cells, std::vector<Share>& shares) const {
  const std::vector<Index>& numbers = cells.numbers;
  std::size_t next = 0;  // most cells follow the one before, and need no search
  weights.for_each([&](const Index3& cell, double weight) {
    const Index number = number_of(cell, plan_.problem.grid.shape);
    if (next == numbers.size() || numbers[next] != number)
      next = std::ranges::lower_bound(numbers, number) - numbers.begin();
    shares.push_back({next++, weight});
  });
}

// To find a point's weights takes far longer than to apply them. One that reads ghosts keeps none.
void Probes::keep_shares() {
  std::size_t room = kMostKeptShares;
  for (std::size_t probe = 0; probe < cells_.size(); ++probe) {
    Cells& cells = cells_[probe];
    for (const Point& point : probes_[probe].points) {
      if (cells.shares.size() >= room) break;
      if (const PointWeights weights = weights_of(probes_[probe], point); !weights.has_ghosts())
        add_shares(weights, cells, cells.shares);
      cells.ends.push_back(cells.shares.size());
    }
    room -= std::min(room, cells.shares.size());
  }
}

std::vector<Sample> Probes::samples(int field,
                                    const std::function<double*(const Sampling&, Index cells)>& place) const {
  std::vector<Sample> samples;
  for (const Sampling& sampling : plan_.fields[field].samplings) {
    const CellList& own = cells_[sampling.probe].own;
    samples.push_back(
        {&own, sampling.channel, own.cells.empty() ? nullptr : place(sampling, std::ssize(own.cells))});
  }
  return samples;
}

Index Probes::values_in_row(int probe) const {
  const Probe& given = probes_[probe];
  return std::max(std::ssize(given.points), std::ssize(cells_[probe].numbers)) * std::ssize(given.channels);
}

bool Probes::is_due(const Probe& probe, const Instant& now, Rows rows) {
  const bool is_multiple = probe.every.is_due(now);
  return rows == Rows::regular ? is_multiple : probe.last && !is_multiple;
}

void Probes::sample(Sweep& sweep, const Instant& now, std::span<const double> scalars,
                    const std::vector<bool>& due) {
  if (cells_.empty()) return;
  Index needed = 0;
  for (std::size_t i = 0; i < probes_.size(); ++i) {
    if (due[i]) needed += std::ssize(cells_[i].numbers) * std::ssize(probes_[i].channels);
  }
  if (reserved_ + needed > capacity_) fetch(sweep);
  reserved_ += needed;

  std::vector<double*> rows(probes_.size());
  for (int i = 0; i < std::ssize(probes_); ++i) {
    if (!due[i]) continue;
    sampled_.push_back({i, now});
    if (cells_[i].has_ghosts)
      sampled_.back().scalars.assign(scalars.begin(),
                                     scalars.begin() + HostCode::first_monitor(plan_.problem));
    held_values_ += values_in_row(i);
    rows[i] = on_device_.get() + used_;
    used_ += std::ssize(cells_[i].own.cells) * std::ssize(probes_[i].channels);
  }
  const auto place = [&](const Sampling& sampling, Index cells) {
    return rows[sampling.probe] == nullptr ? nullptr : rows[sampling.probe] + sampling.column * cells;
  };
  for (int field = 0; field < std::ssize(plan_.fields); ++field) {
    if (!plan_.fields[field].samplings.empty() &&
        plan_.fields[field].is_cotangent == (what_ == Of::cotangents))
      sweep.add_points(Node::Kind::probes, field, {.samples = samples(field, place)});
  }
}

Index Probes::steps_until_full(Index more) const {
  double per_step = 0;
  for (int i = 0; i < std::ssize(cells_); ++i)
    per_step += static_cast<double>(values_in_row(i)) / static_cast<double>(probes_[i].every.steps);
  const auto room = static_cast<double>(std::max<Index>(kMostHeldValues - held_values_ - more, 0));
  return cells_.empty() ? limits::kSteps : static_cast<Index>(std::min(std::ceil(room / per_step), 1e15));
}

void Probes::fetch(Sweep& sweep) {
  sweep.run();
  if (used_ > 0) {
    const std::span<const double> values = storage_.download(on_device_.get(), used_);
    fetched_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  }
  used_ = reserved_ = 0;
}

ProbeRow Probes::interpolate(const Sampled& sampled, std::vector<const char*>& next_by_rank) const {
  const int probe = sampled.probe;
  const Probe& given = probes_[probe];
  const Grid& grid = plan_.problem.grid;
  const std::vector<Index>& numbers = cells_[probe].numbers;
  const std::size_t channels = given.channels.size();
  std::vector<double> samples(channels * numbers.size());  // [channel][cell]
  for (double* sample = samples.data(); sample != samples.data() + samples.size();) {
    for (const int owner : cells_[probe].owners) {
      std::memcpy(sample++, next_by_rank[owner], sizeof(double));
      next_by_rank[owner] += sizeof(double);
    }
  }
  const auto value_of = [&](const Index3& cell, std::size_t channel) {
    const auto place = std::ranges::lower_bound(numbers, number_of(cell, grid.shape)) - numbers.begin();
    return samples[channel * numbers.size() + place];
  };
  ProbeRow row{probe, sampled.when.step, sampled.when.time,
               std::vector<double>(given.points.size() * channels)};
  const auto walls = wall_slopes_of(plan_.problem, what_ == Of::fields ? probe : -1);
  row.slopes.resize(walls.size() * row.values.size());
  const auto add_up = [&](std::size_t point, std::span<const Share> shares) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      double sum = 0;
      for (const auto& [cell, weight] : shares) sum += weight * samples[channel * numbers.size() + cell];
      row.values[point * channels + channel] = sum;
    }
  };
  const std::vector<std::size_t>& ends = cells_[probe].ends;
  std::vector<Share> shares;
  for (std::size_t point = 0, first = 0; point < given.points.size(); ++point) {
    if (point < ends.size() && ends[point] > first) {
      add_up(point, std::span(cells_[probe].shares).subspan(first, ends[point] - first));
      first = ends[point];
      continue;
    }
    const PointWeights weights = weights_of(given, given.points[point]);
    if (weights.has_ghosts()) {
      const GhostShares near = ghost_shares(plan_, given, weights, sampled.scalars);
      const std::span<double> results = std::span(row.values).subspan(point * channels, channels);
      std::ranges::copy(near.offsets, results.begin());
      for (std::size_t i = 0; i < near.shares.size(); ++i) {
        if (near.shares[i] != 0)
          results[i % channels] += near.shares[i] * value_of(near.cells[i / channels], i % channels);
      }
      const std::vector<double> slopes =
          slopes_through_walls(plan_, given, weights, walls, sampled.scalars, value_of);
      for (std::size_t i = 0; i < slopes.size(); ++i)
        row.slopes[i / channels * row.values.size() + point * channels + i % channels] = slopes[i];
      continue;
    }
    shares.clear();
    add_shares(weights, cells_[probe], shares);
    add_up(point, shares);
  }
  return row;
}

std::vector<ProbeRow> Probes::take_rows(Sweep& sweep) {
  if (sampled_.empty()) return {};
  fetch(sweep);
  const std::vector<std::string> by_rank = world::gather(fetched_);
  std::vector<ProbeRow> rows;
  if (world::is_root()) {
    std::vector<const char*> next_by_rank;
    next_by_rank.reserve(by_rank.size());
    for (const std::string& samples : by_rank) next_by_rank.push_back(samples.data());
    for (const Sampled& sampled : sampled_) rows.push_back(interpolate(sampled, next_by_rank));
  }
  fetched_.clear();
  sampled_.clear();
  held_values_ = 0;
  return rows;
}

// The root keeps each point, its column's name, and the rows as numbers and as text; a rank, its cells.
double probe_bytes(const Problem& problem, const Recording& recording) {
  constexpr double kPerPoint = 64, kPerCell = 52, kPerValueAsText = 60, kPerHeldValue = 16, kPerShare = 150;
  constexpr double kPerKeptShare = 24;
  const double grid_cells = static_cast<double>(product(problem.grid.shape));
  double bytes = 0;
  double row_values = 0;
  double kept_shares = 0;
  for (const Probe& probe : recording.probes) {
    const auto points = static_cast<double>(probe.points.size());
    const double cells =
        std::min(most_cells_of_a_point(problem.grid, probe.interpolation) * points, grid_cells);
    bytes += kPerPoint * points + kPerCell * cells;
    kept_shares += most_cells_of_a_point(problem.grid, probe.interpolation) * points;
    if (probe.observed) bytes += sizeof(double) * static_cast<double>(probe.observed->rows.values->size());
    row_values += std::max(points, cells) * static_cast<double>(probe.channels.size());
  }
  if (problem.gradient) {  // the residuals, and each point as a source
    for (const Gradient::Probed& probed : problem.gradient->probes) {
      const Probe& probe = recording.probes[probed.probe];
      if (probe.observed) bytes += sizeof(double) * static_cast<double>(probe.observed->rows.values->size());
      bytes += kPerShare * most_cells_of_a_point(problem.grid, probe.interpolation) *
               static_cast<double>(probe.points.size() * probe.channels.size());
    }
  }
  for (const Source& source : problem.sources) {
    if (source.interpolation == Interpolation::linear) continue;  // these take little
    bytes += kPerShare * most_cells_of_a_point(problem.grid, source.interpolation) *
             static_cast<double>(source.points.size() * source.channels.size());
  }
  const double held = row_values + std::min<double>(kFiniteCheckEvery * row_values, Probes::kMostHeldValues);
  bytes += kPerKeptShare * std::min<double>(kept_shares, kMostKeptShares);
  return bytes + kPerValueAsText * row_values + kPerHeldValue * held;
}

}  // namespace fp64sim
