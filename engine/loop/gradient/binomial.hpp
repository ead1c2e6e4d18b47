// Which steps to take again, and where to keep a state, to go back over a run in a given memory.
//
// With room F for states of size S and for taped steps of size T, let c(F, r) be the most steps that can be
// reversed if none is taken more than r times without the tape. A state splits them into two runs, so
//
//   c(F, 0) = F / T,   c(F, r) = c(F, r - 1) + c(F - S, r),   or + F / T if no state fits.
//
// That is Griewank's binomial schedule, but its leaves are as many steps as the tape holds, and not single
// ones.
#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

// In bytes.
struct Room {
  double free = 0;
  double state = 1;
  double step = 1;          // on the tape, as a rule
  double largest_step = 1;  // for which the states must leave room

  bool holds_a_state() const { return free - state >= largest_step; }
};

// From a state that can be had again, with `steps` to reverse from there.
struct Move {
  Index steps = 0;  // to take without the tape; 0 if the tape can hold them all
  bool keeps_state = false;
};
Move next_move(Index steps, const Room& room);

// All that are taken without the tape. It is an estimate if some step is taken more than twice.
double repeated_steps(Index steps, Room room);

}  // namespace fp64sim
