// What runs in a folder and runs in memory share: how they start, and what they say of their end.
#pragma once

#include "engine/loop/progress.hpp"
#include "io/config/config.hpp"

namespace fp64sim {

// Collective. Gives the fields their starting values, and runs `setup`. A signal ends that at once.
void initialize(const Config& config, Executor& executor);

// For a run that has reached its last step.
void warn_if_never_stopped(const Config& config, const Progress& progress);

// `then` is added to the hint, as what to do once the config has been changed.
Error divergence(const Config& config, Index step, const NonFinite& found, std::string_view then = {});

}  // namespace fp64sim
