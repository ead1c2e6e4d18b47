// A profile's `before` may end with requirements that hold reductions. These keep the profile's axis, as
// those of its value do, and the requirement is tested for each cell along it.
#pragma once

#include <span>
#include <variant>

#include "engine/ir/recording.hpp"

namespace fp64sim {

inline std::span<const Stage> layer_requirements(const Profile& profile) {
  std::size_t first = profile.before.size();
  for (; first > 0; --first) {
    const auto* last = std::get_if<Requirement>(&profile.before[first - 1]);
    if (last == nullptr || !last->holds->contains<term::Reduction>()) break;
  }
  return std::span(profile.before).subspan(first);
}

}  // namespace fp64sim
