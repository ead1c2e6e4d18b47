// Messages for the user, on standard error.
#pragma once

#include <functional>
#include <string_view>

namespace fp64sim::log {

void info(std::string_view message);     // what the run is doing
void notice(std::string_view message);   // something that the user may not expect
void warning(std::string_view message);  // something that the user should probably mend

enum class Level { info, notice, warning };
using Sink = std::function<void(Level, std::string_view line)>;

// Sends all later messages to `sink` instead, and returns the previous one.
Sink redirect(Sink sink);

}  // namespace fp64sim::log
