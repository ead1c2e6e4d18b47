// `fp64sim diff`: how two state files' values differ.
#include <fmt/core.h>

#include <array>

#include "app/commands.hpp"
#include "library/program.hpp"
#include "library/report/diff_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

constexpr ExitCode kDifferent{1};

using FileNames = std::array<std::string, 2>;

std::string describe(const DiffReport::Size& size) {
  return fmt::format("{} with {}", wording::shape(size.shape), wording::count(size.channels, "channel"));
}

std::string describe(const DiffReport::Array& array) {
  if (array.sizes[0] != array.sizes[1])
    return fmt::format("{} against {}", describe(array.sizes[0]), describe(array.sizes[1]));
  if (array.largest == 0 && array.beyond_tolerance == 0) return "equal";
  const auto& [shape, channels] = array.sizes[0];
  return fmt::format(
      "{} of {} beyond the tolerance; the largest difference is {} ({} against {}) at z={}, y={}, x={}{}",
      array.beyond_tolerance, wording::count(shape[0] * shape[1] * shape[2] * channels, "value"),
      array.largest, array.values[0], array.values[1], array.cell[0], array.cell[1], array.cell[2],
      channels > 1 ? fmt::format(", channel {}", array.channel) : "");
}

std::string describe(const DiffReport::Scalar& scalar, const FileNames& files) {
  const auto& [first, second] = scalar.values;
  if (!first || !second) return "only in " + files[first ? 0 : 1];
  if (scalar.difference == 0 && !scalar.is_beyond_tolerance) return "equal";
  return fmt::format("the difference is {} ({} against {})", scalar.difference, *first, *second);
}

void print_differences(const DiffReport& report, const FileNames& files) {
  if (report.steps[0] != report.steps[1])
    fmt::print("step {} against step {}\n", report.steps[0], report.steps[1]);
  for (const int which : {0, 1}) {
    for (const std::string& field : report.unmatched_fields[which])
      fmt::print("{}: only in {}\n", field, files[which]);
  }
  for (const DiffReport::Array& array : report.arrays) fmt::print("{}: {}\n", array.label, describe(array));
  for (const DiffReport::Scalar& scalar : report.scalars)
    fmt::print("{}: {}\n", scalar.name, describe(scalar, files));
}

}  // namespace

ExitCode diff_command(const DiffOptions& options) {
  bool different = false;
  ranks::on_root([&] {
    if (!(options.tolerance >= 0)) throw ConfigError("--tol takes a number that is 0 or more");
    const DiffReport report =
        diff_states(options.first, options.second, {options.tolerance, options.compares_bits});
    print_differences(report, {options.first, options.second});
    if (report.failure)
      throw Error(ErrorKind::config, report.failure->what());  // 1 would read as "different"
    different = report.different;
  });
  return different ? kDifferent : ExitCode::success;
}

}  // namespace fp64sim
