#include "engine/core/log.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

namespace fp64sim::log {
namespace {

Sink& current_sink() {
  static Sink sink = [](Level level, std::string_view line) {
    if (level != Level::detail) fmt::print(stderr, "{}\n", line);
  };
  return sink;
}

}  // namespace

void detail(std::string_view message) { current_sink()(Level::detail, message); }
void info(std::string_view message) { current_sink()(Level::info, message); }
void notice(std::string_view message) { current_sink()(Level::notice, fmt::format("note: {}", message)); }
void warning(std::string_view message) {
  current_sink()(Level::warning, fmt::format("warning: {}", message));
}
void diagnostic(std::string_view text) { current_sink()(Level::warning, text); }
Sink redirect(Sink sink) { return std::exchange(current_sink(), std::move(sink)); }

}  // namespace fp64sim::log
