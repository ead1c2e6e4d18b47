// Messages for the user, on standard error.
#pragma once

#include <functional>
#include <string_view>

namespace fp64sim::log {

void detail(std::string_view message);   // for a run's log file alone
void info(std::string_view message);     // what the run is doing
void notice(std::string_view message);   // something that the user may not expect
void warning(std::string_view message);  // something that the user should probably mend
void diagnostic(std::string_view text);  // a warning that says so itself, after its place

enum class Level { detail, info, notice, warning };
using Sink = std::function<void(Level, std::string_view line)>;

// Sends all later messages to `sink` instead, and returns the previous one.
Sink redirect(Sink sink);

}  // namespace fp64sim::log
