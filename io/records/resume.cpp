#include "io/records/resume.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/run/signals.hpp"
#include "io/records/names.hpp"
#include "io/records/state_reader.hpp"
#include "io/records/states.hpp"

namespace fp64sim {
namespace {

constexpr Index kFinalFile = -1;  // in place of a step

void require_past_levels(const StateFile& file, const Field& field, std::string_view mend) {
  for (int level = 1; level <= field.past_levels; ++level) {
    if (file.header().find(field.name, level) != nullptr) continue;
    throw ConfigError(fmt::format("this config reads {}[t-{}], which {} does not hold", field.name, level,
                                  file.path().string()),
                      mend);
  }
}

void load_field(const StateFile& file, const Problem& problem, const Field& field, State& state) {
  for (int level = 0; level <= field.past_levels; ++level) {
    load_array(file, *file.header().find(field.name, level), field_number(problem, field.name), state);
  }
}

Index load_checkpoint(const disk::Path& path, Index step, const Problem& problem, State& state) {
  const StateFile file = open_on_all_ranks(path);
  const StateHeader& header = file.header();
  if (step != kFinalFile && header.step != step)
    throw Damaged(path, fmt::format("it holds step {}", header.step));
  for (const Field& field : problem.fields) {
    if (field.scratch) continue;
    const auto unfit = [&](const StoredArray& array) {
      return array.field == field.name && (array.shape != problem.grid.shape ||
                                           array.channels != field.channels || array.single_precision);
    };
    if (header.find(field.name, 0) == nullptr || std::ranges::any_of(header.arrays, unfit)) {
      throw Damaged(path, fmt::format("it does not hold this run's {}", field.name));
    }
    world::agree([&] {
      require_past_levels(file, field, "leave out the monitor that reads it, or start over with --fresh");
    });
  }
  for (const Field& field : problem.fields) {
    if (!field.scratch) load_field(file, problem, field, state);
  }
  return header.step;
}

// The newest first.
std::vector<Index> candidates(const RunFolder& folder) {
  std::vector<Index> steps;
  world::on_root([&] {
    if (folder.earlier() == nullptr) return;
    steps = folder.steps(names::kCheckpoints);
    if (steps.empty() && std::filesystem::exists(folder / names::kFinal)) steps = {kFinalFile};
  });
  steps.resize(world::all_reduce(std::ssize(steps), world::Combine::max));
  world::all_reduce(steps, world::Combine::sum);
  std::ranges::reverse(steps);
  return steps;
}

bool is_taken(const Field& field, const StateHeader& header) {
  return field.written && !field.scratch && header.find(field.name, 0) != nullptr;
}

void require_fit(const StateFile& file, const Problem& problem) {
  const StateHeader& header = file.header();
  const std::string name = file.path().string();
  if (std::ranges::none_of(problem.fields, [&](const Field& field) { return is_taken(field, header); })) {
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
    if (field.past_levels > 0 && header.dt != problem.time.dt) {
      throw ConfigError(fmt::format("dt is {}, but the past levels of {} in {} lie {} apart", problem.time.dt,
                                    field.name, name, header.dt),
                        "keep the old dt");
    }
  }
}

}  // namespace

std::optional<Resumed> load_newest(const RunFolder& folder, const Problem& problem, State& state) {
  Resumed resumed;
  for (const Index step : candidates(folder)) {
    resumed.from_final = step == kFinalFile;
    const disk::Path path =
        folder / (resumed.from_final ? names::kFinal : names::at_step(names::kCheckpoints, step));
    try {
      const double start = seconds_since_start();
      resumed.step = load_checkpoint(path, step, problem, state);
      log::detail(fmt::format("read the checkpoint of step {} in {:.3f} s", resumed.step,
                              seconds_since_start() - start));
      return resumed;
    } catch (const Damaged& damage) {
      log::warning(fmt::format("passing over {}, which is damaged: {}", path.string(), damage.how()));
      resumed.damaged.push_back(step);
    }
  }
  if (resumed.damaged.empty()) return std::nullopt;
  throw AgreedError(MachineError(fmt::format("every checkpoint in {} is damaged", folder.path().string()),
                                 "put a good copy back, or start over with --fresh"));
}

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
  Origin origin{name, opened.header().step, opened.header().time, {}};
  for (const StoredArray& array : opened.header().arrays)
    origin.checksums += fmt::format("{:016x}", array.checksum);
  return origin;
}

void load_origin(const disk::Path& file, const Problem& problem, State& state) {
  try {
    const StateFile opened = open_on_all_ranks(file);
    world::agree([&] { require_fit(opened, problem); });
    for (const Field& field : problem.fields) {
      if (is_taken(field, opened.header())) {
        load_field(opened, problem, field, state);
      } else if (field.written && !field.scratch) {
        log::notice(fmt::format("{} has no {}, which starts as the config says", file.string(), field.name));
      }
    }
  } catch (const Damaged& damage) {
    throw AgreedError(damage);
  }
}

}  // namespace fp64sim
