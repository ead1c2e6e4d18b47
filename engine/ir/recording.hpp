// What a run records. None of it changes the fields' values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

struct Monitor {
  std::string name;
  TermPtr value;  // of one channel, and the same in every cell
  Position where;
  Stages before{};  // they set the hidden fields that the value reads
};

// Its reductions keep an axis, and its value may read the position along that.
struct Profile : Monitor {
  int axis = kZ;
  Cadence every;
};

// A define that snapshots or images show. Its value differs from cell to cell, and may have several channels.
struct RecordedDefine : Monitor {
  int field = 0;  // a hidden one of the same name, which is set just before it is recorded
};

// The expressions that records compute from the fields.
struct Monitors {
  Cadence every = 100;
  std::vector<Monitor> values;
  TermPtr stop_when;    // may be null
  Stages first_stages;  // that set hidden fields and scalars for all the expressions to read
  std::vector<Profile> profiles{};
  std::vector<RecordedDefine> defines{};

  // The values, the profiles and the defines, which a compiler pass treats alike.
  std::vector<Monitor*> all() { return joined<Monitor>(values, profiles, defines); }
  std::vector<const Monitor*> all() const { return joined<const Monitor>(values, profiles, defines); }

 private:
  template <class Each>
  static std::vector<Each*> joined(auto&... lists) {
    std::vector<Each*> all;
    const auto add = [&](auto& list) {
      for (Each& each : list) all.push_back(&each);
    };
    (add(lists), ...);
    return all;
  }
};

// What a probe's rows are compared with.
struct Observed {
  SharedRows rows;  // NaN marks a gap
  Position where;
  int misfit = 0;  // these two are scalars, which the executor sets
  // The misfit without a closing row, as checkpoints hold it, or -1 if that is not known. None if nothing
  // reads the misfit.
  std::optional<int> saved{};
  bool is_recorded = false;  // a record reads the misfit, and not only the gradient
};

struct Probe {
  std::string name;
  int field = 0;
  std::vector<int> channels;
  Cadence every;
  std::vector<Point> points;
  Interpolation interpolation = Interpolation::linear;
  bool last = false;  // the last step gets a row too
  std::optional<Observed> observed{};
};

struct Snapshots {
  Cadence every;
  std::vector<int> fields;
  Index3 stride{1, 1, 1};
  bool single_precision = false;
  bool compress = false;
};

struct Images {
  Cadence every;
  std::vector<int> fields;
  int axis = kZ;  // across the slice
  Index layer = 0;
  int channel = 0;  // of the fields that have several
  std::optional<std::array<double, 2>> range;
};

struct Checkpoints {
  std::optional<Cadence> every;
  std::optional<double> interval_seconds;
  int keep = 2;
};

struct Recording {
  Monitors monitors;
  std::vector<Probe> probes;
  std::optional<Snapshots> snapshots;
  std::optional<Images> images;
  Checkpoints checkpoints;

  // Of the records that a run pauses for, which are all but the probes.
  std::vector<Cadence> pauses() const {
    std::vector<Cadence> all;
    if (!monitors.values.empty()) all.push_back(monitors.every);
    for (const Profile& profile : monitors.profiles) all.push_back(profile.every);
    if (snapshots) all.push_back(snapshots->every);
    if (images) all.push_back(images->every);
    if (checkpoints.every) all.push_back(*checkpoints.every);
    return all;
  }
};

}  // namespace fp64sim
