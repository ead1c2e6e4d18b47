// For a compiler that runs inside this process, and cannot be stopped.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace fp64sim::jit {

// Does `work` on a thread of its own, and waits for `what`. If the wait is given up the thread runs on, so
// `work` must own all that it uses.
std::string in_background(std::string_view what, std::function<std::string()> work);

// If so, the process must end without running the destructors of the libraries that the work is in.
bool has_abandoned_work();

}  // namespace fp64sim::jit
