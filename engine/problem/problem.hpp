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

#include "engine/problem/array_source.hpp"
#include "engine/problem/stencil.hpp"
#include "engine/problem/term.hpp"

namespace fp64sim {

struct Grid {
  Index3 shape{1, 1, 1};
  Real3 spacing{1, 1, 1};
  Real3 origin{};
  Position where;  // of the shape

  Box box() const { return {{}, shape}; }
};

// Maps step numbers to times. A run that was restarted from another has its own first step and time.
struct Clock {
  double dt = 1;
  Index first_step = 0;
  double first_time = 0;

  double time_at(Index step) const { return first_time + static_cast<double>(step - first_step) * dt; }
};

struct TimeSpan {
  double dt = 1;
  std::optional<Index> steps;  // or else `end`
  double end = 0;
  Position where;  // of `steps` or `end`

  Index last_step(const Clock& clock) const;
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
  bool written = false;           // by a stage of `step` or by a source; the other fields are static
  bool has_given_ghosts = false;  // whoever runs the problem writes the cells round each block too
  int past_levels = 0;            // the most that any expression asks for, monitors included
  Initial init;
  std::vector<Initial> history;                // level t-1 first
  std::array<std::array<Face, 2>, 3> faces{};  // [axis][low, high]
};

struct Assignment {
  int field;
  TermPtr value;  // of one channel, or as many as the field
};

// Either assignments, which all see the values from before the stage, or a loop over `body`.
struct Stage {
  std::vector<Assignment> assignments;
  std::vector<Stage> body;
  Index repeat = 0;
  TermPtr until;  // may be null; the same in every cell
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

struct Problem {
  Grid grid;
  TimeSpan time;
  std::vector<Field> fields;
  std::vector<Stencil> stencils;
  std::vector<Stage> setup;
  std::vector<Stage> step;
  std::vector<Source> sources;
};

}  // namespace fp64sim
