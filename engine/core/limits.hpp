// Input past these is refused before it costs time or memory.
#pragma once

#include "engine/core/box.hpp"

namespace fp64sim::limits {

inline constexpr Index kConfigBytes = Index{1} << 20;
inline constexpr int kNesting = 100;      // of YAML, and of an expression
inline constexpr Index kNodes = 200'000;  // likewise, with aliases and defines expanded
inline constexpr int kTermDepth = 2'000;  // so a walk over a Term may recurse
inline constexpr int kFields = 256;
inline constexpr int kChannels = 4096;
inline constexpr int kScalars = 256;
inline constexpr int kArguments = 64;  // of a define
inline constexpr Index kRklStages = 100'000;
inline constexpr Index kSubsteps = 1'000'000;  // tried in one step
inline constexpr int kCoupledUnknowns = 32;    // of `stiff` in one cell, if each reads all the others
inline constexpr int kPastLevels = 16;
inline constexpr Index kReach = 64;  // of a shift
inline constexpr Index kKernelReach = 1 << 16;
inline constexpr Index kWeights = Index{1} << 25;  // of all kernels together
inline constexpr Index kSourceValues = Index{1} << 26;
inline constexpr Index kFrames = 10'000'000;
inline constexpr int kFramesInAStep = 32;                 // that an integration may pass
inline constexpr Index kObservedValues = Index{1} << 28;  // of one probe
inline constexpr Index kProbePoints = 1'000'000;
inline constexpr Index kProfileCells = 1 << 16;  // each has an exact total of 576 bytes
inline constexpr Index kSlices = 100'000;        // TIFF files in one volume
inline constexpr Index kCells = Index{1} << 47;  // counts of bytes then fit an Index
inline constexpr Index kSteps = Index{1} << 53;  // a double holds every step number

}  // namespace fp64sim::limits
