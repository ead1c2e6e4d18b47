#include "app/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

namespace fp64sim {
namespace {

// A closed pipe or a full disk under standard error is no reason to lose the run.
void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

Console::Console() { std::signal(SIGPIPE, SIG_IGN); }

Console::~Console() { erase_bar(); }

void Console::print_line(std::string_view line) {
  erase_bar();
  print(std::string(line) + "\n");
}

void Console::print_result(std::string_view text) {
  erase_bar();
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fputc('\n', stdout);
  std::fflush(stdout);
}

int Console::columns() const {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

void Console::draw_bar(std::string_view bar) {
  print("\r" + std::string(bar) + "\033[K");
  bar_shown_ = true;
}

void Console::erase_bar() {
  if (bar_shown_) print("\r\033[K");
  bar_shown_ = false;
}

}  // namespace fp64sim
