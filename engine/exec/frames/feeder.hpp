// Gives the fields that have a feed (engine/ir/frames/feed.hpp) their frames.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/grid_runtime.hpp"

namespace fp64sim {

// All calls but the last two are collective. The first three may throw FramesFailed.
class Feeder {
 public:
  explicit Feeder(GridRuntime& grid);
  ~Feeder();

  // Gives each level the values that a run would have there at this instant, from any other and in any order.
  // The levels that `history` gives stay as they are. `restart` does so whatever the buffers hold.
  void seek(const Clock& clock, const Instant& now);
  void restart(const Clock& clock, const Instant& now);

  // Waits for all the frames that the step needs. So if the file fails, the state is still that of `now`.
  void begin_step(const Instant& now, const Instant& next);
  void end_step(const Instant& now, const Instant& next);  // it may end the sweep

  void recognise_files();  // see FrameStream

  bool is_probed() const;  // then `end_step` comes before the probes
  void finish_reading() const;

 private:
  class FedField;
  std::vector<std::unique_ptr<FedField>> fields_;
  std::optional<Instant> shown_;
};

// Whether the feeder writes these starting values.
bool is_fed(const Problem& problem, const Start& start);

}  // namespace fp64sim
