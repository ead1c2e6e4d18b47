// Which parts of a stage are computed once for each cell, into an intermediate, since shifts and kernels read
// them at several cells. That takes a pass through memory, so a cheap part is computed again instead.
// The choice follows from the terms alone.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/ir/term.hpp"

namespace fp64sim {

struct Sharing {
  enum class Form {
    whole,  // a channel for each of the term's, as a kernel needs
    parts,  // as Graph::with_parts gives them, so that no rounding changes
  };
  std::unordered_map<const Term*, Form> stored;
  std::unordered_map<const Term*, Index> repeats;  // for those that need not be: their reads, but for one
  std::vector<TermPtr> reduced;  // the operands of the reductions, which are a stage of their own
};

// The offsets of a stencil's taps, or none if it is too large to be unrolled.
using UnrolledTaps = std::function<std::optional<std::vector<Index3>>(int stencil)>;

Sharing find_sharing(std::span<const TermPtr> terms, const UnrolledTaps& taps_of);

}  // namespace fp64sim
