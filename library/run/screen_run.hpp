// A run in a folder that someone watches, as `fp64sim run` is.
#pragma once

#include <string_view>

#include "library/request.hpp"

namespace fp64sim {

// Where a run's messages and its progress bar go. Only the root's is used.
class Screen {
 public:
  virtual ~Screen() = default;

  virtual void print_line(std::string_view line) = 0;
  virtual int columns() const = 0;                       // 0 if it can show no bar
  virtual void draw_bar(std::string_view bar) = 0;       // in place of the last one
  virtual void print_result(std::string_view text) = 0;  // that was asked for, unlike a message
};

// Collective. True if the run has finished, and false if a signal or the walltime stopped it. With `quiet`,
// here or in the config, the screen gets only notes and warnings. With `is_timed`, it gets the timings at the
// end.
bool run_on_screen(const RunRequest& request, bool quiet, bool is_timed, Screen& screen);

}  // namespace fp64sim
