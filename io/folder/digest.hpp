// Digests that run folders and state files store, so they must be the same in every release.
#pragma once

#include <string>
#include <string_view>

#include "io/folder/reports.hpp"

namespace fp64sim {

inline constexpr std::size_t kDigestLength = 32;  // hexadecimal digits

std::string text_digest(std::string_view text);

// Of all that decides a run's values at each step: its problem, and the state that it was restarted from.
std::string problem_digest(const Manifest& manifest);

}  // namespace fp64sim
