#include "app/run_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "library/program.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

[[noreturn]] void refuse(std::string_view flag, std::string_view given, std::string_view wanted) {
  throw ConfigError(fmt::format("{} takes {}, not '{}'", flag, wanted, given));
}

std::optional<int> count_from(int least, std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least) return std::nullopt;
  return value;
}

FolderOptions folder_options(const RunOptions& options) {
  FolderOptions parsed{options.out, options.fresh, options.restart};
  if (options.walltime) {
    parsed.walltime_seconds = wording::seconds_in(*options.walltime);
    if (!parsed.walltime_seconds)
      refuse("--walltime", *options.walltime, "a duration: 90s, 30m, 2h or HH:MM:SS");
  }
  return parsed;
}

}  // namespace

Counts three_counts(std::string_view flag, const std::string& given, int least) {
  Counts split{};
  std::string_view rest = given;
  for (int axis = 0; axis < 3; ++axis) {
    const std::size_t end = axis < 2 ? rest.find(',') : rest.size();
    const auto blocks = count_from(least, rest.substr(0, end));
    if (end == std::string_view::npos || !blocks) refuse(flag, given, "three counts, such as 2,2,1");
    split[axis] = *blocks;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return split;
}

Options hardware_options(const RunOptions& options) {
  Options parsed{options.backend, options.devices};
  if (options.ranks) {
    parsed.ranks = count_from(1, *options.ranks);
    if (!parsed.ranks) refuse("--ranks", *options.ranks, "a count of 1 or more");
  }
  if (options.threads) {
    parsed.threads = count_from(1, *options.threads);
    if (!parsed.threads) refuse("--threads", *options.threads, "a count from 1 to 4096");
  }
  if (options.decomposition) parsed.decomposition = three_counts("--decomposition", *options.decomposition);
  return parsed;
}

RunRequest run_request(const RunOptions& options) {
  RunRequest request{{options.config}, {options.overrides}};
  ranks::agree([&] {
    request.options = hardware_options(options);
    request.folder = folder_options(options);
  });
  return request;
}

}  // namespace fp64sim
