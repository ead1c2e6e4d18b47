// One `solve` as its parts see it: the equations A u = b, and the hidden fields and scalars that serve them.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {

// A field of one channel, with the equation that belongs to it: one row of A's blocks.
struct UnknownField {
  int field = 0;
  algebra::Expression imbalance = 0;     // b - A u, as it is written
  algebra::Expression factor = 1;        // of the whole equation, which the others here leave out
  std::vector<LinearOperator> blocks{};  // by unknown; empty for those that the equation does not read
  bool has_symmetric_block = false;      // its own

  // Fields. The correction's walls have the unknown's values, less `level`. The others' have 0 for them.
  int correction = 0;
  int residual = 0;
  int direction = 0;
  int image = 0;  // only if A is not symmetric
  std::array<int, 2> work{};

  algebra::Expression solved = 1;     // 1 in the cells that are solved for, and 0 elsewhere
  algebra::Expression weight = 1;     // of each cell in an inner product
  algebra::Expression row_scale = 1;  // makes the rows of an operator that is not symmetric alike in size

  // Scalars.
  std::optional<algebra::Expression> level{};  // near the unknown's values, if its walls have any
  // If A may send its constants to 0: 1 over the solved cells' weight where it does, and else 0.
  std::optional<algebra::Expression> mean_factor{};
  algebra::Expression plain_mean_factor = 0;  // the same without weights
  bool shares_level = false;                  // see System::shared_mean_factor
  // Whether it may have a mode that hardly shows in the residual, and that multigrid knows nothing of.
  algebra::Expression may_hide_mode = 0;

  // The most that it moves if another unknown moves by 1. These relate the unknowns' units.
  struct Gain {
    std::size_t from;
    algebra::Expression by_value;
    algebra::Expression by_differences;
    bool is_unseen = false;  // the preconditioner leaves it out of this unknown's z

    algebra::Expression whole() const { return by_value + by_differences; }
  };
  std::vector<Gain> gains{};

  algebra::Expression if_solved(const algebra::Expression& value,
                                const algebra::Expression& otherwise = 0) const;
  algebra::Expression free_mean(const algebra::Expression& values) const;  // 0 unless the level is free
  algebra::Expression without_mean(const algebra::Expression& values) const;
};

// The wall of a correction.
Face without_value(Face face);
// The wall of the field less `level`.
Face lowered_by(Face face, const algebra::Expression& level);

struct System {
  Problem& problem;
  const Equation& equation;
  std::vector<UnknownField> unknowns{};

  algebra::Expression contrast = 1;  // a scalar: of the strongest tie to the weakest that the answer hangs on
  // A scalar, if A may send a constant that several unknowns share to 0: 1 over their solved cells where it
  // does.
  algebra::Expression shared_mean_factor = 0;
  // A scalar, if such a constant is tied only weakly: by how much less of an error in it shows in a residual.
  algebra::Expression level_contrast = 1;
  int fields_used = 0;
  // Waves or a flow spread a system's eigenvalues round 0, where BiCGStab loses its way.
  bool has_wide_spectrum = false;

  bool is_coupled() const { return unknowns.size() > 1; }
  bool is_symmetric() const { return !is_coupled() && unknowns.front().has_symmetric_block; }
  bool has_uniform_ties() const;
  algebra::Expression tolerance() const {
    return equation.newton ? equation.newton->tolerance : algebra::Expression(equation.tolerance);
  }
  algebra::Expression is_checked() const {
    return equation.newton ? equation.newton->is_checked : algebra::Expression(1.0);
  }
  const std::string& name(const UnknownField& unknown) const { return problem.fields[unknown.field].name; }

  std::vector<int> fields_of(int UnknownField::*role) const;

  // A hidden field, which solves for the same unknown share.
  int field(const UnknownField& unknown, std::string_view role,
            const std::function<Face(const Face&)>& wall_like = without_value);
  // One row of A, applied to a field for each unknown.
  algebra::Expression applied(const UnknownField& row, const std::vector<int>& fields) const;
  Stage requirement(const algebra::Expression& holds, const algebra::Expression& shown,
                    std::string_view cause, std::string hint) const;
};

// Adds to `stages` those that work out the equations' reductions. Throws ConfigError.
System read_system(Problem& problem, const Equation& equation, Stages& stages);
void add_krylov_fields(System& system);  // and the unknowns' levels

}  // namespace fp64sim
