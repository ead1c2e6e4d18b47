#include "io/state/restart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/expr/syntax.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/checksum.hpp"
#include "io/state/state_reader.hpp"
#include "io/state/states.hpp"

namespace fp64sim {
namespace {

bool is_taken(const Field& field, const StateHeader& header) {
  return field.written && !field.scratch && !field.feed && header.find(field.name, 0) != nullptr;
}

// But for its last bits, which another release may give a dt that comes from a function.
bool has_same_dt(const Problem& problem, const StateHeader& header) {
  return std::abs(header.dt - problem.time.dt) <= 1e-14 * problem.time.dt;
}

void require_fit(const StateFile& file, const Problem& problem) {
  const StateHeader& header = file.header();
  const std::string name = file.path().string();
  if (std::ranges::none_of(problem.fields, [&](const Field& field) { return is_taken(field, header); }) &&
      std::ranges::none_of(problem.scalars, [&](const Scalar& scalar) {
        return scalar.written && header.scalar(scalar.name);
      })) {
    throw ConfigError(fmt::format("{} holds none of the fields that this config's `step` writes", name));
  }
  for (const StoredArray& array : header.arrays) {
    const int number = field_number(problem, array.field);
    if (number == std::ssize(problem.fields) || !is_taken(problem.fields[number], header)) continue;
    const Field& field = problem.fields[number];
    if (array.shape != problem.grid.shape) {
      throw ConfigError(problem.grid.where,
                        fmt::format("the grid's shape is {}, but that of {} is {}",
                                    shape_text(problem.grid.shape), name, shape_text(array.shape)));
    }
    if (array.channels != field.channels) {
      throw ConfigError(fmt::format("{} has {}, but {} in {}", field.name, counted(field.channels, "channel"),
                                    array.channels, name));
    }
    require_past_levels(file, field, "restart from a checkpoint of a run that read it too");
    if (field.past_levels > 0 && !has_same_dt(problem, header)) {
      throw ConfigError(fmt::format("dt is {}, but the past levels of {} in {} lie {} apart", problem.time.dt,
                                    field.name, name, header.dt),
                        "keep the old dt");
    }
  }
}

std::string triple_text(const Real3& values) {
  return fmt::format("[{}, {}, {}]", values[kZ], values[kY], values[kX]);
}

// Up to the rounding of another way to write the grid, such as a size in place of a spacing. An axis with
// one cell has no other place for it.
bool has_same_cells(const Grid& grid, const StateHeader& header, int axis) {
  const auto wall = [&](const auto& of, Index cells) {
    return of.origin[axis] + static_cast<double>(cells) * of.spacing[axis];
  };
  const Index cells = grid.shape[axis];
  const double slack = 1e-6 * grid.spacing[axis] +
                       8 * DBL_EPSILON * std::max(std::abs(wall(grid, 0)), std::abs(wall(grid, cells)));
  return cells == 1 || (std::abs(wall(grid, 0) - wall(header, 0)) <= slack &&
                        std::abs(wall(grid, cells) - wall(header, cells)) <= slack);
}

// The options that start each field and scalar from the file, as --restart would.
std::string options_that_read(const StateFile& file, const Problem& problem) {
  const std::string path = std::filesystem::absolute(file.path()).lexically_normal();
  const auto reading = [&](const StoredArray& array) {
    return fmt::format(R"({{file: "{}", dataset: {}}})", path, array.dataset());
  };
  std::string options;
  for (const Field& field : problem.fields) {
    if (!is_taken(field, file.header())) continue;
    options +=
        fmt::format(" --set 'fields.{}.init={}'", field.name, reading(*file.header().find(field.name, 0)));
    std::string history;
    for (int level = 1; level <= field.past_levels; ++level)
      history += (level > 1 ? ", " : "") + reading(*file.header().find(field.name, level));
    if (!history.empty()) options += fmt::format(" --set 'fields.{}.history=[{}]'", field.name, history);
  }
  for (const Scalar& scalar : problem.scalars) {
    const std::optional<double> value = file.header().scalar(scalar.name);
    if (value && scalar.written && scalar.kind == Scalar::Kind::declared)
      options += fmt::format(" --set scalars.{}={}", scalar.name, *value);
  }
  return options;
}

void require_same_cells(const StateFile& file, const Problem& problem) {
  const StateHeader& header = file.header();
  const Grid& grid = problem.grid;
  if (std::ranges::none_of(problem.fields, [&](const Field& each) { return is_taken(each, header); }) ||
      std::ranges::all_of(std::array{kZ, kY, kX},
                          [&](int axis) { return has_same_cells(grid, header, axis); })) {
    return;
  }
  throw ConfigError(
      grid.where,
      fmt::format(
          "the grid's spacing is {} and its origin is {} (z, y, x), but the cells of {} lie elsewhere, "
          "with {} and {}",
          triple_text(grid.spacing), triple_text(grid.origin), file.path().string(),
          triple_text(header.spacing), triple_text(header.origin)),
      "keep the old grid; or, to take the values cell by cell from step 0, read each field from the file, "
      "with "
      "this in place of --restart:\n   " +
          options_that_read(file, problem));
}

void warn_of_changes(const StateFile& file, const Problem& problem) {
  const StateHeader& header = file.header();
  const std::string name = file.path().string();
  for (const StoredScalar& stored : header.scalars) {
    if (is_name(stored.name) && std::ranges::count(problem.scalars, stored.name, &Scalar::name) == 0)
      log::warning(fmt::format("{} holds {}, which this config does not keep", name, stored.name));
  }
  if (!has_same_dt(problem, header) && !problem.time.varies && !header.is_shortened.has_value()) {
    log::warning(
        fmt::format("dt is {}, but {} was made with {}\n  that matters if a field is staggered in time, or "
                    "holds a change per step",
                    problem.time.dt, name, header.dt));
  }
  for (const StoredArray& array : header.arrays) {
    if (array.level != 0) continue;
    const int number = field_number(problem, array.field);
    if (number == std::ssize(problem.fields) || problem.fields[number].scratch) {
      log::warning(fmt::format("{} holds {}, which this config does not keep", name, array.field));
    } else if (array.single_precision && is_taken(problem.fields[number], header)) {
      log::warning(
          fmt::format("{} holds {} in float32, so the run starts from only 7 digits\n  a checkpoint, such as "
                      "final.h5, has them all",
                      name, array.field));
    }
  }
}

// Collective. Whether `state` has the values of `array`, at the precision that it was stored in.
bool holds_the_same(const StoredArray& array, int number, const Problem& problem, State& state) {
  if (array.shape != problem.grid.shape || array.channels != problem.fields[number].channels) return false;
  std::uint64_t sum = 0;
  world::agree([&] {
    std::vector<double> values;
    for (const Box& slab : slabs(state.block(), kSlabValues / array.channels)) {
      values.resize(slab.cells() * array.channels);
      state.read(number, 0, slab, values);
      if (array.single_precision) {
        for (double& value : values) value = static_cast<float>(value);
      }
      const Index row = slab.extent()[kX] * array.channels;
      std::span<const double> rest = values;
      for (Index z = slab.lo[kZ]; z < slab.hi[kZ]; ++z) {
        for (Index y = slab.lo[kY]; y < slab.hi[kY]; ++y, rest = rest.subspan(row))
          sum += checksum(rest.first(row), array.place_of({z, y, slab.lo[kX]}));
      }
    }
  });
  return world::all_reduce(static_cast<std::int64_t>(sum), world::Combine::sum) ==
         static_cast<std::int64_t>(array.checksum);
}

// The old run may have computed a field that this one only reads.
void warn_if_passed_over(const StateFile& file, const Field& field, const Problem& problem, State& state) {
  const StoredArray* array = file.header().find(field.name, 0);
  if (array == nullptr || holds_the_same(*array, field_number(problem, field.name), problem, state)) return;
  log::warning(
      fmt::format("no step writes {0}, so it has this config's values, not the other ones in {1}\n  to take "
                  "those, start it from {{file: {1}, dataset: {2}}}",
                  field.name, file.path().string(), array->dataset()));
}

void load_scalars(const StateFile& file, const Problem& problem, State& state) {
  const std::string name = file.path().string();
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    const Scalar& scalar = problem.scalars[number];
    if (!scalar.is_saved()) continue;
    const std::optional<double> stored = stored_scalar(file.header(), problem, number);
    if (scalar.written && stored) state.set_scalar(number, *stored);
    if (scalar.kind != Scalar::Kind::declared) continue;
    if (scalar.written && !stored) {
      log::notice(fmt::format("{} has no {}, which starts as the config says", name, scalar.name));
    } else if (stored && *stored != state.scalar(number)) {
      log::warning(fmt::format("no step writes {}, so it is {} as this config says, not {} as in {}",
                               scalar.name, state.scalar(number), *stored, name));
    }
  }
}

}  // namespace

Clock clock_from(const std::optional<Origin>& origin, const Problem& problem) {
  return origin ? Clock{problem.time.dt, origin->step, origin->time} : Clock{problem.time.dt};
}

Origin read_origin(const disk::Path& file, const RunFolder& folder, const Problem& problem) {
  if (folder.owns(file)) {
    throw ConfigError(fmt::format("--restart needs another folder than the one that {} is in", file.string()),
                      "name one with --out DIR, or leave --restart out to continue that run");
  }
  const std::string name = std::filesystem::absolute(file).lexically_normal();
  if (!std::filesystem::is_regular_file(file)) {
    // The old run may have pruned it since, and this one no longer needs it.
    const Manifest* earlier = folder.earlier();
    if (earlier != nullptr && earlier->origin && earlier->origin->file == name) return *earlier->origin;
    throw ConfigError(fmt::format("--restart: {} is not a file", file.string()),
                      "name a checkpoint, such as a run's final.h5");
  }
  const StateFile opened(file);
  require_fit(opened, problem);
  if (folder.earlier() == nullptr) {
    require_same_cells(opened, problem);
    warn_of_changes(opened, problem);
  }
  Origin origin{name, opened.header().step, opened.header().time, {}};
  for (const StoredArray& array : opened.header().arrays)
    origin.checksums += fmt::format("{:016x}", array.checksum);
  for (const StoredScalar& scalar : opened.header().scalars)
    origin.checksums += fmt::format("{:016x}", checksum({&scalar.value, 1}, 0));
  return origin;
}

Instant load_origin(const disk::Path& file, const Problem& problem, State& state) {
  try {
    const StateFile opened = open_on_all_ranks(file);
    world::agree([&] { require_fit(opened, problem); });
    for (const Field& field : problem.fields) {
      if (field.scratch || field.feed) continue;
      if (!field.written) {
        warn_if_passed_over(opened, field, problem, state);
      } else if (is_taken(field, opened.header())) {
        load_field(opened, problem, field, state);
      } else {
        log::notice(fmt::format("{} has no {}, which starts as the config says", file.string(), field.name));
      }
    }
    load_scalars(opened, problem, state);
    Instant instant = opened.header().instant();
    instant.is_shortened = false;  // that was the other run's end
    return instant;
  } catch (const Damaged& damage) {
    throw AgreedError(damage);
  }
}

}  // namespace fp64sim
