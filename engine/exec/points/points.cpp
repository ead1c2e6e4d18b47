#include "engine/exec/points/points.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/exec/points/ghost_cells.hpp"
#include "engine/exec/points/point_weights.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

constexpr Index kSampleCapacity = 1 << 17;

struct CellWeight {
  Index3 cell;
  double weight;
  int source = 0;
};

// The shares that lie in `box`, with their copies across the `periodic` faces.
std::vector<CellWeight> images_in(const Box& box, std::vector<CellWeight> shares, const Index3& shape,
                                  const std::array<bool, 3>& periodic) {
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<CellWeight> images;
    for (const CellWeight& original : shares) {
      CellWeight image = original;
      Index& index = image.cell[axis];
      for (index = box.lo[axis] + wrap(index - box.lo[axis], shape[axis]); index < box.hi[axis];
           index += shape[axis]) {
        if (periodic[axis] || image.cell == original.cell) images.push_back(image);
      }
    }
    shares = std::move(images);
  }
  return shares;
}

CellList make_list(std::vector<Index3> cells, Storage& storage) {
  CellList list;
  if (cells.empty()) return list;
  list.bounds = {cells.front(), cells.front()};
  std::vector<double> offsets;
  offsets.reserve(cells.size());
  for (const Index3& cell : cells) {
    for (int axis = 0; axis < 3; ++axis) list.bounds.lo[axis] = std::min(list.bounds.lo[axis], cell[axis]);
    list.bounds.hi = max_each(list.bounds.hi, cell + Index3{1, 1, 1});
    offsets.push_back(static_cast<double>(storage.layout().offset(cell)));
  }
  list.cells = std::move(cells);
  list.offsets = storage.upload(offsets);
  return list;
}

CellList make_list(std::vector<CellWeight> shares, Storage& storage) {
  if (shares.empty()) return {};
  std::ranges::stable_sort(shares, {}, &CellWeight::cell);
  std::vector<Index3> cells;
  std::vector<double> weights;
  std::vector<double> sources;
  for (const auto& [cell, weight, source] : shares) {
    cells.push_back(cell);
    weights.push_back(weight);
    sources.push_back(source);
  }
  CellList list = make_list(std::move(cells), storage);
  list.weights = storage.upload(weights);
  list.sources = storage.upload(sources);
  return list;
}

Index number_of(const Index3& cell, const Index3& shape) {
  return (cell[kZ] * shape[kY] + cell[kY]) * shape[kX] + cell[kX];
}

PointWeights weights_of(const Problem& problem, const Probe& probe, const Point& point) {
  return {problem.grid, problem.fields[probe.field], point, probe.interpolation, PointWeights::Use::probe};
}

// A ghost's share goes to the cell that it is made from before either is multiplied. So on a `dirichlet` wall
// that cell's weight is exactly 0, and the wall's value keeps all its digits.
template <class ValueOf>
void interpolate_with_ghosts(const Plan& plan, const Probe& probe, const PointWeights& weights,
                             std::span<const double> scalars, const ValueOf& value_of,
                             std::span<double> results) {
  std::map<std::pair<Index3, std::size_t>, double> shares;  // by cell and column
  weights.for_each([&](const Index3& cell, double weight) {
    const Index3 source = source_of_ghost(plan.problem.grid, plan.problem.fields[probe.field], cell);
    const std::vector<GhostFormula> formulas = ghost_formulas(plan, probe.field, cell, scalars);
    for (std::size_t column = 0; column < results.size(); ++column) {
      shares[{source, column}] += weight * formulas[probe.channels[column]].factor;
      results[column] += weight * formulas[probe.channels[column]].offset;
    }
  });
  for (const auto& [place, share] : shares) {
    if (share != 0) results[place.second] += share * value_of(place.first, place.second);
  }
}

}  // namespace

// A source adds to its cells in every rank's halo too, since a sweep computes there.
Sources::Sources(const Plan& plan, const SweepRules& rules, Storage& storage) : plan_(plan) {
  const Layout& layout = storage.layout();
  const Box reached = layout.block.grown(rules.exchanged_part(layout.halo));
  for (std::size_t field = 0; field < plan.fields.size(); ++field) {
    std::vector<CellList>& lists = lists_.emplace_back();
    for (const Injection& injection : plan.fields[field].injections) {
      std::vector<CellWeight> shares;
      for (int term = 0; term < std::ssize(injection.terms); ++term) {
        const Source& source = plan.problem.sources[injection.terms[term].source];
        for (const Point& point : source.points) {
          PointWeights(plan.problem.grid, plan.problem.fields[field], point, source.interpolation,
                       PointWeights::Use::source)
              .for_each([&](const Index3& cell, double weight) {
                shares.push_back({cell, weight, term});
              });
        }
      }
      lists.push_back(
          make_list(images_in(reached, shares, layout.shape, plan.fields[field].periodic), storage));
    }
  }
}

std::vector<Inject> Sources::injects(int field,
                                     const std::function<double(const Injection::Term&)>& amount) const {
  std::vector<Inject> injects;
  for (const CellList& list : lists_[field]) {
    const Injection& injection = plan_.fields[field].injections[injects.size()];
    Inject& inject = injects.emplace_back(Inject{&list, injection.channel, {}});
    for (const Injection::Term& term : injection.terms)
      inject.amounts.push_back(list.cells.empty() ? 0 : amount(term));
  }
  return injects;
}

void Sources::add_to(Sweep& sweep, std::span<const double> scalars) const {
  const auto step = static_cast<std::size_t>(scalars[HostCode::kStep]);
  const auto amount = [&](const Injection::Term& term) {
    const Source& source = plan_.problem.sources[term.source];
    if (const auto* series = std::get_if<std::vector<double>>(&source.amount))
      return (step < series->size() ? (*series)[step] : 0.0) * source.scale;
    const std::vector<double> amounts = evaluate(plan_.source_amounts[term.source], scalars);
    return amounts[amounts.size() == 1 ? 0 : term.amount] * source.scale;
  };
  for (int field = 0; field < std::ssize(lists_); ++field) {
    if (!lists_[field].empty())
      sweep.add_points(Node::Kind::sources, field, {.injects = injects(field, amount)});
  }
}

Probes::Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend)
    : plan_(plan), storage_(storage) {
  const Grid& grid = plan.problem.grid;
  for (const Probe& probe : plan.recording.probes) {
    Cells& cells = cells_.emplace_back();
    std::vector<Index>& numbers = cells.numbers;
    std::size_t distinct = 0;
    const auto drop_repeats = [&] {
      std::ranges::sort(numbers);
      numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
      distinct = numbers.size();
    };
    for (const Point& point : probe.points) {
      const PointWeights weights = weights_of(plan.problem, probe, point);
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
    cells.own = make_list(std::move(own), storage);
    // The same on every rank, because making room ends the sweep, which all must do together.
    capacity_ += std::ssize(numbers) * std::ssize(probe.channels);
  }
  if (capacity_ > 0)
    on_device_ = backend.allocate(capacity_ = std::max(capacity_, kSampleCapacity), Memory::device);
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
  const Probe& given = plan_.recording.probes[probe];
  return std::max(std::ssize(given.points), std::ssize(cells_[probe].numbers)) * std::ssize(given.channels);
}

bool Probes::is_due(const Probe& probe, const Instant& now, Rows rows) {
  const bool is_multiple = probe.every.is_due(now);
  return rows == Rows::regular ? is_multiple : probe.last && !is_multiple;
}

void Probes::sample_due(Sweep& sweep, const Instant& now, std::span<const double> scalars, Rows due) {
  if (cells_.empty()) return;
  const std::vector<Probe>& probes = plan_.recording.probes;
  Index needed = 0;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (is_due(probes[i], now, due)) needed += std::ssize(cells_[i].numbers) * std::ssize(probes[i].channels);
  }
  if (needed == 0 && due == Rows::closing) return;
  if (reserved_ + needed > capacity_) fetch(sweep);
  reserved_ += needed;

  std::vector<double*> rows(probes.size());
  for (int i = 0; i < std::ssize(probes); ++i) {
    if (!is_due(probes[i], now, due)) continue;
    sampled_.push_back({i, now});
    if (cells_[i].has_ghosts)
      sampled_.back().scalars.assign(scalars.begin(),
                                     scalars.begin() + HostCode::first_monitor(plan_.problem));
    held_values_ += values_in_row(i);
    rows[i] = on_device_.get() + used_;
    used_ += std::ssize(cells_[i].own.cells) * std::ssize(probes[i].channels);
  }
  const auto place = [&](const Sampling& sampling, Index cells) {
    return rows[sampling.probe] == nullptr ? nullptr : rows[sampling.probe] + sampling.column * cells;
  };
  for (int field = 0; field < std::ssize(plan_.fields); ++field) {
    if (!plan_.fields[field].samplings.empty())
      sweep.add_points(Node::Kind::probes, field, {.samples = samples(field, place)});
  }
}

Index Probes::steps_until_full() const {
  double per_step = 0;
  for (int i = 0; i < std::ssize(cells_); ++i)
    per_step +=
        static_cast<double>(values_in_row(i)) / static_cast<double>(plan_.recording.probes[i].every.steps);
  const auto room = static_cast<double>(std::max<Index>(kMostHeldValues - held_values_, 0));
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
  const Probe& given = plan_.recording.probes[probe];
  const Grid& grid = plan_.problem.grid;
  const std::vector<Index>& numbers = cells_[probe].numbers;
  const std::size_t channels = given.channels.size();
  std::vector<double> samples(channels * numbers.size());  // [channel][cell]
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const char*& next = next_by_rank[cells_[probe].owners[i % numbers.size()]];
    std::memcpy(&samples[i], next, sizeof(double));
    next += sizeof(double);
  }
  const auto value_of = [&](const Index3& cell, std::size_t channel) {
    const auto place = std::ranges::lower_bound(numbers, number_of(cell, grid.shape)) - numbers.begin();
    return samples[channel * numbers.size() + place];
  };
  ProbeRow row{probe, sampled.when.step, sampled.when.time,
               std::vector<double>(given.points.size() * channels)};
  for (std::size_t point = 0; point < given.points.size(); ++point) {
    const PointWeights weights = weights_of(plan_.problem, given, given.points[point]);
    if (weights.has_ghosts()) {
      interpolate_with_ghosts(plan_, given, weights, sampled.scalars, value_of,
                              std::span(row.values).subspan(point * channels, channels));
      continue;
    }
    std::size_t next = 0;  // most cells follow the one before, and need no search
    weights.for_each([&](const Index3& cell, double weight) {
      const Index number = number_of(cell, grid.shape);
      if (next == numbers.size() || numbers[next] != number)
        next = std::ranges::lower_bound(numbers, number) - numbers.begin();
      for (std::size_t channel = 0; channel < channels; ++channel)
        row.values[point * channels + channel] += weight * samples[channel * numbers.size() + next];
      ++next;
    });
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
  const double grid_cells = static_cast<double>(product(problem.grid.shape));
  double bytes = 0;
  double row_values = 0;
  for (const Probe& probe : recording.probes) {
    const auto points = static_cast<double>(probe.points.size());
    const double cells =
        std::min(most_cells_of_a_point(problem.grid, probe.interpolation) * points, grid_cells);
    bytes += kPerPoint * points + kPerCell * cells;
    row_values += std::max(points, cells) * static_cast<double>(probe.channels.size());
  }
  for (const Source& source : problem.sources) {
    if (source.interpolation == Interpolation::linear) continue;  // these take little
    bytes += kPerShare * most_cells_of_a_point(problem.grid, source.interpolation) *
             static_cast<double>(source.points.size() * source.channels.size());
  }
  const double held = row_values + std::min<double>(kFiniteCheckEvery * row_values, Probes::kMostHeldValues);
  return bytes + kPerValueAsText * row_values + kPerHeldValue * held;
}

}  // namespace fp64sim
