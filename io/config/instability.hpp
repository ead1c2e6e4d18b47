// The warning that a config's step is unstable.
#pragma once

#include <functional>
#include <optional>

#include "io/config/config.hpp"

namespace fp64sim {

// The same config with another time step, read up to its step. Nothing if it does not allow that one.
using ProblemAt = std::function<std::optional<Problem>(double dt)>;

// `dt_where` is unknown if the config gives no time step.
Instability find_instability(const Problem& problem, const Position& dt_where, const ProblemAt& problem_at,
                             Share share);

}  // namespace fp64sim
