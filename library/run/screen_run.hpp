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
  virtual int columns() const = 0;                  // 0 if it can show no bar
  virtual void draw_bar(std::string_view bar) = 0;  // in place of the last one
};

// Collective. True if the run has finished, and false if a signal or the walltime stopped it. With `quiet`,
// here or in the config, the screen gets only notes and warnings.
bool run_on_screen(const RunRequest& request, bool quiet, Screen& screen);

}  // namespace fp64sim
