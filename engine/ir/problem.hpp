// What is computed, as resolved values. The reader of a config gives it as it is written, and the passes of
// engine/transform/pipeline.hpp lower it to what can be planned.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/ir/array_source.hpp"
#include "engine/ir/clock.hpp"
#include "engine/ir/gradient.hpp"
#include "engine/ir/stage.hpp"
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

// The terms read position, time and constants, and have one channel or as many as the field. Until the pass
// `walls` they may also read fields, with no shift.
struct Face {
  Rule rule = Rule::none;  // only along an axis whose neighbours nothing reads
  TermPtr value;           // of constant, dirichlet and neumann; robin's ambient
  TermPtr transfer;        // robin's h

  bool reads_fields() const {
    return (value && value->contains<term::FieldRead>()) ||
           (transfer && transfer->contains<term::FieldRead>());
  }
};

// Either kind has one channel or as many as the field. A term reads only earlier fields, at level 0 and its
// own cell; a null one leaves the values to whoever runs the problem.
using Initial = std::variant<TermPtr, std::shared_ptr<const ArraySource>>;

struct Feed;  // engine/ir/frames/feed.hpp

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
  std::shared_ptr<const Feed> feed{};          // if a file's frames give it its values, and no stage does
  bool holds_a_frame = false;                  // a hidden field that is filled before each step, for a feed
};

// A single number that changes.
struct Scalar {
  enum class Kind {
    declared,   // by the user
    hidden,     // by the engine. Checkpoints hold it, under a name that no user can give
    note,       // by the engine, about the run. No result depends on it, so checkpoints hold it apart
    temporary,  // by the engine. A step can work it out again, so no file holds it
  };
  std::string name{};
  double start = 0;
  Kind kind = Kind::declared;
  bool written = false;  // by a stage of `step`
  bool is_held = false;  // it chooses a substep, and so is a given number to a gradient

  bool is_saved() const { return kind == Kind::declared || kind == Kind::hidden; }
};

struct Param {
  std::string name;
  TermPtr formula;  // of numbers and other params
};

// What a coarse grid does when it is visited.
struct Routine {
  std::string name;
  Stages stages{};
};

// A position in the grid's units, inside the box.
using Point = Real3;

enum class Interpolation { linear, sinc };

// Numbers from a file, as [row][column]. Copies share them.
struct SharedRows {
  std::shared_ptr<const std::vector<double>> values{};
  Index columns = 1;

  Index rows() const { return std::ssize(*values) / columns; }
  std::span<const double> row(Index number) const {
    return std::span(*values).subspan(number * columns, columns);
  }
};

struct Source {
  int field;
  std::vector<int> channels;
  std::vector<Point> points;  // each gets the whole amount
  // A term of time and constants, with one channel or one for each of `channels`. Or a row for each step
  // number, with one column or one for each point.
  std::variant<TermPtr, SharedRows> amount;
  double scale = 1;  // dt / (dx dy dz) for `rate`
  Interpolation interpolation = Interpolation::linear;
};

// How a `solve` stage came to be solved.
struct Solver {
  std::vector<int> unknowns;
  std::string method;
  int grids = 1;      // of its multigrid; 0 if it has none
  double memory = 0;  // in fields of one channel, without their halos
};

// Brings what an integration's `before` sets up to date for a record. The steps go on from the old values.
struct Refresh {
  Stages stages;
  std::vector<int>
      fields;  // that records show as these stages leave them; all else that they set is put back
  std::vector<int> scalars;
  std::vector<int> fields_with_past;  // those whose past levels a monitor reads, so that each step needs one
};

struct Problem;

// For the test of stability, of a step that reads dt.
struct StabilityWatch {
  // A field's scalars.
  struct Notes {
    int lowest;  // these two up to the step in the third, which is -1 at first
    int highest;
    int step;
    int sought;  // the check for NaN finds this value too. It is infinity between searches
  };

  // The problem as it is written, with this dt and its integrations expanded. Null if it does not allow that
  // dt.
  std::function<std::shared_ptr<const Problem>(double dt)> problem_at;
  bool has_euler_dt = false;
  std::map<int, Notes> notes;  // by field
};

struct Problem {
  Grid grid;
  TimeSpan time;
  std::vector<Field> fields;
  std::vector<Stencil> stencils;
  Stages setup;
  Stages step;
  std::vector<Source> sources;
  std::vector<Scalar> scalars{};
  std::vector<Param> params{};  // until the pass `fold`
  Refresh refresh{};
  std::vector<Solver> solvers{};
  std::vector<Problem> coarse{};
  Stages before_dt{};  // they set the hidden fields that a varying dt reads
  std::optional<StabilityWatch> stability{};
  std::optional<Gradient> gradient{};

  // A coarse grid has these in place of `setup` and `step`. On the finest, they are a gradient's way back.
  std::vector<Routine> routines{};
  Index3 coarsening{1, 1, 1};  // the finer grid's cells that each of its own joins

  bool is_coarse() const { return product(coarsening) > 1; }
};

bool is_refreshed(const Problem& problem, int field);
bool is_refreshed_scalar(const Problem& problem, int scalar);

int add_hidden_field(Problem& problem, std::string name, int channels);               // returns its number
int add_scalar(Problem& problem, Scalar scalar = {.kind = Scalar::Kind::temporary});  // likewise
bool is_written(const Problem& problem, int field);  // as `Field::written`, but before any pass has run

}  // namespace fp64sim
