#include "engine/exec/signals.hpp"

#include <csignal>
#include <utility>

namespace fp64sim {
namespace {

const SignalScope::TimePoint kLoaded = std::chrono::steady_clock::now();

thread_local SignalScope* current = nullptr;

}  // namespace

SignalScope::SignalScope(std::function<int()> signal, TimePoint start)
    : signal_(std::move(signal)), start_(start), previous_(std::exchange(current, this)) {}

SignalScope::~SignalScope() { current = previous_; }

int caught_signal() {
  if (current == nullptr) return 0;
  if (const int number = current->signal_ ? current->signal_() : 0; number != 0) current->caught_ = number;
  return current->caught_;
}

void adopt_signal(int number) {
  if (current != nullptr) current->caught_ = number;
}

std::string signal_name(int number) {
  if (number == SIGUSR1) return "SIGUSR1";
  if (number == SIGTERM) return "SIGTERM";
  return number == SIGINT ? "SIGINT" : "signal " + std::to_string(number);
}

SignalScope::TimePoint start_of_run() { return current != nullptr ? current->start_ : kLoaded; }

double seconds_since_start() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_of_run()).count();
}

}  // namespace fp64sim
