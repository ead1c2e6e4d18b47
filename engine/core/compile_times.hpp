// What compiling has cost the calling thread, and so its rank. The totals only grow.
#pragma once

namespace fp64sim {

struct CompileTimes {
  double waiting = 0;        // seconds in which the thread stood still for a compiler
  double in_background = 0;  // seconds in which one worked beside it
  double interpreting = 0;   // seconds in the cpu backend's interpreter, counted only while `is_timed`
  bool is_timed = false;
};

inline CompileTimes& compile_times() {
  thread_local CompileTimes times;
  return times;
}

}  // namespace fp64sim
