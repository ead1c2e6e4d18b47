#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/core/error.hpp"

namespace fp64sim {

// One fact about a problem, such as {"params.c", "0.1"}. Run folders store these to know their problem again,
// so a config must give the same keys and values in every release.
struct Fact {
  // Marks a use of something whose meaning a release changed. A run from before that lacks the fact.
  static constexpr std::string_view kRevision = "revision.";

  std::string key;
  std::string value;
  Position where;
  std::string if_changed{};  // of an input file or a revision: why it may differ from an earlier run's

  bool is_revision() const { return key.starts_with(kRevision); }
};

// The problem by value, input files by content, the end step aside.
using Identity = std::vector<Fact>;

}  // namespace fp64sim
