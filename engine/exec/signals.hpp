// What tells a run to stop from outside: signals, and the clock. Both belong to the calling thread, so runs
// in other threads have their own.
#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace fp64sim {

// While it lives, this thread's runs ask `signal` whether to stop, and count their walltime from `start`.
// Whoever owns the process installs the signal handlers.
class SignalScope {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;

  SignalScope(std::function<int()> signal, TimePoint start);
  ~SignalScope();
  SignalScope(const SignalScope&) = delete;
  SignalScope& operator=(const SignalScope&) = delete;

 private:
  friend int caught_signal();
  friend void adopt_signal(int number);
  friend TimePoint start_of_run();

  std::function<int()> signal_;
  TimePoint start_;
  int caught_ = 0;
  SignalScope* previous_;
};

int caught_signal();            // the last one in this scope, or 0
void adopt_signal(int number);  // that another rank has caught
std::string signal_name(int number);

SignalScope::TimePoint start_of_run();
double seconds_since_start();

}  // namespace fp64sim
