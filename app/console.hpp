// What a run says on standard error, around a progress bar.
#pragma once

#include <string_view>

#include "library/run/screen_run.hpp"

namespace fp64sim {

class Console : public Screen {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() override;

  void print_line(std::string_view line) override;
  int columns() const override;
  void draw_bar(std::string_view bar) override;
  void print_result(std::string_view text) override;  // on standard output

 private:
  void erase_bar();

  bool bar_shown_ = false;
};

}  // namespace fp64sim
