#include "app/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "engine/parallel/communicator.hpp"

namespace fp64sim {
namespace {

constexpr double kLongestSilenceSeconds = 600;

// A closed pipe or a full disk under standard error is no reason to lose the run.
void print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

int terminal_columns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Console::Console() : redirect_([this](Severity severity, std::string_view line) { say(severity, line); }) {
  std::signal(SIGPIPE, SIG_IGN);
}

Console::~Console() { erase_bar(); }

void Console::say(Severity severity, std::string_view line) {
  if (!world::is_root()) return;
  if (severity < (quiet_ ? Severity::notice : Severity::info)) return;
  erase_bar();
  print(std::string(line) + "\n");
}

void Console::erase_bar() {
  if (bar_shown_) print("\r\033[K");
  bar_shown_ = false;
}

void Console::show(const Progress& progress) {
  if (!world::is_root()) return;
  const int columns = terminal_columns();
  if (progress.step_seconds >= next_line_seconds_) {
    next_line_seconds_ = progress.step_seconds + std::min(progress.step_seconds, kLongestSilenceSeconds);
    (columns > 0 ? log::detail : log::info)(progress_line(progress));
  }
  if (columns == 0 || quiet_) return;
  print("\r" + progress_bar(progress, columns) + "\033[K");
  bar_shown_ = true;
}

}  // namespace fp64sim
