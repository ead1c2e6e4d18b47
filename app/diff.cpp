// `fp64sim diff`: two state files' values, compared a slab at a time.
#include <fmt/core.h>

#include <cmath>

#include "app/commands.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "io/state/state_reader.hpp"

namespace fp64sim {
namespace {

constexpr ExitCode kDifferent{1};

struct Difference {
  double largest = 0;
  Index place = 0;  // in the flattened array
  std::array<double, 2> values{};
  Index beyond_tolerance = 0;
};

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

Difference compare(const StateFile& first, const StateFile& second, const StoredArray& array,
                   double tolerance) {
  Difference found;
  std::vector<double> others;
  first.for_each_slab(array, [&](const Box& slab, std::span<const double> values) {
    others.resize(values.size());
    second.read(array, slab, others);
    for (Index i = 0; i < std::ssize(values); ++i) {
      const double apart = distance(values[i], others[i]);
      if (apart > tolerance) ++found.beyond_tolerance;
      if (apart > found.largest) {
        found = {apart, array.place_of(slab.lo) + i, {values[i], others[i]}, found.beyond_tolerance};
      }
    }
  });
  return found;
}

std::string describe(const Difference& found, const StoredArray& array) {
  if (found.largest == 0) return "equal";
  const Index cell = found.place / array.channels;
  const Index3& shape = array.shape;
  return fmt::format(
      "{} of {} beyond the tolerance; the largest difference is {} ({} against {}) at z={}, y={}, x={}{}",
      found.beyond_tolerance, counted(product(shape) * array.channels, "value"), found.largest,
      found.values[0], found.values[1], cell / (shape[kY] * shape[kX]), cell / shape[kX] % shape[kY],
      cell % shape[kX], array.channels > 1 ? fmt::format(", channel {}", found.place % array.channels) : "");
}

// Past levels count only where both have them, so that a snapshot can equal a checkpoint.
bool print_missing(const StateFile& holder, const StateFile& other) {
  bool any = false;
  for (const StoredArray& array : holder.header().arrays) {
    if (array.level > 0 || other.header().find(array.field, 0) != nullptr) continue;
    fmt::print("{}: only in {}\n", array.field, holder.path().string());
    any = true;
  }
  return any;
}

// Scalars count only where both files have some, for the same reason.
bool print_scalars(const StateFile& first, const StateFile& second, double tolerance) {
  if (first.header().scalars.empty() || second.header().scalars.empty()) return false;
  bool different = false;
  for (const auto& [holder, other] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    for (const auto& [name, value] : holder->header().scalars) {
      const std::optional<double> theirs = other->header().scalar(name);
      if (theirs && holder == &second) continue;
      const double apart = theirs ? distance(value, *theirs) : 0;
      fmt::print("{}: {}\n", name,
                 !theirs      ? "only in " + holder->path().string()
                 : apart == 0 ? "equal"
                              : fmt::format("the difference is {} ({} against {})", apart, value, *theirs));
      different |= !theirs || apart > tolerance;
    }
  }
  return different;
}

bool print_differences(const StateFile& first, const StateFile& second, double tolerance) {
  if (first.header().step != second.header().step) {
    fmt::print("step {} against step {}\n", first.header().step, second.header().step);
  }
  bool different = print_missing(first, second);
  different |= print_missing(second, first);
  const auto size = [](const StoredArray& array) {
    return fmt::format("{} with {}", shape_text(array.shape), counted(array.channels, "channel"));
  };
  for (const StoredArray& array : first.header().arrays) {
    const StoredArray* other = second.header().find(array.field, array.level);
    if (other == nullptr) continue;
    if (size(array) != size(*other)) {
      fmt::print("{}: {} against {}\n", array.label(), size(array), size(*other));
      different = true;
      continue;
    }
    const Difference found = compare(first, second, array, tolerance);
    fmt::print("{}: {}\n", array.label(), describe(found, array));
    different |= found.beyond_tolerance > 0;
  }
  return print_scalars(first, second, tolerance) || different;
}

}  // namespace

ExitCode diff_command(const DiffOptions& options) {
  bool different = false;
  world::on_root([&] {
    if (!(options.tolerance >= 0)) throw ConfigError("--tol takes a number that is 0 or more");
    try {
      const StateFile first(options.first);
      different = print_differences(first, StateFile(options.second), options.tolerance);
    } catch (const MachineError& error) {
      throw Error(ErrorKind::config, error.what());  // 1 would read as "different"
    }
  });
  return different ? kDifferent : ExitCode::success;
}

}  // namespace fp64sim
