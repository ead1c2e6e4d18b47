#include "library/conv/stream/read_ahead.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "engine/core/huge_pages.hpp"
#include "engine/core/waiting.hpp"

namespace fp64sim {
namespace {

using Stretch = std::array<Index, 2>;  // from, and up to

// The stretches of an axis of the input that these indices stand for, in rising order.
std::vector<Stretch> stretches_read(const ConvLayer& layer, int axis, Index from, Index to) {
  const Index length = layer.axes[axis].input();
  std::vector<Stretch> all;
  for (Index index = from; index < to; ++index) {
    if (index >= 0 && index < length) {
      all.push_back({index, std::min(to, length)});
      index = length - 1;
    } else if (const auto source = layer.source_of(axis, index)) {
      all.push_back({*source, *source + 1});
    }
  }
  std::ranges::sort(all);
  std::vector<Stretch> joined;
  for (const Stretch& stretch : all) {
    if (joined.empty() || stretch[0] > joined.back()[1]) joined.push_back(stretch);
    joined.back()[1] = std::max(joined.back()[1], stretch[1]);
  }
  return joined;
}

// The boxes of each layer that a tile reads, by the layer's first plane.
std::map<Index, std::vector<Box>> layers_read(const ConvLayer& layer, const Box& cells, const SlabCut& cut) {
  std::vector<Box> column{Box{}};
  for (const int axis : {kZ, kY, kX}) {
    if (axis == cut.axis) continue;
    std::vector<Box> narrower;
    for (const Stretch& stretch : stretches_read(layer, axis, cells.lo[axis], cells.hi[axis])) {
      for (const Box& box : column) narrower.push_back(box.with_range(axis, stretch[0], stretch[1]));
    }
    column = std::move(narrower);
  }
  std::map<Index, std::vector<Box>> layers;
  if (column.empty()) return layers;
  for (const Stretch& stretch : stretches_read(layer, cut.axis, cells.lo[cut.axis], cells.hi[cut.axis])) {
    for (Index first = stretch[0] - stretch[0] % cut.thickness; first < stretch[1]; first += cut.thickness) {
      const Index end = std::min(first + cut.thickness, layer.axes[cut.axis].input());
      for (Box& box : layers[first] = column) box = box.with_range(cut.axis, first, end);
    }
  }
  return layers;
}

}  // namespace

StreamStep::StreamStep(Index number, const ConvJob& job, const StreamPlan& plan, Index tiles)
    : first_item(number / (plan.items * tiles) * plan.items),
      items(std::min(plan.items, job.items() - first_item)),
      item(first_item + (number - first_item * tiles) % items),
      tile((number - first_item * tiles) / items) {}

ReadAhead::ReadAhead(const ConvJob& job, const ConvRun& run, const StreamPlan& plan, const StoredAxes& axes)
    : job_(job),
      run_(run),
      plan_(plan),
      axes_(axes),
      read_(in_stored_order(job.input.array).open()),
      buffers_(plan.input.buffers) {}

template <class Visit>
void ReadAhead::for_each_box(Layer& layer, const Visit& visit) const {
  Index used = 0;
  for (const Box& box : layer.boxes) {
    const Region region = axes_.region(layer.first_item, layer.items, box);
    const Index doubles = element_count(region.count);
    if (std::ssize(layer.values) < used + doubles) layer.values.resize(used + doubles);
    visit(box, region, std::span(layer.values).subspan(used, doubles));
    used += doubles;
  }
}

// A step keeps layers of the one before it, and takes those first. It leaves one buffer for all the others.
void ReadAhead::list_next_step() {
  const StreamStep step(listed_++, job_, plan_, run_.tiles());
  Layers kept, fresh;
  std::map<Index, std::shared_ptr<Layer>> own;
  for (const auto& [first, boxes] : layers_read(job_.layer, run_.input_cells(step.tile), plan_.input)) {
    const auto found = last_.find(first);
    const bool is_kept = found != last_.end() && found->second->first_item == step.first_item &&
                         found->second->boxes == boxes && std::ssize(kept) + 1 < plan_.input.buffers;
    own[first] = is_kept ? found->second : std::make_shared<Layer>(Layer{step.first_item, step.items, boxes});
    ++own[first]->uses;
    (is_kept ? kept : fresh).push_back(own[first]);
  }
  last_ = std::move(own);
  unread_.insert(unread_.end(), fresh.begin(), fresh.end());
  kept.insert(kept.end(), fresh.begin(), fresh.end());
  steps_.push_back(std::move(kept));
}

void ReadAhead::start_reading() {
  for (; !unread_.empty() && !buffers_.empty(); unread_.pop_front(), buffers_.pop_back()) {
    const std::shared_ptr<Layer> layer = unread_.front();
    layer->values =
        buffers_.back().empty() ? reserved_doubles(plan_.input.doubles) : std::move(buffers_.back());
    layer->ticket = worker_.post([this, layer] {
      for_each_box(
          *layer, [&](const Box&, const Region& region, std::span<double> values) { read_(region, values); });
    });
  }
}

void ReadAhead::feed_next_step(const ConvRun::Take& take) {
  constexpr Index kMostStepsAhead = 4096;
  const auto is_short_of_work = [&] {
    return std::ssize(unread_) < plan_.input.buffers && std::ssize(steps_) < kMostStepsAhead;
  };
  while (listed_ < job_.items() * run_.tiles() && (steps_.size() < 2 || is_short_of_work())) list_next_step();

  const Index item = StreamStep(fed_++, job_, plan_, run_.tiles()).item;
  for (const std::shared_ptr<Layer>& layer : steps_.front()) {
    start_reading();
    worker_.wait(layer->ticket);
    let_watchers_look("the input");
    for_each_box(*layer, [&](const Box& box, const Region& region, std::span<double> values) {
      const View view = axes_.view(values.data(), region, item, box);
      take({view.data, view.box, view.strides});
    });
    if (--layer->uses == 0) buffers_.push_back(std::move(layer->values));
  }
  steps_.pop_front();
  start_reading();
}

}  // namespace fp64sim
