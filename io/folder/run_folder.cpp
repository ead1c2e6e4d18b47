#include "io/folder/run_folder.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>

#include "engine/core/log.hpp"
#include "engine/core/version.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/csv.hpp"
#include "io/folder/digest.hpp"
#include "io/folder/earlier_releases.hpp"
#include "io/folder/names.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

bool is_series(std::string_view name) { return name.find('*') != std::string_view::npos; }

std::string_view whole_name(std::string_view name) {
  if (name.ends_with(disk::kPartialSuffix)) name.remove_suffix(disk::kPartialSuffix.size());
  return name;
}

std::string describe(const std::optional<Origin>& origin) {
  return origin ? fmt::format("step {} of {}", origin->step, origin->file) : "its config's starting values";
}

struct Difference {
  Position where;
  std::string text;
};

// `old` is "it", and `problem` is "this one".
std::optional<Difference> first_difference(const std::vector<std::pair<std::string, std::string>>& old,
                                           const Identity& problem) {
  std::map<std::string, std::string> unmatched(old.begin(), old.end());
  earlier_releases::forget_solve_limits(unmatched);
  earlier_releases::round_tolerances_anew(unmatched, problem);
  // Input files come first: one that is read in another way may change the grid, and all that follows from
  // it.
  for (const Fact& fact : problem) {
    const auto was = unmatched.find(fact.key);
    if (fact.if_changed.empty() || was == unmatched.end() || was->second == fact.value) continue;
    return Difference{fact.where, fmt::format("{} was {:.200} and is now {}; {}", fact.key, was->second,
                                              fact.value, fact.if_changed)};
  }
  const Fact* revised = nullptr;  // named last, since any other difference may have brought it in
  for (const Fact& fact : problem) {
    const auto was = unmatched.extract(fact.key);
    if (was.empty() && fact.is_revision()) {
      revised = &fact;
      continue;
    }
    if (was.empty()) return Difference{fact.where, fmt::format("it has no {}", fact.key)};
    if (was.mapped() != fact.value) {
      return Difference{fact.where,
                        fmt::format("{} was {:.200} and is now {:.200}", fact.key, was.mapped(), fact.value)};
    }
  }
  if (!unmatched.empty()) {
    const std::string& key = unmatched.begin()->first;
    // The FFT may have been chosen by an estimate, and so stand in neither config.
    const bool is_method = key.starts_with("kernels.") && key.ends_with(".method");
    return Difference{{},
                      fmt::format("it has {}, which this one lacks{}", key,
                                  is_method ? "; to continue it, give that kernel 'method: fft'" : "")};
  }
  if (revised == nullptr) return std::nullopt;
  return Difference{revised->where, "an earlier release began it, and this release " + revised->if_changed};
}

std::vector<std::pair<std::string, std::string>> without_places(const Identity& problem) {
  std::vector<std::pair<std::string, std::string>> facts;
  for (const Fact& fact : problem) facts.emplace_back(fact.key, fact.value);
  return facts;
}

}  // namespace

void RunFolder::look() {
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (error == std::errc::not_a_directory || (fs::exists(status) && !fs::is_directory(status))) {
    throw ConfigError(fmt::format("the run folder {} is a file, or lies under one", path_.string()),
                      "name another with --out DIR");
  }
  if (disk::exists(*this / names::kLock)) lock();
  found_ = read_manifest(*this / names::kManifest);
}

void RunFolder::lock() {
  lock_.emplace(path_);
  guard_.emplace(path_, [this] { require_still_own(); });
}

void RunFolder::require_still_own() const {
  if (!lock_) return;
  // `rm FOLDER/*` leaves the lock.
  const bool emptied = is_open_ && access((*this / names::kManifest).c_str(), F_OK) != 0 && errno == ENOENT;
  if (!emptied && lock_->is_held()) return;
  throw MachineError(
      fmt::format("the run folder {} was removed, replaced or taken by another run, so this one stops",
                  path_.string()),
      "if the folder was only moved, name its new place with --out DIR to go on from its newest checkpoint");
}

const Manifest* RunFolder::earlier() const { return found_ && !fresh_ ? &*found_ : nullptr; }

bool RunFolder::owns(const disk::Path& file) const {
  std::error_code missing;
  const std::array paths{fs::absolute(file), fs::canonical(file, missing)};  // a link, and what it leads to
  const auto same = [&](const std::string& name) {
    const disk::Path own = *this / name;
    return std::ranges::any_of(paths, [&](const disk::Path& path) {
      return own.filename() == path.filename() &&
             fs::equivalent(own.parent_path(), path.parent_path(), missing);
    });
  };
  return found_ && std::ranges::any_of(found_->files, [&](const std::string& name) {
           return std::ranges::any_of(present(name), same);
         });
}

void RunFolder::require_kept(const disk::Path& input, const Position& where) const {
  if (!fresh_ || !owns(input)) return;
  throw ConfigError(where, fmt::format("--fresh would remove {}, which this config reads", input.string()),
                    fmt::format("copy it out of {} and read the copy, or name another folder with --out DIR",
                                path_.string()));
}

std::vector<std::string> RunFolder::present(const std::string& name) const {
  std::vector<std::string> files;
  if (!is_series(name)) {
    for (const std::string& file : {name, disk::partial(name).string()}) {
      if (disk::exists(*this / file)) files.push_back(file);
    }
    return files;
  }
  const disk::Path folder = disk::Path(name).parent_path();
  if (!disk::exists(path_ / folder)) return files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path_ / folder, error)) {
    const std::string file = folder / entry.path().filename();
    if (names::step_of(name, whole_name(file))) files.push_back(file);
  }
  if (error) disk::fail("read", path_ / folder, error.value());
  std::ranges::sort(files);
  return files;
}

std::vector<Index> RunFolder::steps(std::string_view series) const {
  std::vector<Index> steps;
  for (const std::string& file : present(std::string(series))) {
    if (const auto step = names::step_of(series, file)) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

void RunFolder::refuse(const Position& where, const std::string& difference) const {
  std::string hint = "start over there with --fresh, or elsewhere with --out DIR";
  std::vector<std::string> states;
  if (disk::exists(*this / names::kFinal)) states.emplace_back(names::kFinal);
  for (const Index step : steps(names::kCheckpoints))
    states.push_back(names::at_step(names::kCheckpoints, step));
  if (!states.empty()) {
    hint += fmt::format("; to go on from the old run's fields, add --out DIR --restart {}",
                        (*this / states.back()).string());
  }
  throw ConfigError(where, fmt::format("{} holds a run of another problem: {}", path_.string(), difference),
                    hint);
}

void RunFolder::compare(const Identity& problem, const std::optional<Origin>& origin) const {
  const Manifest& old = *earlier();
  if (const auto difference = first_difference(old.problem, problem))
    refuse(difference->where, difference->text);

  const auto content = [](const std::optional<Origin>& of) {
    return of ? std::tuple(of->step, of->time, of->checksums) : std::tuple<Index, double, std::string>();
  };
  if (content(old.origin) == content(origin)) return;
  if (describe(old.origin) == describe(origin)) {
    refuse({}, fmt::format("it started from {}, which held other values then", describe(origin)));
  }
  refuse({}, fmt::format("it started from {}, not from {}", describe(old.origin), describe(origin)));
}

void RunFolder::admit(const Identity& problem, const std::optional<Origin>& origin,
                      const std::set<std::string>& files) {
  if (earlier() != nullptr) {
    compare(problem, origin);
    manifest_ = *earlier();
    earlier_releases::remember_config(*this, manifest_);
  } else {
    manifest_.problem = without_places(problem);
    manifest_.origin = origin;
  }
  manifest_.digest = problem_digest(manifest_);
  for (const std::string& name : files) {
    manifest_.files.insert(name);
    if (found_ && found_->files.contains(name)) continue;
    if (const auto strangers = present(name); !strangers.empty()) {
      throw ConfigError(
          fmt::format("{} is in the way: no run in this folder wrote it", (*this / strangers[0]).string()),
          "move it away, or give the run its own folder with --out DIR");
    }
  }
}

void RunFolder::share_digest() { world::broadcast(manifest_.digest); }

std::optional<std::string> RunFolder::difference_from(const Identity& other) const {
  Identity own;
  for (const auto& [key, value] : manifest_.problem) own.push_back({key, value, {}});
  const auto difference = first_difference(without_places(other), own);
  return difference ? std::optional(difference->text) : std::nullopt;
}

void RunFolder::open(const std::string& backend) {
  disk::make_folder(path_);
  if (!lock_) {
    lock();
    if (!found_ && disk::exists(*this / names::kManifest)) refuse_second_run(path_);  // one came and went
  }
  require_still_own();
  lock_->sign();
  if (found_ && fresh_) clear();
  if (earlier() != nullptr && manifest_.backend != backend) {
    log::notice(
        fmt::format("this run was on the {} backend so far, and is now on {}", manifest_.backend, backend));
  }
  if (earlier() != nullptr && manifest_.release != release()) {
    log::notice(
        fmt::format("this run was made by release {} so far, and this is {}: the last bits may differ",
                    manifest_.release, release()));
  }
  manifest_.backend = backend;
  manifest_.release = release();
  save();
  is_open_ = true;
  for (const std::string& name : manifest_.files) {
    for (const std::string& file : present(name)) {
      if (whole_name(file) != file) disk::remove(*this / file);
    }
  }
  disk::remove(disk::partial(*this / names::kManifest));
}

void RunFolder::close() {
  require_still_own();
  lock_->erase_signature();
}

void RunFolder::clear() {
  // The states go first: a kill must not leave one to continue from, with half of its records gone.
  std::vector<std::string> names{names::kFinal, names::kCheckpoints};
  if (found_) names.insert(names.end(), found_->files.begin(), found_->files.end());
  for (const std::string& name : names) {
    for (const std::string& file : present(name)) disk::remove(*this / file);
    const disk::Path subfolder = disk::Path(name).parent_path();
    if (!subfolder.empty()) rmdir((path_ / subfolder).c_str());  // if it is empty
  }
}

void RunFolder::save() const { write_manifest(*this / names::kManifest, manifest_); }

void RunFolder::claim(const std::string& name) {
  manifest_.files.insert(name);
  save();
}

void RunFolder::note_closing(Index step, const std::set<std::string>& names) {
  if (names.empty()) return;
  manifest_.closing_step = step;
  manifest_.closing.insert(names.begin(), names.end());
  save();
}

void RunFolder::rewind(Index step, bool ends_there) {
  const bool at_closing = manifest_.closing_step == step;
  for (const std::string& name : manifest_.files) {
    const Index kept = at_closing && !ends_there && manifest_.closing.contains(name) ? step - 1 : step;
    if (name.ends_with(".csv")) drop_rows_after(*this / name, kept);
    if (!is_series(name) || name == names::kCheckpoints || name == names::kDamagedCheckpoints) continue;
    for (const Index recorded : steps(name)) {
      if (recorded > kept) disk::remove(*this / names::at_step(name, recorded));
    }
  }
  if (at_closing && ends_there) return;
  manifest_.closing = {};
  manifest_.closing_step = 0;
  save();
}

}  // namespace fp64sim
