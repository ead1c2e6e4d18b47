// Reads the slabs that a convolution's tiles are going to need, on a thread of its own.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "io/state/worker.hpp"
#include "library/conv/stream/stream_plan.hpp"

namespace fp64sim {

// One tile of one item. The items that share slabs come one after the other.
struct StreamStep {
  StreamStep(Index number, const ConvJob& job, const StreamPlan& plan, Index tiles);

  Index first_item;
  Index items;
  Index item;
  Index tile;
};

// Local. It holds no more slabs than the plan has buffers.
class ReadAhead {
 public:
  ReadAhead(const ConvJob& job, const ConvRun& run, const StreamPlan& plan, const StoredAxes& axes);

  void feed_next_step(const ConvRun::Take& take);

 private:
  // A layer of a column. Round a periodic face it has several boxes.
  struct Layer {
    Index first_item;
    Index items;
    std::vector<Box> boxes;
    int uses = 0;  // by the steps that are listed
    std::vector<double> values{};
    Worker::Ticket ticket = 0;
  };
  using Layers = std::vector<std::shared_ptr<Layer>>;

  void list_next_step();
  void start_reading();
  template <class Visit>
  void for_each_box(Layer& layer, const Visit& visit) const;

  const ConvJob& job_;
  const ConvRun& run_;
  const StreamPlan& plan_;
  const StoredAxes& axes_;
  Array::Reader read_;
  Index listed_ = 0;
  Index fed_ = 0;
  std::deque<Layers> steps_;                      // from the next to feed on
  std::map<Index, std::shared_ptr<Layer>> last_;  // of the last step listed, by their first plane
  std::deque<std::shared_ptr<Layer>> unread_;
  std::vector<std::vector<double>> buffers_;  // that are free
  Worker worker_;                             // last, so that it ends before all that it uses
};

}  // namespace fp64sim
