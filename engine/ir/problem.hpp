// What is computed, as resolved values. A Problem is valid: whoever builds one has reported the user's
// errors.
#pragma once

#include <array>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/ir/array_source.hpp"
#include "engine/ir/clock.hpp"
#include "engine/ir/stencil.hpp"
#include "engine/ir/term.hpp"

namespace fp64sim {

struct Grid {
  Index3 shape{1, 1, 1};
  Real3 spacing{1, 1, 1};
  Real3 origin{};
  Position where;  // of the shape

  Box box() const { return {{}, shape}; }
};

enum class Rule { none, zero, periodic, reflect, mirror, nearest, constant, dirichlet, neumann, robin };

// The terms read position, time and constants, and have one channel or as many as the field.
struct Face {
  Rule rule = Rule::none;  // only along an axis whose neighbours nothing reads
  TermPtr value;           // of constant, dirichlet and neumann; robin's ambient
  TermPtr transfer;        // robin's h
};

// Either kind has one channel or as many as the field. A term reads only earlier fields, at level 0 and its
// own cell; a null one leaves the values to whoever runs the problem.
using Initial = std::variant<TermPtr, std::shared_ptr<const ArraySource>>;

struct Field {
  std::string name;
  int channels = 1;
  bool scratch = false;
  bool hidden = false;            // a scratch field that the engine added
  bool written = false;           // by a stage of `step` or by a source; the other fields are static
  bool has_given_ghosts = false;  // whoever runs the problem writes the cells round each block too
  int past_levels = 0;            // the most that any expression asks for, monitors included
  Initial init;
  std::vector<Initial> history;                // level t-1 first
  std::array<std::array<Face, 2>, 3> faces{};  // [axis][low, high]
};

// A single number that changes.
struct Scalar {
  enum class Kind {
    declared,   // by the user
    hidden,     // by the engine. Checkpoints hold it, under a name that no user can give
    temporary,  // by the engine. A step can work it out again, so no file holds it
  };
  std::string name{};
  double start = 0;
  Kind kind = Kind::declared;
  bool written = false;  // by a stage of `step`

  bool is_saved() const { return kind != Kind::temporary; }
};

struct Assignment {
  int field;
  TermPtr value;  // of one channel, or as many as the field
};

struct ScalarAssignment {
  int scalar;
  TermPtr value;  // the same in every cell
};

// Unless it holds, the run ends as diverged. Both terms are made of scalars and the clock.
struct Requirement {
  TermPtr holds;
  TermPtr shown;
  std::string cause;  // a format, with a place for `shown`
  std::string hint;
  Position where;
  bool only_warns = false;  // the run goes on, and says it once
};

// Hands a field of one channel to a coarser grid, which runs one of its routines. There, field 0 gets a
// channel for each of the fine cells that a cell joins, with 0 for those past the end.
struct CoarseVisit {
  int grid = 0;  // among the problem's `coarse`
  int routine = 0;
  int field = 0;
  std::optional<int>
      returned{};  // a coarse field, which then replaces `field` in all the cells that it joins
};

struct Integration;
struct Equation;

// A stage has the members of one of these groups.
struct Stage {
  // New values, which all see those from before the stage.
  std::vector<Assignment> assignments{};
  std::vector<ScalarAssignment> scalars{};
  TermPtr time{};  // if set, what `t` is from here on, in boundary values too

  // A loop.
  std::vector<Stage> body{};
  Index repeat = 0;
  TermPtr passes{};  // if set, this term of scalars gives the count, and `repeat` is only an estimate
  TermPtr until{};   // may be null; the same in every cell

  std::optional<Requirement> requirement{};

  std::optional<CoarseVisit> visit{};

  // Neither is left once a config has been read.
  std::shared_ptr<const Integration> integration{};
  std::shared_ptr<const Equation> equation{};

  std::vector<TermPtr> inputs() const;  // its own terms, but for `until`
};

// A position in the grid's units, inside the box.
using Point = Real3;

enum class Interpolation { linear, sinc };

struct Source {
  int field;
  std::vector<int> channels;
  std::vector<Point> points;  // each gets the whole amount
  // A term of time and constants, with one channel or one for each of `channels`; or a value per step number.
  std::variant<TermPtr, std::vector<double>> amount;
  double scale = 1;  // dt / (dx dy dz) for `rate`
  Interpolation interpolation = Interpolation::linear;
};

// How a `solve` stage came to be solved.
struct Solver {
  int unknown = 0;
  bool is_symmetric = false;  // so by conjugate gradients; else by BiCGStab
  int grids = 1;
  double memory = 0;  // in fields of one channel, without their halos
};

struct Problem {
  Grid grid;
  TimeSpan time;
  std::vector<Field> fields;
  std::vector<Stencil> stencils;
  std::vector<Stage> setup;
  std::vector<Stage> step;
  std::vector<Source> sources;
  std::vector<Scalar> scalars{};
  std::vector<Solver> solvers{};
  std::vector<Problem> coarse{};

  // A coarse grid has these in place of `setup` and `step`.
  std::vector<std::vector<Stage>> routines{};
  Index3 coarsening{1, 1, 1};  // the finer grid's cells that each of its own joins

  bool is_coarse() const { return product(coarsening) > 1; }
};

int add_hidden_field(Problem& problem, std::string name, int channels);  // returns its number

}  // namespace fp64sim
