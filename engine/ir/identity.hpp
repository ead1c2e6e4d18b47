#pragma once

#include <string>
#include <vector>

#include "engine/core/error.hpp"

namespace fp64sim {

// One fact about a problem, such as {"params.c", "0.1"}. Run folders store these to know their problem again,
// so a config must give the same keys and values in every release.
struct Fact {
  std::string key;
  std::string value;
  Position where;
  std::string if_changed{};  // of an input file: why else its values may differ from those of an earlier run
};

// The problem by value, input files by content, the end step aside.
using Identity = std::vector<Fact>;

}  // namespace fp64sim
