#include "library/team.hpp"

#include <tuple>

#include "engine/core/float_mode.hpp"
#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/thread_ranks.hpp"
#include "engine/parallel/world.hpp"
#include "library/hardware/cores.hpp"

namespace fp64sim {

Team::Team(int ranks) {
  if (ranks == 1) return;
  threads_ = std::make_unique<ThreadRanks>(ranks);
  threads_->run(spread_over_places);
}

// A forked child has none of the threads, and would wait for them for ever.
Team::~Team() {
  if (getpid() != process_) std::ignore = threads_.release();
}

void Team::run(const std::function<void(int)>& work) {
  if (!threads_) return work(0);
  if (getpid() != process_) {
    throw ConfigError("a simulation on several ranks cannot go on in a forked process",
                      "make the simulation in the process that runs it");
  }
  const SignalScope::TimePoint start = start_of_run();
  threads_->run([&] {
    if (world::is_root()) return work(0);
    const DefaultFloatMode mode;
    const log::Redirect silence([](Severity, std::string_view) {});
    const SignalScope signals(nullptr, start);
    work(world::rank());
  });
}

}  // namespace fp64sim
