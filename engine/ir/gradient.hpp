// What a gradient is taken of and for, and where the pass `gradient` has put the work for it.
//
// A value's cotangent is the derivative of the objective by that value. The way back takes the problem's
// routines in this order, where "with the tape" means that `Save` stages are not skipped:
//   at the last step:    clear; write the cotangents that a caller gives; objective, with the tape;
//   objective_back for each step, from the last: that step with the tape; add the cotangents of the probes'
//   rows at its end;
//                        sample those of its sources' amounts; step_back
//   at step 0:           add the cotangents of its rows; the starting values and `setup` with the tape;
//   setup_back
// The tape is a stack, so several steps may be taped in a row, and then taken back in a row.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/ir/term.hpp"

namespace fp64sim {

struct Gradient {
  enum Routine { clear, objective, objective_back, step_back, setup_back };  // among the problem's `routines`

  struct Inputs {
    std::vector<int> fields{};  // these two by their starting values
    std::vector<int> scalars{};
    std::vector<std::string> params{};
    std::vector<int> sources{};   // by the amounts in their files
    std::vector<int> stencils{};  // all whose weights follow from an input
  };

  // How a wall changes with one channel of a param, or with a scalar. A null term is 0.
  struct WallSlope {
    int cotangent = 0;  // the scalar
    int axis = 0;
    int side = 0;
    TermPtr value{};
    TermPtr transfer{};
  };

  // A field whose cotangent gets shares at points, from the rows of a probe.
  struct Probed {
    int probe = 0;
    int field = 0;
    std::optional<int> misfit{};               // the scalar. Without one, a caller gives the rows' cotangents
    std::vector<std::pair<int, int>> walls{};  // whose ghosts it reads, by axis and side
    std::vector<WallSlope> wall_slopes{};      // of those; the pass sets them
  };

  // By the number or the name of a value, the hidden field or scalars for its cotangent. A value has none if
  // it follows from no input, or the objective does not follow from it.
  struct Cotangents {
    std::map<int, int> fields{};
    std::map<int, int> scalars{};
    std::map<std::string, std::vector<int>> params{};  // a scalar for each channel
  };

  Inputs inputs{};
  bool has_objective = true;        // until the pass, it is the last of the monitors
  std::vector<int> given_fields{};  // whose cotangents at the last step a caller gives
  std::vector<int> given_scalars{};
  std::vector<Probed> probes{};
  std::optional<double> memory{};  // in bytes
  Position where{};

  // The pass sets the rest.
  int value = 0;               // the scalar that the routine `objective` sets
  Cotangents between_steps{};  // of the present level
  Cotangents results{};        // of the inputs, after setup_back
  // By source, a field that `clear` sets to 0. Each of the source's points must then add 1 to it.
  std::map<int, int> shares_of_sources{};
  // All that one routine of the way back leaves for the next. No other stage writes these.
  std::vector<int> carried_fields{};
  std::vector<int> carried_scalars{};
};

}  // namespace fp64sim
