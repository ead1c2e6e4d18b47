#include "engine/exec/points/observations.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

[[noreturn]] void refuse_rows(const Probe& probe, std::string_view cause, std::string_view hint) {
  throw AgreedError(ErrorKind::config, probe.observed ? probe.observed->where : Position(),
                    fmt::format("the probe {} {}", in_quotes(probe.name), cause), hint);
}

}  // namespace

Observations::Observations(const Plan& plan, Probes& probes, Scalars& scalars)
    : plan_(plan), given_(plan.recording.probes), probes_(probes), scalars_(scalars) {
  for (const Probe& probe : given_)
    tracks_.push_back({.has_misfit = probe.observed && probe.observed->saved});
  if (!plan.problem.gradient) return;
  for (const Gradient::Probed& probed : plan.problem.gradient->probes)
    tracks_[probed.probe].keeps_rows = true;
}

void Observations::begin_run(const Instant& now) {
  for (Pending& each : pending_) each.row = -1;
  for (std::size_t probe = 0; probe < tracks_.size(); ++probe) {
    Track& track = tracks_[probe];
    track = {track.has_misfit, track.keeps_rows};
    if (!track.has_misfit || now.step == 0) continue;
    refuse_rows(given_[probe],
                fmt::format("is observed from step 0, but this run starts at step {}", now.step),
                "in place of --restart, read the checkpoint as the fields' files");
  }
}

void Observations::resume_run(const Instant& now) {
  for (int probe = 0; probe < std::ssize(tracks_); ++probe) {
    if (!tracks_[probe].has_misfit) continue;
    const Observed& observed = given_[probe].observed.value();
    const double sum = scalars_.values()[HostCode::kFirstScalar + observed.saved.value()];
    if (sum >= 0) {
      tracks_[probe].sum = sum;
      tracks_[probe].summed_rows = given_[probe].every.number_at(now, plan_.problem.time) + 1;
    } else if (observed.is_recorded) {
      refuse_rows(given_[probe],
                  fmt::format("has a misfit that is recorded, but the run took its first {} without it, or "
                              "with other points or observations",
                              counted(now.step, "step")),
                  "start over with --fresh, or leave out what reads the misfit");
    }
  }
  show_misfits(now);
}

std::optional<Index> Observations::row_at(int probe, const Instant& now, bool is_last) const {
  const Probe& given = given_[probe];
  const bool is_regular = given.every.is_due(now);
  if (!is_regular && !(is_last && given.last)) return std::nullopt;
  return given.every.number_at(now, plan_.problem.time) + (is_regular ? 0 : 1);
}

// For what the reader could not know, since dt varies or the run may stop sooner.
void Observations::require_observations(int probe, const Instant& now, Probes::Rows rows) const {
  const Probe& given = given_[probe];
  const TimeSpan& span = plan_.problem.time;
  const Index latest = given.every.number_at(now, span);
  if (now.step > 0 && latest > given.every.number_at({now.step - 1, now.previous_time}, span) + 1) {
    refuse_rows(given,
                fmt::format("misses a row at step {}, where dt is longer than its every_time", now.step),
                "limit dt, as in min(..., every_time), so that the rows keep their numbers");
  }
  if (!tracks_[probe].has_misfit) return;
  const bool is_last = rows == Probes::Rows::closing;
  const Index count = row_at(probe, now, is_last).value_or(latest) + 1;
  const Index observed = given.observed.value().rows.rows();
  if (count <= observed && (!is_last || count == observed || plan_.recording.monitors.stop_when)) return;
  refuse_rows(
      given,
      fmt::format("has {} at step {}, but 'observed' has {}", counted(count, "row"), now.step, observed),
      "with a varying dt, give the probe an every_time, so that the number of rows is known");
}

void Observations::expect(int probe, const Instant& now, std::span<const double> scalars, bool is_recorded) {
  Track& track = tracks_[probe];
  const Index row = row_at(probe, now, true).value();
  const bool is_closing = !given_[probe].every.is_due(now);
  const bool is_summed = track.has_misfit && !is_closing && row == track.summed_rows;
  pending_.push_back({probe, row, is_recorded, is_closing, is_summed});
  if (is_summed) ++track.summed_rows;
  if (!track.keeps_rows) return;
  KeptRow& kept = track.kept[row];
  if (world::is_root() && probes_.has_ghosts(probe))
    kept.scalars.assign(scalars.begin(), scalars.begin() + HostCode::first_monitor(plan_.problem));
}

void Observations::sample(Sweep& sweep, const Instant& now, Probes::Rows rows) {
  std::vector<bool> due(given_.size());
  for (int probe = 0; probe < std::ssize(given_); ++probe) {
    if (tracks_[probe].has_misfit || tracks_[probe].keeps_rows) require_observations(probe, now, rows);
    due[probe] = Probes::is_due(given_[probe], now, rows);
  }
  if (rows == Probes::Rows::closing && std::ranges::count(due, true) == 0) return;
  for (int probe = 0; probe < std::ssize(given_); ++probe) {
    if (due[probe]) expect(probe, now, scalars_.values(), true);
  }
  probes_.sample(sweep, now, scalars_.values(), due);
}

void Observations::sample_again(Sweep& sweep, const Instant& now, std::span<const double> scalars,
                                bool is_last) {
  if (probes_.held_values() >= Probes::kMostHeldOnWayBack) settle(sweep, now);
  std::vector<bool> due(given_.size());
  for (int probe = 0; probe < std::ssize(given_); ++probe) {
    const Track& track = tracks_[probe];
    const std::optional<Index> row = track.keeps_rows ? row_at(probe, now, is_last) : std::nullopt;
    const bool is_next = track.has_misfit && row == track.summed_rows && given_[probe].every.is_due(now);
    due[probe] = row && (is_next || !track.kept.contains(*row));
    if (due[probe]) expect(probe, now, scalars, false);
  }
  probes_.sample(sweep, now, scalars, due);
}

// A run that stops early closes with a row at a time for which nothing was observed.
void Observations::compare(const Pending& pending, std::span<const double> values) {
  Track& track = tracks_[pending.probe];
  const SharedRows& observed = given_[pending.probe].observed.value().rows;
  std::vector<double> residuals(values.size());
  double squares = 0;
  if (pending.is_closing ? pending.row == observed.rows() - 1 : pending.row < observed.rows()) {
    const std::span<const double> wanted = observed.row(pending.row);
    for (std::size_t i = 0; i < values.size(); ++i) {
      residuals[i] = std::isnan(wanted[i]) ? 0 : values[i] - wanted[i];
      squares += residuals[i] * residuals[i];
    }
  }
  if (pending.is_summed) track.sum += squares / 2;
  if (pending.is_closing) track.closing = squares / 2;
  if (track.keeps_rows) track.kept.at(pending.row).residuals = std::move(residuals);
}

void Observations::settle(Sweep& sweep, const Instant& now) {
  if (std::ranges::any_of(pending_, &Pending::is_recorded)) held_values_ += probes_.held_values();
  std::vector<ProbeRow> rows = probes_.take_rows(sweep);
  const auto has_misfit = [&](const Pending& each) {
    return tracks_[each.probe].has_misfit && each.row >= 0;
  };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (has_misfit(pending_[i])) compare(pending_[i], rows[i].values);
    if (!rows[i].slopes.empty() && pending_[i].row >= 0)
      tracks_[pending_[i].probe].kept.at(pending_[i].row).slopes = std::move(rows[i].slopes);
    if (pending_[i].is_recorded) recorded_.push_back(std::move(rows[i]));
  }
  if (std::ranges::any_of(std::exchange(pending_, {}), has_misfit)) {
    std::vector<double> sums;
    for (const Track& track : tracks_) sums.insert(sums.end(), {track.sum, track.closing});
    world::broadcast_bytes(std::as_writable_bytes(std::span(sums)));
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      tracks_[i].sum = sums[2 * i];
      tracks_[i].closing = sums[2 * i + 1];
    }
  }
  show_misfits(now);
}

void Observations::show_misfits(const Instant& now) {
  for (int probe = 0; probe < std::ssize(tracks_); ++probe) {
    const Track& track = tracks_[probe];
    if (!track.has_misfit) continue;
    const Observed& observed = given_[probe].observed.value();
    const bool is_known = is_whole(probe, now);
    scalars_.set(HostCode::kFirstScalar + observed.misfit, is_known ? track.sum + track.closing : NAN);
    scalars_.set(HostCode::kFirstScalar + observed.saved.value(), is_known ? track.sum : -1);
  }
}

bool Observations::is_misfit_recorded() const {
  return std::ranges::any_of(given_,
                             [](const Probe& each) { return each.observed && each.observed->is_recorded; });
}

bool Observations::is_whole(int probe, const Instant& now) const {
  return tracks_[probe].summed_rows > given_[probe].every.number_at(now, plan_.problem.time);
}

bool Observations::are_whole(const Instant& now) const {
  for (int probe = 0; probe < std::ssize(tracks_); ++probe) {
    if (tracks_[probe].has_misfit && !is_whole(probe, now)) return false;
  }
  return true;
}

std::vector<ProbeRow> Observations::take_rows(Sweep& sweep, const Instant& now) {
  settle(sweep, now);
  held_values_ = 0;
  return std::exchange(recorded_, {});
}

}  // namespace fp64sim
