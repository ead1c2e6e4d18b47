#include "app/console.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ctime>

#include "engine/parallel/communicator.hpp"
#include "io/records/disk.hpp"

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

Console::Console() : redirect_([this](Severity level, std::string_view line) { say(level, line); }) {
  std::signal(SIGPIPE, SIG_IGN);
}

Console::~Console() { erase_bar(); }

void Console::say(Severity level, std::string_view line) {
  if (!world::is_root()) return;
  keep(line);
  if (level < (quiet_ ? Severity::notice : Severity::info)) return;
  erase_bar();
  print(std::string(line) + "\n");
}

void Console::keep(std::string_view line) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%F %T  ", localtime_r(&now, &local));
  kept_.append(stamp.data()).append(line).append("\n");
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
    say(columns > 0 ? Severity::detail : Severity::info, progress_line(progress));
  }
  if (columns == 0 || quiet_) return;
  print("\r" + progress_bar(progress, columns) + "\033[K");
  bar_shown_ = true;
}

void Console::append_to(const std::filesystem::path& file) {
  if (kept_.empty()) return;
  disk::File log(file, O_WRONLY | O_CREAT);
  log.append(kept_);
  kept_.clear();
}

void Console::keep_last_words(std::string_view error, const std::filesystem::path& file) {
  if (!world::is_root()) return;
  keep(error);
  try {
    append_to(file);
  } catch (const MachineError&) {
    return;  // the first failure is the one to report
  }
}

}  // namespace fp64sim
