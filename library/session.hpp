// The boundary between a caller of the public interface and the engine.
#pragma once

#include "engine/core/float_mode.hpp"
#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/loop/progress.hpp"
#include "engine/parallel/world.hpp"
#include "fp64sim/options.hpp"

namespace fp64sim {

// Call in a `catch` block. Throws the error again as the public class of its kind.
[[noreturn]] void rethrow_for_caller();

// The ranks, the log, the signals and the clock of one Simulation, or of one call. The engine finds them
// through the calling thread, so they are lent to that thread for the length of each call.
class Session {
 public:
  explicit Session(const Options& options);

  template <class Work>
  auto call(const Work& work) const try {
    const Scope scope(*this);
    return work();
  } catch (const std::exception&) {
    rethrow_for_caller();
  }

  const Options& options() const { return options_; }
  void show(const Progress& progress) const;

 private:
  // Afterwards the thread has its own OpenMP thread count and floating-point modes again.
  class Scope {
   public:
    explicit Scope(const Session& session);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    world::Scope ranks_;
    log::Redirect log_;
    SignalScope signals_;
    int callers_threads_;
    DefaultFloatMode float_mode_;
  };

  void say(Severity severity, std::string_view line) const;

  Options options_;
  std::unique_ptr<Transport> mpi_;  // if the caller gave a communicator
  SignalScope::TimePoint start_ = std::chrono::steady_clock::now();
};

}  // namespace fp64sim
