#include "library/report/state_report.hpp"

#include <algorithm>

#include "io/state/checksum.hpp"
#include "io/state/state_reader.hpp"
#include "library/gradient/gradient_file.hpp"

namespace fp64sim {
namespace {

StateReport::Array inspect_array(const StateFile& file, const StoredArray& array) {
  StateReport::Array found{array.field,   array.level,    array.label(),
                           array.shape,   array.channels, array.single_precision,
                           array.checksum};
  if (array.level == StoredArray::kOther) found.lengths = array.lengths;
  std::uint64_t sum = 0;
  try {
    file.for_each_slab(array, [&](const Box& slab, std::span<const double> values) {
      sum += checksum(values, array.place_of(slab.lo));
      for (const double value : values) {
        if (std::isfinite(value)) {
          found.min = std::min(found.min, value);
          found.max = std::max(found.max, value);
        } else {
          ++found.non_finite;
        }
      }
    });
    file.verify(array, sum);
  } catch (const Damaged& damage) {
    found.damage = damage;
  }
  return found;
}

}  // namespace

StateReport inspect_state(const std::filesystem::path& path) {
  const StateFile file(path);
  const StateHeader& header = file.header();
  StateReport report{header.step,   header.time,   header.dt,    header.spacing,
                     header.origin, header.digest, header.config};
  for (const StoredArray& array : header.arrays) report.arrays.push_back(inspect_array(file, array));
  for (const auto& [name, value] : header.scalars) report.scalars.emplace_back(name, value);
  report.objective = objective_in(header);
  return report;
}

}  // namespace fp64sim
