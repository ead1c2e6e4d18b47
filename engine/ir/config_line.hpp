// A stage as its author wrote it, by which a run's timings name all that the compiler's passes make of it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/core/error.hpp"

namespace fp64sim {

struct ConfigLine {
  Position where;
  std::string text;
  bool is_taken_back = false;  // it stands for the stage's part of a gradient's way back

  // A scalar that ends each call with the number of its iterations or substeps.
  std::optional<int> counter{};
  std::string_view counted{};  // the word for those, or for a loop's passes
};

}  // namespace fp64sim
