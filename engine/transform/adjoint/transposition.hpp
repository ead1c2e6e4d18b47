// What one use of an adjoint has to do at the walls.
//
// A kernel K is W P, where P fills the ghosts and W holds the weights. So its transpose is P' W': pad the
// argument with zeros, apply the flipped weights, also at the ghosts, and add those back to their sources.
// Often the same comes of padding the argument by a rule, with nothing to add back. That is so along a
// periodic axis, and along one where the weights are even or odd and the walls reflect.
#pragma once

#include <vector>

#include "engine/ir/recording.hpp"
#include "engine/transform/adjoint/continuation.hpp"

namespace fp64sim {

struct Transposition {
  int kernel = 0;  // the adjoint, whose weights are flipped already
  TermPtr argument;
  Position where;
  bool is_flipped = false;  // it is not, in the adjoint of an adjoint
  Walls walls{};            // of the kernel that is transposed, without their values
  Walls padding{};          // of the argument
  Walls folded{};           // those whose ghosts are added back; the others have no rule
  bool is_general = false;  // it stays right if the inputs of a gradient change

  bool folds_along(int axis) const { return folds_back(folded[axis][0]) || folds_back(folded[axis][1]); }
  bool folds() const { return folds_along(kZ) || folds_along(kY) || folds_along(kX); }
};

// Sets `padding` and `folded`, from `walls` and the offsets at which the transposed kernel reads.
void pad_or_fold(const Problem& problem, const Offsets& read_at, Transposition& use);

// Whether the argument has its padding anyway, along one axis or along all.
bool is_padded(const Problem& problem, const Transposition& use, int axis, Obedience obedience);
bool is_padded(const Problem& problem, const Transposition& use, Obedience obedience);

std::vector<const Term*> terms_that_may_apply_kernels(const Problem& problem);  // as it is written

bool has_h_that_varies_in_space(const Walls& walls);

// Finds the walls from the way that the problem, as it is written, applies its kernels.
class Transposer {
 public:
  Transposer(const Problem& problem, const Monitors& monitors);

  bool applies_adjoint(const Term& term) const;
  // Of a term that does. Throws ConfigError if its walls are missing, or differ.
  Transposition transposition_of(const Term& term, bool is_general = false) const;

 private:
  using Reads = std::vector<term::FieldRead>;

  Reads reads_in(const Term& argument) const;
  Reads deciding_reads(int kernel, const Term& argument, const Offsets& read_at) const;
  Walls common_walls(const Transposition& use, const Reads& reads, const Offsets& read_at) const;

  const Problem& problem_;
  std::vector<Reads> applied_to_;  // by kernel
};

}  // namespace fp64sim
