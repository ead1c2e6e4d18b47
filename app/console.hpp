// What a run says: on standard error, around a progress bar, and in run.log.
#pragma once

#include <filesystem>
#include <string>

#include "engine/core/log.hpp"
#include "engine/run/progress.hpp"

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
  void append_to(const std::filesystem::path& file);  // the lines since the last call
  // Appends the error that ends the run too, if the disk still lets it.
  void keep_last_words(std::string_view error, const std::filesystem::path& file);

 private:
  void keep(std::string_view line);  // for the file alone
  void say(Severity level, std::string_view line);
  void erase_bar();

  log::Redirect redirect_;
  bool quiet_ = false;
  bool bar_shown_ = false;
  double next_line_seconds_ = 5;
  std::string kept_;
};

}  // namespace fp64sim
