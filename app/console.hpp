// What a run says on standard error, around a progress bar.
#pragma once

#include "engine/core/log.hpp"
#include "engine/loop/progress.hpp"

namespace fp64sim {

// Takes over the log while it lives. Only the root's prints.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void set_quiet(bool quiet) { quiet_ = quiet; }  // then only notices and warnings are printed
  void show(const Progress& progress);

 private:
  void say(Severity severity, std::string_view line);
  void erase_bar();

  log::Redirect redirect_;
  bool quiet_ = false;
  bool bar_shown_ = false;
  double next_line_seconds_ = 5;
};

}  // namespace fp64sim
