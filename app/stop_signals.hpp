#pragma once

namespace fp64sim {

// From now on SIGUSR1, SIGTERM and SIGINT are only noted. Ctrl-C again, a second or more later, still kills.
void catch_stop_signals();

int last_stop_signal();  // or 0

}  // namespace fp64sim
