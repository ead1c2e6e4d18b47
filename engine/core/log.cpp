#include "engine/core/log.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

namespace fp64sim::log {
namespace {

thread_local const Sink* current = nullptr;

void send(const Sink* sink, Severity severity, std::string_view line) {
  if (sink != nullptr) return (*sink)(severity, line);
  if (severity != Severity::detail) fmt::print(stderr, "{}\n", line);
}

}  // namespace

void detail(std::string_view message) { send(current, Severity::detail, message); }
void info(std::string_view message) { send(current, Severity::info, message); }
void notice(std::string_view message) { send(current, Severity::notice, fmt::format("note: {}", message)); }
void warning(std::string_view message) {
  send(current, Severity::warning, fmt::format("warning: {}", message));
}
void diagnostic(std::string_view text) { send(current, Severity::warning, text); }

Redirect::Redirect(Sink sink) : sink_(std::move(sink)), previous_(std::exchange(current, &sink_)) {}

Redirect::~Redirect() { current = previous_; }

void Redirect::pass_on(Severity severity, std::string_view line) const { send(previous_, severity, line); }

}  // namespace fp64sim::log
