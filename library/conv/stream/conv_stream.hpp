// A convolution that reads its input and writes its output a slab at a time, while it computes.
#pragma once

#include <functional>
#include <span>

#include "library/conv/stream/stream_plan.hpp"

namespace fp64sim {

// All calls are collective.
class ConvStream {
 public:
  // Refuses a job that cannot keep to its memory. `chunk` is that of the output, or empty.
  ConvStream(ConvJob& job, const Extents& chunk, Caller caller);

  // Each rank gives `write` its own regions of the output, one at a time, on another thread.
  using Write = std::function<void(const Region&, std::span<const double>)>;
  void run(const Write& write);

  Backend& backend() const { return run_.backend(); }
  Index tiles() const { return run_.tiles(); }  // of an item, on each rank

 private:
  const ConvJob& job_;
  StoredAxes input_;
  StoredAxes output_;
  StreamPlan plan_;
  ConvRun run_;
};

}  // namespace fp64sim
