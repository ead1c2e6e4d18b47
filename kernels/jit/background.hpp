// For a compiler that runs inside this process, and cannot be stopped.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace fp64sim::jit {

// How many compilers to run at once: one for each core that this thread may use, up to a few.
std::size_t most_compilers();

// Does the jobs on that many threads of their own, and waits for `what`. It gives their results in order, or
// throws the first one's error. If the wait is given up, no further job starts, but those that have started
// run on. So a job must own all that it uses.
std::vector<std::string> in_background(std::string_view what, std::vector<std::function<std::string()>> jobs);

// If so, the process must end without running the destructors of the libraries that the work is in.
bool has_abandoned_work();

}  // namespace fp64sim::jit
