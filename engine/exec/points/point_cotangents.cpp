#include "engine/exec/points/point_cotangents.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/exec/grid_runtime.hpp"
#include "engine/exec/points/ghost_cells.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

PointCotangents::PointCotangents(GridRuntime& grid, Observations& observations)
    : grid_(grid), plan_(grid.plan), observations_(observations) {
  for (int field = 0; field < std::ssize(plan_.fields); ++field) {
    if (!plan_.fields[field].is_cotangent) continue;
    for (const Injection& injection : plan_.fields[field].injections) {
      const int probe = injection.table.value();
      const Index columns = grid.sources.columns_of(field, injection);
      tables_.emplace(
          probe,
          ProbeTable{AmountTable(columns * std::ssize(plan_.recording.probes[probe].channels)), columns});
    }
  }
}

void PointCotangents::begin() {
  grid_.probes_of_cotangents.take_rows(grid_.sweep.value());  // of a way back that was given up
  for (auto& entry : tables_) entry.second.table.forget();
  given_rows_.clear();
  amounts_.clear();
  if (!world::is_root()) return;
  for (const int source : plan_.problem.gradient.value().inputs.sources)
    amounts_[source].resize(std::get<SharedRows>(plan_.problem.sources[source].amount).values->size());
}

void PointCotangents::add_shares_of_sources(Sweep& sweep) {
  for (const auto& [source, field] : plan_.problem.gradient.value().shares_of_sources)
    grid_.sources.add_shares(sweep, source, field, grid_.backend);
}

void PointCotangents::give_rows(int probe, std::span<const double> cotangents) {
  const Probe& given = plan_.recording.probes[probe];
  const Index rows = std::ssize(observations_.kept_rows(probe));
  world::on_root([&] {
    if (std::ssize(cotangents) != rows * std::ssize(given.points) * std::ssize(given.channels)) {
      throw ConfigError(
          fmt::format("the probe {} has {} of {} with {}, but its cotangent has {}", in_quotes(given.name),
                      counted(rows, "row"), counted(std::ssize(given.points), "point"),
                      counted(std::ssize(given.channels), "channel"),
                      counted(std::ssize(cotangents), "value")),
          "give it the shape of the probe's values");
    }
    given_rows_[probe].assign(cotangents.begin(), cotangents.end());
  });
  if (tables_.contains(probe)) tables_.at(probe).table.forget();
}

double PointCotangents::misfit_cotangent(int probe) const {
  const Gradient& gradient = plan_.problem.gradient.value();
  const std::optional<int> misfit =
      std::ranges::find(gradient.probes, probe, &Gradient::Probed::probe)->misfit;
  if (!misfit || !gradient.between_steps.scalars.contains(*misfit)) return 0;
  return grid_.scalars.values()[HostCode::kFirstScalar + gradient.between_steps.scalars.at(*misfit)];
}

// As [point][channel].
std::vector<double> PointCotangents::cotangents_of_row(int probe, Index row, double factor) const {
  const Probe& given = plan_.recording.probes[probe];
  std::vector<double> cotangents(given.points.size() * given.channels.size());
  const std::vector<double>& residuals = observations_.kept_rows(probe).at(row).residuals;
  for (std::size_t i = 0; i < residuals.size(); ++i) cotangents[i] = factor * residuals[i];
  if (const auto found = given_rows_.find(probe); found != given_rows_.end()) {
    for (std::size_t i = 0; i < cotangents.size(); ++i)
      cotangents[i] += found->second[row * cotangents.size() + i];
  }
  return cotangents;
}

// The columns are those of `Sources`: one for a point, or one for each cell behind a point that reads ghosts.
void PointCotangents::spread_over_columns(int probe, Index row, std::span<const double> cotangents,
                                          std::span<double> amounts) const {
  const Probe& given = plan_.recording.probes[probe];
  const Problem& problem = plan_.problem;
  const std::size_t channels = given.channels.size(), columns = amounts.size() / channels;
  std::size_t column = 0;
  for (std::size_t point = 0; point < given.points.size(); ++point) {
    std::vector<double> shares;
    if (grid_.probes.has_ghosts(probe)) {
      const PointWeights weights(problem.grid, problem.fields[given.field], given.points[point],
                                 given.interpolation, PointWeights::Use::probe);
      if (weights.has_ghosts())
        shares = ghost_shares(plan_, given, weights, observations_.kept_rows(probe).at(row).scalars).shares;
    }
    const std::size_t count = shares.empty() ? channels : shares.size();
    for (std::size_t i = 0; i < count; ++i) {
      amounts[i % channels * columns + column + i / channels] =
          (shares.empty() ? 1 : shares[i]) * cotangents[point * channels + i % channels];
    }
    column += count / channels;
  }
}

void PointCotangents::hold_rows_up_to(Sweep& sweep, const Instant& end, int probe, Index row) {
  sweep.run();
  observations_.settle(sweep, end);
  const auto& kept = observations_.kept_rows(probe);
  if (!kept.contains(row)) throw InternalError("the way back has reached a row that was never sampled");
  ProbeTable& held = tables_.at(probe);
  const Index width = held.table.columns();
  Index first = row;
  while (row - first + 1 < held.table.most_rows() && kept.contains(first - 1)) --first;
  std::vector<double> amounts((row - first + 1) * width);
  const Index slopes = std::ssize(wall_slopes_of(plan_.problem, probe));
  held.first_row = first;
  held.wall_shares.assign((row - first + 1) * slopes, 0);
  for (Index each = first; each <= row && world::is_root(); ++each) {
    const std::vector<double> cotangents = cotangents_of_row(probe, each, misfit_cotangent(probe));
    spread_over_columns(probe, each, cotangents, std::span(amounts).subspan((each - first) * width, width));
    for (Index slope = 0; slope < slopes; ++slope) {
      held.wall_shares[(each - first) * slopes + slope] =
          std::inner_product(cotangents.begin(), cotangents.end(),
                             kept.at(each).slopes.begin() + slope * std::ssize(cotangents), 0.0);
    }
  }
  world::broadcast_bytes(std::as_writable_bytes(std::span(amounts)));
  if (slopes > 0) world::broadcast_bytes(std::as_writable_bytes(std::span(held.wall_shares)));
  held.table.hold(first, amounts, grid_.storage);
}

void PointCotangents::add_rows(Sweep& sweep, const Instant& end, bool is_last) {
  std::map<int, const double*> due;  // by probe
  for (auto& [probe, held] : tables_) {
    const std::optional<Index> row = observations_.row_at(probe, end, is_last);
    if (!row) continue;
    if (held.table.find(*row) == nullptr) hold_rows_up_to(sweep, end, probe, *row);
    due[probe] = held.table.find(*row);
    const auto slopes = wall_slopes_of(plan_.problem, probe);
    for (Index place = (*row - held.first_row) * std::ssize(slopes);
         const Gradient::WallSlope& slope : slopes) {
      const int scalar = HostCode::kFirstScalar + slope.cotangent;
      grid_.scalars.set(scalar, grid_.scalars.values()[scalar] + held.wall_shares[place++]);
    }
  }
  const auto table = [&](const Injection& injection) -> const double* {
    const int probe = injection.table.value();
    return due.contains(probe) ? due.at(probe) + injection.column * tables_.at(probe).columns : nullptr;
  };
  for (int field = 0; field < std::ssize(plan_.fields); ++field) {
    if (plan_.fields[field].is_cotangent && !plan_.fields[field].injections.empty())
      sweep.add_points(Node::Kind::sources, field, {.injects = grid_.sources.injects(field, {}, table)});
  }
}

// The step that ends at step n + 1 added row n of a source's file.
void PointCotangents::sample_amounts(Sweep& sweep, const Instant& end) {
  const Gradient& gradient = plan_.problem.gradient.value();
  if (gradient.inputs.sources.empty()) return;
  if (grid_.probes_of_cotangents.held_values() >= Probes::kMostHeldOnWayBack) amounts(sweep);
  std::vector<bool> due(plan_.problem.sources.size());
  for (const int number : gradient.inputs.sources) {
    const Source& source = plan_.problem.sources[number];
    due[number] = gradient.between_steps.fields.contains(source.field) &&
                  end.step <= std::get<SharedRows>(source.amount).rows();
  }
  grid_.probes_of_cotangents.sample(sweep, end, {}, due);
}

const std::map<int, std::vector<double>>& PointCotangents::amounts(Sweep& sweep) {
  for (const ProbeRow& row : grid_.probes_of_cotangents.take_rows(sweep)) {
    const Source& source = plan_.problem.sources[row.probe];
    const Index columns = std::get<SharedRows>(source.amount).columns;
    const std::span<double> sums =
        std::span(amounts_.at(row.probe)).subspan((row.step - 1) * columns, columns);
    std::ranges::fill(sums, 0);
    for (std::size_t i = 0; i < row.values.size(); ++i)
      sums[columns == 1 ? 0 : i / source.channels.size()] += row.values[i];
    for (double& sum : sums) sum *= source.scale;
  }
  return amounts_;
}

void PointCotangents::set_amounts(std::map<int, std::vector<double>> amounts) {
  if (world::is_root()) amounts_ = std::move(amounts);
}

}  // namespace fp64sim
