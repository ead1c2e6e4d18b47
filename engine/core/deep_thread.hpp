#pragma once

#include <pthread.h>

#include <functional>
#include <optional>

namespace fp64sim {

// Starts a thread with room for deep recursion, as compilers need: under `ulimit -s unlimited`, which
// clusters often set, a std::thread gets only 2 MB. Nothing if the system has no thread to give.
std::optional<pthread_t> start_deep_thread(std::function<void()> work);

}  // namespace fp64sim
