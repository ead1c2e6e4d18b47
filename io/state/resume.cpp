#include "io/state/resume.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"
#include "io/state/state_reader.hpp"
#include "io/state/states.hpp"

namespace fp64sim {
namespace {

constexpr Index kFinalFile = -1;  // in place of a step

void require_own(const StateFile& file, const RunFolder& folder,
                 const earlier_releases::IdentityOfConfig& identity_of) {
  const StateHeader& header = file.header();
  std::optional<std::string> fault;
  if (header.digest.empty()) {
    fault = earlier_releases::fault_of_checkpoint(header.config, folder, identity_of);
  } else if (header.digest != folder.digest()) {
    fault = "is of another problem than this run's, or of a run that started from other values";
  }
  if (!fault) return;
  throw AgreedError(ConfigError(
      fmt::format("the checkpoint {} {}", file.path().string(), *fault),
      "move it away to let the run go on from its own, or start from it with --restart FILE --out DIR; "
      "`fp64sim inspect FILE` shows its config"));
}

Index load_checkpoint(const StateFile& file, Index step, const Problem& problem, State& state) {
  const disk::Path& path = file.path();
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
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    const Scalar& scalar = problem.scalars[number];
    if (scalar.kind == Scalar::Kind::note) {
      const auto note = std::ranges::find(header.notes, scalar.name, &StoredScalar::name);
      state.set_scalar(number, note != header.notes.end() ? note->value : scalar.start);
    }
    if (!scalar.is_saved()) continue;
    const std::optional<double> value = stored_scalar(header, problem, number);
    // The engine's own scalars differ from release to release.
    if (!value && scalar.kind == Scalar::Kind::declared)
      throw Damaged(path, fmt::format("it does not hold this run's {}", scalar.name));
    state.set_scalar(number, value.value_or(scalar.start));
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

}  // namespace

std::optional<Instant> load_if_own(const disk::Path& path, Index step, const RunFolder& folder,
                                   const Problem& problem, State& state) {
  const StateFile file = open_on_all_ranks(path);
  if (file.header().digest != folder.digest()) return std::nullopt;
  load_checkpoint(file, step, problem, state);
  return file.header().instant();
}

std::optional<Resumed> load_newest(const RunFolder& folder, const Problem& problem,
                                   const earlier_releases::IdentityOfConfig& identity_of, State& state) {
  Resumed resumed;
  for (const Index step : candidates(folder)) {
    resumed.from_final = step == kFinalFile;
    const disk::Path path =
        folder / (resumed.from_final ? names::kFinal : names::at_step(names::kCheckpoints, step));
    try {
      const double start = seconds_since_start();
      const StateFile file = open_on_all_ranks(path);
      require_own(file, folder, identity_of);
      resumed.step = load_checkpoint(file, step, problem, state);
      resumed.instant = file.header().instant();
      resumed.lacks_refresh = lacks_refresh(file.header(), problem);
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

}  // namespace fp64sim
