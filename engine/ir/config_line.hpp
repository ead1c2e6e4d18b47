// A stage as its author wrote it, by which a run's timings name all that the compiler's passes make of it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "engine/core/error.hpp"
#include "engine/ir/stage.hpp"

namespace fp64sim {

struct ConfigLine {
  Position where;
  std::string text;
  bool is_taken_back = false;  // it stands for the stage's part of a gradient's way back

  // A scalar that ends each call with the number of its iterations or substeps.
  std::optional<int> counter{};
  std::string_view counted{};  // the word for those, or for a loop's passes

  ConfigLine counting(std::string_view word, std::optional<int> scalar = std::nullopt) const {
    return {where, text, is_taken_back, scalar, word};
  }
};

// Gives the line to those of the stages that have none, at any depth. None of them counts as a call.
inline void share_line(std::span<Stage> stages, std::shared_ptr<const ConfigLine> line) {
  Stage giver;
  giver.line = std::move(line);
  inherit_line(stages, giver);
}

}  // namespace fp64sim
