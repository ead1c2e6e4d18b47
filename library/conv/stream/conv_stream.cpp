#include "library/conv/stream/conv_stream.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/core/huge_pages.hpp"
#include "engine/core/waiting.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/float32_range.hpp"
#include "library/conv/conv_output.hpp"
#include "library/conv/stream/read_ahead.hpp"

namespace fp64sim {
namespace {

// Writes slabs on a thread of its own, from buffers that it uses in turn.
class WriteBehind {
 public:
  WriteBehind(const SlabCut& cut, bool single_precision, const ConvStream::Write& write)
      : doubles_(cut.doubles), single_precision_(single_precision), write_(write), buffers_(cut.buffers) {}

  // It stays the same until `send`.
  double* room_for(const Region& region) {
    Slot& slot = buffers_[next_];
    worker_.wait(slot.ticket);
    let_watchers_look("the output");
    if (slot.values.empty()) slot.values = reserved_doubles(doubles_);
    slot.values.resize(std::max(std::ssize(slot.values), element_count(region.count)));
    return slot.values.data();
  }

  void send(const Region& region) {
    Slot& slot = buffers_[next_];
    next_ = (next_ + 1) % buffers_.size();
    slot.ticket =
        worker_.post([this, region, values = std::span(slot.values).first(element_count(region.count))] {
          if (single_precision_) {
            largest_ = largest_finite(values, largest_);
            for (double& value : values) value = static_cast<float>(value);
          }
          write_(region, values);
        });
  }

  // Returns the largest finite size that was rounded to float32.
  double finish() {
    worker_.wait(worker_.last_ticket());
    return largest_;
  }

 private:
  struct Slot {
    std::vector<double> values;
    Worker::Ticket ticket = 0;
  };

  Index doubles_;
  bool single_precision_;
  const ConvStream::Write& write_;
  std::vector<Slot> buffers_;
  std::size_t next_ = 0;
  double largest_ = 0;
  Worker worker_;  // last, so that it ends before all that it uses
};

// They end where chunks do.
std::vector<Box> slabs_written(const Box& cells, const SlabCut& cut, Index chunk) {
  std::vector<Box> all;
  if (cells.empty()) return all;
  const Index lo = cells.lo[cut.axis];
  for (Index first = lo - lo % chunk; first < cells.hi[cut.axis]; first += cut.thickness)
    all.push_back(intersect(cells, cells.with_range(cut.axis, first, first + cut.thickness)));
  return all;
}

}  // namespace

ConvStream::ConvStream(ConvJob& job, const Extents& chunk, Caller caller)
    : job_(job),
      input_(StoredAxes::of_input(job)),
      output_(StoredAxes::of_output(job, chunk)),
      plan_(plan_stream(job, input_, output_, caller)),
      run_(job, plan_.tiling) {}

void ConvStream::run(const Write& write) {
  std::optional<ReadAhead> reader;
  world::agree([&] { reader.emplace(job_, run_, plan_, input_); });
  WriteBehind writer(plan_.output, job_.single_precision, write);
  for (Index number = 0; number < job_.items() * tiles(); ++number) {
    const StreamStep step(number, job_, plan_, tiles());
    run_.compute(step.tile, [&](const ConvRun::Take& take) { reader.value().feed_next_step(take); });
    world::agree([&] {
      const Index chunk = output_.chunk_along(plan_.output.axis);
      for (const Box& slab : slabs_written(run_.output_cells(step.tile), plan_.output, chunk)) {
        const Region region = output_.region(step.first_item, step.items, slab);
        run_.fetch(output_.view(writer.room_for(region), region, step.item, slab));
        if (step.item + 1 == step.first_item + step.items) writer.send(region);
      }
    });
  }
  double largest = 0;
  world::agree([&] { largest = writer.finish(); });
  if (job_.single_precision) require_room_in_float32(largest);
}

}  // namespace fp64sim
