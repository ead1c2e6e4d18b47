// The files of a run folder, relative to it. A name with a `*` is a series: one file for each step.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/core/box.hpp"

namespace fp64sim::names {

inline constexpr const char* kLock = ".lock";
inline constexpr const char* kManifest = "fp64sim.json";
inline constexpr const char* kConfig = "config.yaml";
inline constexpr const char* kLog = "run.log";
inline constexpr const char* kSummary = "summary.json";
inline constexpr const char* kFinal = "final.h5";
inline constexpr const char* kFinalXdmf = "final.xdmf";
inline constexpr const char* kCheckpoints = "checkpoints/step-*.h5";
inline constexpr const char* kDamagedCheckpoints = "checkpoints/step-*.h5.damaged";
inline constexpr const char* kMonitors = "monitors.csv";
inline constexpr const char* kSnapshots = "snapshots/step-*.h5";
inline constexpr const char* kSnapshotsXdmf = "snapshots.xdmf";
inline constexpr const char* kGradient = "gradient.h5";
inline constexpr const char* kGradientXdmf = "gradient.xdmf";
inline constexpr const char* kWayBack = "way-back/cotangents.h5";  // these two until the gradient is there
inline constexpr const char* kStatesOnWayBack = "way-back/step-*.h5";

std::string probe(std::string_view name);
std::string profile(std::string_view name);
std::string images(std::string_view field);  // a series

std::string at_step(std::string_view series, Index step);
std::optional<Index> step_of(std::string_view series, std::string_view name);  // if it is one of the series

}  // namespace fp64sim::names
