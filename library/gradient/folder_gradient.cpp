#include "library/gradient/folder_gradient.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "engine/core/log.hpp"
#include "engine/core/version.hpp"
#include "engine/exec/points/point_cotangents.hpp"
#include "engine/plan/correlation.hpp"
#include "io/folder/digest.hpp"
#include "io/folder/names.hpp"
#include "library/gradient/gradient_file.hpp"

namespace fp64sim {
namespace {

constexpr const char* kCarriedScalars = "params/carried";

std::string sums_path(int stencil) { return fmt::format("kernels/{}", stencil); }
std::string amounts_path(int source) { return fmt::format("sources/{}", source); }

bool exists_on_root(const disk::Path& path) {
  bool exists = false;
  world::on_root([&] { exists = disk::exists(path); });
  return world::all_reduce(exists ? 1 : 0, world::Combine::max) == 1;
}

const StoredArray& array_in(const StateFile& file, const std::string& name, int level) {
  const StoredArray* array = file.header().find(name, level);
  if (array == nullptr) throw Damaged(file.path(), "it lacks " + name);
  return *array;
}

std::vector<double> table_in(const StateFile& file, const std::string& path) {
  const StoredArray& array = array_in(file, path, StoredArray::kOther);
  std::vector<double> values(product(array.shape));
  file.read_whole(array, values);
  return values;
}

void warn_of(const disk::Path& path, const Damaged& damage) {
  log::warning(fmt::format("passing over {}, which is damaged: {}", path.string(), damage.how()));
}

}  // namespace

FolderGradient::FolderGradient(const Config& config, Instance& instance, const RunFolder& folder)
    : config_(config),
      executor_(instance.executor()),
      folder_(folder),
      history_(executor_, agreed_budget(instance.plan(), instance.placement(), instance.backend(), false)) {}

Progress FolderGradient::go_back(Progress progress, const LoopSettings& run_settings, Records& records) {
  end_ = executor_.now();
  digest_ = text_digest(fmt::format("{} {} {}", folder_.digest(), config_.gradient.digest, end_.step));
  progress.back = {.objective = finished_objective()};
  bool is_summed_up = false;
  if (progress.back->objective) {
    world::on_root(
        [&] { is_summed_up = summary_says(folder_ / names::kSummary, progress.status, progress.step); });
  } else {
    progress.back->step = end_.step;
    records.report_way_back(progress);
    world::on_root([&] {
      disk::remove(folder_ / names::kGradient);
      disk::remove(folder_ / names::kGradientXdmf);
    });
    list_states();
    LoopSettings settings = run_settings;
    settings.show = [&](const Progress& now) {
      records.report_way_back(now);
      run_settings.show(now);
    };
    try {
      progress = WayBack(executor_, history_, settings, progress, this).run({});
      if (const std::optional<double> objective = progress.back.value().objective)
        write_gradient_file(folder_, header_for({end_.step, *objective}, digest_), config_, executor_);
    } catch (const AgreedError& error) {
      progress.status = Status::diverged;
      progress.back.value().objective.reset();
      if (error.kind() == ErrorKind::diverged) records.report_way_back(progress);
      throw;
    }
  }
  if (progress.back.value().objective) {
    remove_states_from(0);
    world::on_root([&] {
      disk::remove(folder_ / names::kWayBack);
      rmdir((folder_ / names::kWayBack).parent_path().c_str());
    });
  }
  if (world::all_reduce(is_summed_up ? 1 : 0, world::Combine::max) == 0) records.report_way_back(progress);
  return progress;
}

std::optional<double> FolderGradient::finished_objective() const {
  const disk::Path path = folder_ / names::kGradient;
  if (!exists_on_root(path)) return std::nullopt;
  try {
    const StateFile file = open_on_all_ranks(path);
    return file.header().digest == digest_ ? objective_in(file.header()) : std::nullopt;
  } catch (const Damaged& damage) {
    warn_of(path, damage);
    return std::nullopt;
  }
}

StateHeader FolderGradient::header_for(const Standing& standing, std::string digest) const {
  const Grid& grid = config_.problem.grid;
  StateHeader header{standing.step, end_.time,    end_.dt, grid.spacing,
                     grid.origin,   config_.text, {},      std::move(digest)};
  header.notes = {{std::string(kObjectiveNote), standing.objective}};
  return header;
}

// The carried values mean something only to the same routines.
std::string FolderGradient::digest_of_way_back() const {
  const Gradient& gradient = config_.problem.gradient.value();
  std::string text = fmt::format("{} {} {}", digest_, release(), gradient.carried_scalars.size());
  for (const int field : gradient.carried_fields) text += " " + config_.problem.fields[field].name;
  for (const Correlate& each : executor_.grid().plan.correlations)
    text += fmt::format(" {}:{}", each.stencil, weight_count(config_.problem.stencils[each.stencil]));
  return text_digest(text);
}

void FolderGradient::save(const Standing& standing, Executor& executor) {
  const Gradient& gradient = config_.problem.gradient.value();
  StateHeader header = header_for(standing, digest_of_way_back());
  for (const int field : gradient.carried_fields) {
    header.arrays.push_back({std::to_string(header.arrays.size()), 0, config_.problem.grid.shape,
                             config_.problem.fields[field].channels});
  }
  std::map<std::string, std::vector<double>> tables;
  for (const int scalar : gradient.carried_scalars)
    tables[kCarriedScalars].push_back(executor.scalar(scalar));
  for (const Correlate& each : executor.grid().plan.correlations)
    tables[sums_path(each.stencil)] = executor.weight_sums(each.stencil);
  for (const auto& [source, amounts] : executor.point_cotangents().amounts(executor.grid().sweep.value()))
    tables[amounts_path(source)] = amounts;
  for (const auto& [path, values] : tables) header.tables.push_back({path, {std::ssize(values)}, values});

  const disk::Path path = folder_ / names::kWayBack;
  world::on_root([&] { disk::make_folder(path.parent_path()); });
  write_state_file(path, header,
                   {executor.block(), [&](std::size_t number, const Box& box, std::span<double> values) {
                      executor.read(gradient.carried_fields[number], 0, box, values);
                    }});
  has_saved_ = true;
  remove_states_from(standing.step);
  log::detail(fmt::format("wrote the way back at step {}", standing.step));
}

std::optional<Standing> FolderGradient::load(Executor& executor) {
  const Gradient& gradient = config_.problem.gradient.value();
  const disk::Path path = folder_ / names::kWayBack;
  if (!exists_on_root(path)) return std::nullopt;
  try {
    const StateFile file = open_on_all_ranks(path);
    if (file.header().digest != digest_of_way_back()) {
      log::notice("the way back that was begun here is of another gradient, so it starts again");
      return std::nullopt;
    }
    std::vector<double> scalars;
    std::map<int, std::vector<double>> sums, amounts;
    agree_on_damage(path, [&] {
      if (!gradient.carried_scalars.empty()) scalars = table_in(file, kCarriedScalars);
      for (const Correlate& each : executor.grid().plan.correlations)
        sums[each.stencil] = table_in(file, sums_path(each.stencil));
      for (const int source : gradient.inputs.sources) {
        if (world::is_root()) amounts[source] = table_in(file, amounts_path(source));
      }
    });
    for (std::size_t i = 0; i < gradient.carried_fields.size(); ++i)
      load_array(file, array_in(file, std::to_string(i), 0), gradient.carried_fields[i], executor);
    for (std::size_t i = 0; i < scalars.size(); ++i)
      executor.set_scalar(gradient.carried_scalars.at(i), scalars[i]);
    for (const auto& [stencil, values] : sums) executor.set_weight_sums(stencil, values);
    executor.point_cotangents().set_amounts(std::move(amounts));
    log::info(fmt::format("continuing the way back from step {}", file.header().step));
    return Standing{file.header().step, objective_in(file.header()).value()};
  } catch (const Damaged& damage) {
    warn_of(path, damage);
    return std::nullopt;
  }
}

void FolderGradient::list_states() {
  for (const char* series : {names::kStatesOnWayBack, names::kCheckpoints}) {
    std::vector<Index> steps;
    world::on_root([&] { steps = folder_.steps(series); });
    steps.resize(world::all_reduce(std::ssize(steps), world::Combine::max));
    world::all_reduce(steps, world::Combine::sum);
    for (const Index step : steps) states_[step] = series;
  }
}

void FolderGradient::remove_states_from(Index step) {
  states_.erase(states_.lower_bound(step), states_.end());
  world::on_root([&] {
    for (const Index each : folder_.steps(names::kStatesOnWayBack)) {
      if (each >= step) disk::remove(folder_ / names::at_step(names::kStatesOnWayBack, each));
    }
  });
}

void FolderGradient::save_state(Executor& executor) {
  const disk::Path path = folder_ / names::at_step(names::kStatesOnWayBack, executor.step());
  world::on_root([&] { disk::make_folder(path.parent_path()); });
  StateSaver{config_.problem, config_.text, folder_.digest()}.save_checkpoint(path, executor);
  states_[executor.step()] = names::kStatesOnWayBack;
  has_saved_ = true;
}

bool FolderGradient::load_state_between(Index after, Index before, Executor& executor) {
  for (auto next = states_.lower_bound(before); next != states_.begin() && std::prev(next)->first > after;
       next = states_.erase(std::prev(next))) {
    const auto [step, series] = *std::prev(next);
    const disk::Path path = folder_ / names::at_step(series, step);
    try {
      const std::optional<Instant> instant = load_if_own(path, step, folder_, config_.problem, executor);
      if (!instant) continue;
      const TimeSpan& span = config_.problem.time;
      executor.move_to(span.varies ? *instant : Clock{span.dt}.at(step));
      return true;
    } catch (const Damaged& damage) {
      warn_of(path, damage);
      executor.start_again(nullptr);  // for the fields that no step writes
      executor.grid().sweep.value().run();
    }
  }
  return false;
}

}  // namespace fp64sim
