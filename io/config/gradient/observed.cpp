// A probe's `observed`, and the scalars for its misfit.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_walk.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

Extents without_ones(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

// Were the run to reach its end. None if that shows only on the way.
std::optional<Index> count_rows(const Probe& probe, const TimeSpan& span) {
  const Clock clock{span.dt};
  const std::optional<Index> last_step = span.last_step(clock);
  Instant end = clock.at(last_step.value_or(0));
  if (span.varies && probe.every.time > 0) {
    if (last_step || probe.last) return std::nullopt;
    end.time = span.end;
  } else if (!last_step) {
    return std::nullopt;
  }
  return probe.every.number_at(end, span) + (probe.last && !probe.every.is_due(end) ? 2 : 1);
}

void require_observed_rows(const Probe& probe, const Config& config) {
  const Observed& observed = probe.observed.value();
  const std::optional<Index> rows = count_rows(probe, config.problem.time);
  const Index given = observed.rows.rows();
  if (!rows || given == *rows || (given < *rows && config.recording.monitors.stop_when)) return;
  throw ConfigError(observed.where,
                    fmt::format("the probe {} has {} in this run, but 'observed' has {}",
                                in_quotes(probe.name), counted(*rows, "row"), given),
                    given == *rows - 1
                        ? "the first row is that of step 0; if it was not observed, fill it with NaN"
                        : "it needs one for each row of the probe; NaN marks what was not observed");
}

}  // namespace

Observed read_observed(Reader& reader, const yaml::Node& node, const Probe& probe) {
  if (!node.is_map()) node.expected("a file of observations", "write observed: {file: traces.npy}");
  const ArrayFile file = reader.array_file(Section(&node, "a file of observations"));
  const Array array = with_time_first(open_array(file));
  const Extents& shape = array.shape();
  const Extents row{std::ssize(probe.points), std::ssize(probe.channels)};
  if (shape.empty() || without_ones({shape.begin() + 1, shape.end()}) != without_ones(row)) {
    file.refuse(fmt::format("has the shape {}, but the probe {} takes [rows, {}{}]", shape_text(shape),
                            in_quotes(probe.name), row[0], row[1] > 1 ? fmt::format(", {}", row[1]) : ""),
                shape.size() == 2 && shape[0] == row[0]
                    ? "save its transpose"
                    : "the axes are the rows, the points and any channels");
  }
  if (const Index count = element_count(shape); count > limits::kObservedValues)
    file.refuse(fmt::format("holds {} values; the limit for a probe is {}", count, limits::kObservedValues));
  std::vector<double> values = array.values();
  if (const auto bad = std::ranges::find_if(values, [](double each) { return std::isinf(each); });
      bad != values.end())
    file.refuse(fmt::format("holds {} in row {}", *bad, (bad - values.begin()) / element_count(row)),
                "NaN marks a gap");
  std::vector<Scalar>& scalars = reader.problem.scalars;
  scalars.push_back({.name = misfit_name(probe.name), .kind = Scalar::Kind::note});
  return {{std::make_shared<const std::vector<double>>(std::move(values)), element_count(row)},
          file.where,
          static_cast<int>(scalars.size()) - 1};
}

std::string digest_of(const Problem& problem, const Probe& probe) {
  std::vector<double> numbers{static_cast<double>(probe.every.steps), probe.every.time,
                              static_cast<double>(probe.interpolation), probe.last ? 1.0 : 0.0};
  numbers.insert(numbers.end(), probe.channels.begin(), probe.channels.end());
  for (const Point& point : probe.points) numbers.insert(numbers.end(), point.begin(), point.end());
  return digest_text({problem.fields[probe.field].name, content_text({}, numbers),
                      probe.observed ? content_text({}, *probe.observed->rows.values) : ""});
}

// The sum's name tells what it is a sum over, so a checkpoint never lends one to other observations.
void settle_misfits(Reader& reader) {
  Problem& problem = reader.problem;
  const Monitors& monitors = reader.config.recording.monitors;
  const Monitor* objective =
      problem.gradient && problem.gradient->has_objective ? &monitors.values.back() : nullptr;
  for (Probe& probe : reader.config.recording.probes) {
    if (!probe.observed) continue;
    require_observed_rows(probe, reader.config);
    Observed& observed = *probe.observed;
    const auto records_it = [&](const Monitor* each) {
      return each != objective && reads_scalar(each->value, observed.misfit);
    };
    observed.is_recorded =
        reads_scalar(monitors.stop_when, observed.misfit) || std::ranges::any_of(monitors.all(), records_it);
    if (!observed.is_recorded && (objective == nullptr || !reads_scalar(objective->value, observed.misfit)))
      continue;
    observed.saved = static_cast<int>(problem.scalars.size());
    problem.scalars.push_back({fmt::format("{} of {}", misfit_name(probe.name), digest_of(problem, probe)),
                               -1, Scalar::Kind::note});
  }
}

}  // namespace fp64sim
