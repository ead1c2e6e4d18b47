#include "library/run/run_log.hpp"

#include <fcntl.h>

#include <array>
#include <ctime>

#include "engine/parallel/world.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

RunLog::RunLog()
    : redirect_([this](Severity severity, std::string_view line) {
        if (!world::is_root()) return;
        keep(line);
        redirect_.pass_on(severity, line);
      }) {}

void RunLog::keep(std::string_view line) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%F %T  ", localtime_r(&now, &local));
  kept_.append(stamp.data()).append(line).append("\n");
}

void RunLog::append_to(const std::filesystem::path& file) {
  if (kept_.empty()) return;
  disk::File log(file, O_WRONLY | O_CREAT);
  log.append(kept_);
  kept_.clear();
}

void RunLog::append_error(std::string_view error, const std::filesystem::path& file) {
  if (!world::is_root()) return;
  keep(error);
  try {
    append_to(file);
  } catch (const MachineError&) {
    return;  // the first failure is the one to report
  }
}

}  // namespace fp64sim
