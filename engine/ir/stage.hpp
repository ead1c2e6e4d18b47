// The entries of `setup` and `step`.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/ir/term.hpp"

namespace fp64sim {

struct ConfigLine;  // engine/ir/config_line.hpp
struct Stage;
using Stages = std::vector<Stage>;

struct Assignment {
  int field;
  TermPtr value;  // of one channel, or as many as the field
};

struct ScalarAssignment {
  int scalar;
  TermPtr value;  // the same in every cell
};

// New values, which all see those from before the stage.
struct Update {
  std::vector<Assignment> assignments{};
  std::vector<ScalarAssignment> scalars{};
  TermPtr time{};            // if set, what `t` is from here on, in boundary values too
  std::optional<Box> box{};  // if set, the fields' cells outside it keep their values
};

struct Loop {
  Stages body;
  Index count = 0;
  TermPtr passes{};  // if set, this term of scalars gives the count, and `count` is only an estimate
  TermPtr until{};   // may be null; the same in every cell
  Position where{};  // of `until`

  // These two are for a config's own loop. If its passes run out before `until` holds, the scalar counts
  // that. Without one, the run ends.
  Position written_at{};
  std::optional<int> ran_out{};

  bool is_users() const { return written_at.file != nullptr; }
};

// Stages that may be taken back. If they leave `is_kept` at 0, every scalar but the temporary ones gets back
// the value that it had before them. Fields do not.
struct Attempt {
  int is_kept = 0;        // a temporary scalar
  bool may_fail = false;  // then what would end the run as diverged ends only these stages
};

struct Conditional {
  TermPtr condition;  // of scalars; 0 or 1
  Stages body;
  std::optional<Attempt> attempt{};
};

// Unless it holds, the run ends as diverged. Both terms are made of scalars and the clock.
struct Requirement {
  TermPtr holds;
  TermPtr shown;
  std::string cause;  // a format, with a place for `shown`
  std::string hint;
  Position where;
  bool tells_of_attempt = false;  // the message adds why the last attempt failed
};

// Hands a field of one channel to a coarser grid, which runs one of its routines. There, field 0 gets a
// channel for each of the fine cells that a cell joins, with 0 for those past the end. A routine's first
// stage only adds them up, and no other reads them.
struct CoarseVisit {
  int grid = 0;  // among the problem's `coarse`
  int routine = 0;
  int field = 0;
  // A coarse field, which then replaces `field` in all the cells that it joins.
  std::optional<int> returned{};
};

// Solves A `to` = `from` for an operator whose eigenvectors are products of sines and cosines
// (engine/analysis/waves.hpp). A wave whose eigenvalue is 0 is left out. The two fields may be the same.
struct TransformSolve {
  // How a wave goes on past a wall: as an even or odd function about the wall, the last cell or the ghost.
  enum class End { periodic, even_at_wall, odd_at_wall, even_at_cell, odd_at_ghost };

  int from = 0;
  int to = 0;
  std::array<std::array<End, 2>, 3> ends{};  // [axis][low, high]
  // A wave's eigenvalue is a polynomial in 4 sin^2(angle from cell to cell / 2) along each axis.
  std::vector<Index3> powers{};
  std::vector<TermPtr> coefficients{};  // of scalars and the clock
  int condition = 0;                    // these two scalars are set to its `Conditioning`
  int cancellation = 0;
};

// The gradient of a stencil's weights. To the stencil's table of sums (Executor::weight_sums) it adds
//
//   dW[tap][input][output] = sum over cells p of operand[p + offset(tap)][input] * cotangent[p][output]
//
// A stencil that does not mix channels has one sum for each tap, over all of them.
struct Correlation {
  int stencil = 0;
  TermPtr applied;  // the stencil on its operand, as a FieldRead or a Convolved. Only the operand is computed
  int cotangent = 0;  // a field, with the channels of `applied`
};

// `integrate`, until the pass `integrators` rewrites it.
struct Integration {
  enum class Method { rk4, euler, heun, ssprk3, rkl2, dopri5, stiff };
  static constexpr std::array<std::string_view, 7> kMethodNames{"rk4",  "euler",  "heun", "ssprk3",
                                                                "rkl2", "dopri5", "stiff"};

  std::vector<Assignment> derivatives;
  std::vector<ScalarAssignment> scalar_derivatives;
  Method method = Method::rk4;
  TermPtr euler_dt;  // of rkl2; the same in every cell
  Position euler_dt_where;
  Stages before;
  Stages after;
  double tolerance = 1e-6;      // these two are for a method that controls its error
  std::vector<int> substeps{};  // scalars, which all count them
  Position where{};
  // They see the values that count, and change no field: they follow `before` in a method with fixed steps,
  // and else the start and each substep, with which they are taken back.
  Stages checks;

  bool controls_error() const { return method == Method::dopri5 || method == Method::stiff; }
  std::string_view method_name() const { return kMethodNames[static_cast<int>(method)]; }
};

// `solve`, until the pass `solves` rewrites it: one equation, or a system of them.
struct Equation {
  struct Part {
    int unknown = 0;  // a field, which no other part has
    TermPtr left;     // each side has one channel, or as many as the unknown
    TermPtr right;
  };

  // Of the linear equation for a step of Newton's method. The terms are of scalars.
  struct NewtonStep {
    std::vector<int> unknowns;  // that the step is for
    double memory = 0;          // that the method takes besides, in fields
    TermPtr tolerance;          // of this step, in place of the equation's
    TermPtr limit;              // likewise. What it has reached by then is kept
    TermPtr is_checked;         // if 0, the step only has to gain, and is not checked for hidden errors
    int has_failed = 0;         // a scalar. It becomes 1 where another solve would end the run
  };

  std::vector<Part> parts;
  double tolerance = 1e-8;
  Index limit = 50000;
  bool balances = false;        // takes a constant off a right side, if that has no solution
  std::vector<int> iterations;  // one or more scalars, which all count them
  std::string text;
  Position where;
  std::optional<NewtonStep> newton{};

  std::vector<int> unknowns() const;
  // The copies that an integrator makes of a stage share this term, and other stages do not.
  const TermPtr& key() const { return parts.front().left; }
};

// Puts values on the tape, which is a stack, along with t, it and dt. Only the way back of a gradient keeps a
// tape; otherwise this does nothing.
struct Save {
  std::vector<Assignment> fields{};  // each value as the hidden field that will get it back
  std::vector<int> scalars{};
};

// Takes off the tape what one Save put there, and sets t, it and dt too.
struct Restore {
  std::vector<int> fields{};
  std::vector<int> scalars{};
  Position where{};  // of the line that the stages from here to the next Restore take back
};

// Of the hidden scalar that `iterations(field)` reads.
std::string iterations_name(std::string_view field);
std::string substeps_name(std::string_view unknown);  // likewise

struct Stage : std::variant<Update, Loop, Conditional, Requirement, CoarseVisit, TransformSolve, Correlation,
                            Integration, Equation, Save, Restore> {
  using variant::variant;

  // For a run's timings. A stage that a pass makes takes the line of the one that it came from.
  std::shared_ptr<const ConfigLine> line{};
  bool begins_line = false;  // each time that it runs counts as a call of the line
};

// These stages stand for `replaced`. Those that have no line take its line, at any depth.
void inherit_line(std::span<Stage> stages, const Stage& replaced);

// A stage's own terms that are not null, and the stages in it.
std::vector<TermPtr*> terms_of(Stage& stage);
std::vector<TermPtr> terms_of(const Stage& stage);
std::vector<Stages*> bodies_of(Stage& stage);

// Each stage comes before those in it.
void for_each_stage(Stages& stages, const std::function<void(Stage&)>& visit);
void for_each_stage(std::span<const Stage> stages, const std::function<void(const Stage&)>& visit);

// Puts what `expand` returns in the place of each stage of this kind, at any depth.
template <class Kind>
void expand_stages(Stages& stages, const std::function<Stages(const Kind&)>& expand) {
  Stages expanded;
  for (Stage& stage : stages) {
    for (Stages* body : bodies_of(stage)) expand_stages(*body, expand);
    if (const auto* chosen = std::get_if<Kind>(&stage)) {
      Stages made = expand(*chosen);
      inherit_line(made, stage);
      std::ranges::move(made, std::back_inserter(expanded));
    } else {
      expanded.push_back(std::move(stage));
    }
  }
  stages = std::move(expanded);
}

// Whether one of these stages, or one in it, sets the field. A Restore does, and a Save does not.
bool writes(std::span<const Stage> stages, int field);
bool writes_scalar(std::span<const Stage> stages, int scalar);

std::vector<TermPtr> terms_in(std::span<const Stage> stages);  // at any depth

}  // namespace fp64sim
