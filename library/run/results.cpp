// Reading a run folder, and the state files in it.
#include <fmt/core.h>

#include <algorithm>

#include "engine/expr/syntax.hpp"
#include "fp64sim/run.hpp"
#include "io/folder/csv.hpp"
#include "io/folder/names.hpp"
#include "io/state/state_reader.hpp"
#include "library/arrays.hpp"
#include "library/gradient/gradient_file.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

template <class Work>
auto for_caller(const Work& work) try {
  return work();
} catch (const std::exception&) {
  rethrow_for_caller();
}

// Of a probe or a profile. A probe of several channels has the columns p0c0, p0c1, ...
Series series_of(const CsvContents& table) {
  const Index columns = std::ssize(table.columns);
  const Index channels =
      std::ranges::count_if(table.columns, [](const std::string& name) { return name.starts_with("p0c"); });
  const Index rows = std::ssize(table.steps);
  Series series{table.steps, table.times,
                NdArray(channels > 1 ? Extents{rows, columns / channels, channels} : Extents{rows, columns})};
  std::copy_n(table.values.begin(), series.values.values().size(), series.values.values().begin());
  return series;
}

}  // namespace

struct SavedState::Contents {
  fs::path file;
  StateHeader header;
};

SavedState::SavedState(const fs::path& file)
    : contents_(for_caller([&] {
        const StateFile opened(file);
        return std::make_shared<const Contents>(Contents{fs::absolute(file), opened.header()});
      })) {}

std::int64_t SavedState::step() const { return contents_->header.step; }

double SavedState::time() const { return contents_->header.time; }

std::vector<std::string> SavedState::field_names() const {
  std::vector<std::string> names;
  for (const StoredArray& array : contents_->header.arrays) {
    if (array.level == 0) names.push_back(array.field);
  }
  return names;
}

int SavedState::past_levels(std::string_view field) const {
  place_of(field, field_names(), "stored field");
  int levels = 0;
  while (contents_->header.find(field, levels + 1) != nullptr) ++levels;
  return levels;
}

NdArray SavedState::field(std::string_view name, int level) const {
  require_level(name, level, past_levels(name));
  return for_caller([&] {
    const StoredArray& array = *contents_->header.find(name, level);
    const StateFile file(contents_->file);
    const StoredArray* now = file.header().find(name, level);
    if (now == nullptr || now->checksum != array.checksum || now->shape != array.shape) {
      throw ConfigError(fmt::format("{} has changed since it was opened", contents_->file.string()),
                        "read a run's fields before another run takes its folder");
    }
    NdArray values(field_shape(array.shape, array.channels));
    file.read_whole(array, values.values());
    return values;
  });
}

std::vector<std::string> SavedState::scalar_names() const {
  std::vector<std::string> names;
  for (const StoredScalar& scalar : contents_->header.scalars) {
    if (is_name(scalar.name)) names.push_back(scalar.name);  // the engine's own are not names
  }
  return names;
}

double SavedState::scalar(std::string_view name) const {
  place_of(name, scalar_names(), "scalar");
  return contents_->header.scalar(name).value();
}

struct Results::Contents {
  explicit Contents(const fs::path& path) : folder(fs::absolute(path)) {
    const std::optional<Manifest> manifest = read_manifest(folder / names::kManifest);
    if (!manifest) {
      throw ConfigError(fmt::format("{} is not a run folder: it has no {}", path.string(), names::kManifest));
    }
    summary = disk::read(folder / names::kSummary).value_or("{}");
    const RunFolder files(folder, false);
    snapshot_steps = files.steps(names::kSnapshots);
    if (disk::exists(folder / names::kFinal)) {
      last_state.emplace(folder / names::kFinal);
    } else if (const std::vector<Index> steps = files.steps(names::kCheckpoints); !steps.empty()) {
      last_state.emplace(folder / names::at_step(names::kCheckpoints, steps.back()));
    }
    for (const std::string& name : manifest->files) {
      if (!disk::exists(folder / name)) continue;
      if (name == names::kMonitors) monitors = read_csv(folder / name);
      // A table that was set aside, as in NAME.until-100.csv, has a dot in its stem.
      const std::string stem = fs::path(name).stem();
      if (stem.find('.') != std::string::npos) continue;
      if (name == names::probe(stem)) {
        probe_names.push_back(stem);
        probes.push_back(read_csv(folder / name));
      } else if (name == names::profile(stem)) {
        profile_names.push_back(stem);
        profiles.push_back(read_csv(folder / name));
      }
    }
  }

  fs::path folder;
  std::string summary;
  std::optional<SavedState> last_state;
  std::vector<Index> snapshot_steps;
  CsvContents monitors;
  std::vector<std::string> probe_names;
  std::vector<CsvContents> probes;
  std::vector<std::string> profile_names;
  std::vector<CsvContents> profiles;
};

Results::Results(const fs::path& folder)
    : contents_(for_caller([&] { return std::make_shared<const Contents>(folder); })) {}

const fs::path& Results::folder() const { return contents_->folder; }

const std::string& Results::summary() const { return contents_->summary; }

SavedState Results::last_state() const {
  if (contents_->last_state) return *contents_->last_state;
  throw ConfigError(fmt::format("{} has no checkpoint", folder().string()));
}

std::vector<std::int64_t> Results::snapshot_steps() const { return contents_->snapshot_steps; }

SavedState Results::snapshot(std::int64_t step) const {
  return SavedState(folder() / names::at_step(names::kSnapshots, step));
}

Gradients Results::gradient() const {
  return for_caller([&] {
    if (disk::exists(folder() / names::kGradient)) return read_gradient_file(folder() / names::kGradient);
    throw ConfigError(fmt::format("{} has no gradient", folder().string()),
                      "its config needs a section 'gradient', and its run has to finish");
  });
}

std::vector<std::string> Results::monitor_names() const { return contents_->monitors.columns; }

std::vector<std::string> Results::probe_names() const { return contents_->probe_names; }

std::vector<std::string> Results::profile_names() const { return contents_->profile_names; }

Series Results::monitor(std::string_view name) const {
  const CsvContents& table = contents_->monitors;
  const std::size_t column = place_of(name, table.columns, "monitor");
  Series series{table.steps, table.times, NdArray({std::ssize(table.steps)})};
  for (std::size_t row = 0; row < table.steps.size(); ++row)
    series.values.values()[row] = table.values[row * table.columns.size() + column];
  return series;
}

Series Results::probe(std::string_view name) const {
  return series_of(contents_->probes[place_of(name, contents_->probe_names, "probe")]);
}

Series Results::profile(std::string_view name) const {
  return series_of(contents_->profiles[place_of(name, contents_->profile_names, "profile")]);
}

}  // namespace fp64sim
