#include "library/report/diff_report.hpp"

#include <cmath>

#include "io/state/state_reader.hpp"
#include "library/gradient/gradient_file.hpp"

namespace fp64sim {
namespace {

double absolute_difference(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

bool is_beyond(DiffTolerance tolerance, double a, double b) {
  return absolute_difference(a, b) > tolerance.absolute ||
         (tolerance.tells_zeros_apart && a == b && std::signbit(a) != std::signbit(b));
}

void diff_values(const StateFile& first, const StateFile& second, const StoredArray& array,
                 DiffTolerance tolerance, DiffReport::Array& found) {
  Index place = 0;  // in the flattened array
  std::vector<double> others;
  first.for_each_slab(array, [&](const Box& slab, std::span<const double> values) {
    others.resize(values.size());
    second.read(*second.header().find(array.field, array.level), slab, others);
    for (Index i = 0; i < std::ssize(values); ++i) {
      const double apart = absolute_difference(values[i], others[i]);
      const bool is_first = is_beyond(tolerance, values[i], others[i]) && ++found.beyond_tolerance == 1;
      if (apart <= found.largest && !is_first) continue;
      found.largest = apart;
      found.values = {values[i], others[i]};
      place = array.place_of(slab.lo) + i;
    }
  });
  if (found.largest == 0 && found.beyond_tolerance == 0) return;
  found.cell = cell_at(place / array.channels, array.shape);
  found.channel = static_cast<int>(place % array.channels);
}

std::vector<std::string> fields_only_in(const StateHeader& holder, const StateHeader& other) {
  std::vector<std::string> names;
  for (const StoredArray& array : holder.arrays) {
    if ((array.level == 0 || array.level == StoredArray::kOther) &&
        other.find(array.field, array.level) == nullptr)
      names.push_back(array.field);
  }
  return names;
}

void diff_arrays(const StateFile& first, const StateFile& second, DiffTolerance tolerance,
                 DiffReport& report) {
  report.unmatched_fields = {fields_only_in(first.header(), second.header()),
                             fields_only_in(second.header(), first.header())};
  for (const std::vector<std::string>& names : report.unmatched_fields) report.different |= !names.empty();
  for (const StoredArray& array : first.header().arrays) {
    const StoredArray* other = second.header().find(array.field, array.level);
    if (other == nullptr) continue;
    DiffReport::Array found{array.label(),
                            {{{array.shape, array.channels}, {other->shape, other->channels}}}};
    const bool same_size = found.sizes[0] == found.sizes[1];
    if (same_size) diff_values(first, second, array, tolerance, found);
    report.different |= !same_size || found.beyond_tolerance > 0;
    report.arrays.push_back(found);
  }
}

void diff_scalars(const StateHeader& first, const StateHeader& second, DiffTolerance tolerance,
                  DiffReport& report) {
  if ((first.scalars.empty() || second.scalars.empty()) && !(objective_in(first) && objective_in(second)))
    return;
  for (const auto& [name, value] : first.scalars) {
    const std::optional<double> other = second.scalar(name);
    report.scalars.push_back({name,
                              {value, other},
                              other ? absolute_difference(value, *other) : 0,
                              other && is_beyond(tolerance, value, *other)});
  }
  for (const auto& [name, value] : second.scalars) {
    if (!first.scalar(name)) report.scalars.push_back({name, {std::nullopt, value}});
  }
  for (const DiffReport::Scalar& scalar : report.scalars)
    report.different |= !scalar.values[0] || !scalar.values[1] || scalar.is_beyond_tolerance;
}

}  // namespace

DiffReport diff_states(const std::filesystem::path& first, const std::filesystem::path& second,
                       DiffTolerance tolerance) {
  DiffReport report;
  try {
    const StateFile one(first);
    const StateFile other(second);
    report.steps = {one.header().step, other.header().step};
    diff_arrays(one, other, tolerance, report);
    diff_scalars(one.header(), other.header(), tolerance, report);
  } catch (const MachineError& error) {
    report.failure = error;
  }
  return report;
}

}  // namespace fp64sim
