// An approximate inverse of an operator on one unknown: a multigrid cycle, or a division if it is a block of
// a system and ties no cells together.
#pragma once

#include <optional>
#include <string_view>

#include "engine/transform/solve/iterative/multigrid.hpp"
#include "engine/transform/solve/system.hpp"

namespace fp64sim {

class BlockInverse {
 public:
  // The traits are learnt from `likeness`: the same operator, with no part of it hidden in stored fields.
  struct Block {
    LinearOperator linear;
    LinearOperator likeness;
    bool is_symmetric;
  };

  // `role` sets apart the fields of a second inverse for the same unknown. Adds to `stages` what each solve
  // must do before the set-up.
  BlockInverse(System& system, const UnknownField& unknown, const Block& block, std::string_view role,
               Stages& stages);

  // Leaves `direction` at 1 in the cells that are solved for.
  const Stages& set_up() const { return set_up_; }
  // Returns the work field that holds the result.
  int add_cycle(const algebra::Expression& right_side, Stages& stages) const;

  const algebra::Expression& inverse_diagonal() const { return inverse_diagonal_; }  // 0 where not solved for
  const algebra::Expression& weight() const { return weight_; }      // of each cell, that makes it symmetric
  const algebra::Expression& contrast() const { return contrast_; }  // a scalar
  const std::optional<Multigrid>& multigrid() const { return multigrid_; }

 private:
  algebra::Expression inverse_diagonal_ = 0;
  algebra::Expression weight_ = 1;
  algebra::Expression contrast_ = 1;
  std::array<int, 2> work_;
  std::optional<Multigrid> multigrid_;
  Stages set_up_;
};

}  // namespace fp64sim
