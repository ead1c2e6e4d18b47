// What it takes to continue the run folders of earlier releases. Nearly all of it is for 0.1.0.
//
// Earlier releases also misread some input files. The readers in io/arrays mark those as `once_ignored`, so
// that the refusal of such a run can say why.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "engine/ir/identity.hpp"
#include "io/folder/run_folder.hpp"

namespace fp64sim::earlier_releases {

// 0.2.0 counted a solve's `limit` as part of the problem, though it changes no result.
void forget_solve_limits(std::map<std::string, std::string>& facts);

// A solve's tolerance counts by its value, even if that comes from a function such as `exp`, which 0.2.0
// rounded in another way. One that differs only by that gets its value in `problem`.
void round_tolerances_anew(std::map<std::string, std::string>& facts, const Identity& problem);

// 0.1.0 held the folder by `flock` alone, with no signature or heartbeat to tell by.
bool holds_lock(int descriptor);

// It wrote no digest of the problem. If `manifest` is from it, this notes a digest of the folder's config
// before that is overwritten, to know the old checkpoints by even after their inputs have moved.
void remember_config(const RunFolder& folder, Manifest& manifest);

// Collective. The problem of a config's text, if that can be read.
using IdentityOfConfig = std::function<std::optional<Identity>(const std::string& text)>;

// Collective. Why a checkpoint without a digest is not this run's, as far as its config tells.
std::optional<std::string> fault_of_checkpoint(const std::string& config, const RunFolder& folder,
                                               const IdentityOfConfig& identity_of);

}  // namespace fp64sim::earlier_releases
