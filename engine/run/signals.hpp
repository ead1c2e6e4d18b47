// What tells a run to stop from outside: signals, and the clock.
#pragma once

#include <string>

namespace fp64sim {

// From now on SIGUSR1, SIGTERM and SIGINT are only noted. Ctrl-C again, a second or more later, still kills.
void catch_stop_signals();

int caught_signal();              // the last one, or 0
void pretend_signal(int number);  // that another rank has caught
std::string signal_name(int number);

double seconds_since_start();  // of this process

}  // namespace fp64sim
