#include "engine/exec/sweep/sweep.hpp"

#include <algorithm>
#include <utility>

#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

constexpr Index kProgressCalls = 4;       // while the host computes an interior
constexpr std::size_t kTasksOfANode = 7;  // as a rule: its pass, and six walls

bool is_pass(const Task& task) {
  const auto* launch = std::get_if<Launch>(&task);
  return launch != nullptr && !launch->kernel->pass.wall;
}

// Whether the batch is one pass or one fused kernel, with only its ghosts before it.
bool can_overlap(const Batch& batch) {
  const auto first_other = std::ranges::find_if(
      batch.tasks, [](const Task& task) { return !std::holds_alternative<Launch>(task) || is_pass(task); });
  return batch.kernel != nullptr ||
         (std::ranges::count_if(batch.tasks, is_pass) == 1 && is_pass(*first_other));
}

}  // namespace

Sweep::Sweep(const SweepContext& context, const Decomposition& decomposition, Storage& storage,
             Exchanger& exchanger, FusedKernels fused)
    : context_(context),
      decomposition_(decomposition),
      storage_(storage),
      backend_(exchanger.backend()),
      fused_(std::move(fused)),
      exchange_(decomposition, context.layout, exchanger),
      collector_(context.plan, context.rules) {
  if (!context.plan.ffts.empty()) ffts_.emplace(context, decomposition, storage, exchanger);
}

bool Sweep::convolve_by_fft(int number, std::span<const double> scalars, bool checks) {
  run();
  return ffts_.value().apply(number, scalars, checks);
}

void Sweep::add(const Compute& stage, std::span<const double> scalars, const DeviceScalars& on_device) {
  if (!collector_.has_room_for(stage)) run();
  collector_.add(stage);
  for (const Call& call : stage.calls) {
    values_.push_back({{scalars.begin(), scalars.begin() + HostCode::first_monitor(context_.plan.problem)},
                       evaluate(call.uniforms, scalars),
                       on_device});
  }
}

void Sweep::add_points(Node::Kind kind, int field, NodeValues values) {
  collector_.add_points(kind, field);
  values_.push_back(std::move(values));
}

void Sweep::enter(const Repeat& loop) {
  if (context_.rules.fuses) run();
  collector_.enter(loop);
}

void Sweep::leave_loop() {
  if (context_.rules.fuses) run();
  collector_.leave_loop();
}

// What the nodes read of the first versions beyond the block, unless it is there. Every rank finds the same.
std::vector<HaloExchange::Request> Sweep::halos_to_exchange(const Growths& growths) {
  std::vector<HaloExchange::Request> requests;
  for (std::size_t slot = 0; slot < storage_.slots().size(); ++slot) {
    Volume* volume = storage_.slots()[slot];
    const Margin margin{context_.rules.exchanged_part(growths.read[slot].width), growths.read[slot].corners};
    if (margin.width == Index3{} || volume->halo.covers(margin)) continue;
    if (context_.plan.problem.fields[context_.rules.slots[slot].field.value()].has_given_ghosts) continue;
    requests.push_back({volume, margin});
    volume->halo = margin;
    volume->ghosts = {};
  }
  return requests;
}

// The host takes all the tasks at once, so that it can tile them together.
std::vector<Batch> Sweep::make_batches(const SweepGraph& graph, const Growths& growths) {
  BatchBuilder builder(context_, graph, growths, values_, storage_.slots());
  std::vector<Batch> batches;
  if (!context_.rules.fuses) {
    batches.emplace_back().tasks.reserve(kTasksOfANode * graph.nodes.size());
    for (int node = 0; node < std::ssize(graph.nodes); ++node) builder.add(node, batches.back());
    return batches;
  }
  const auto [entry, is_new] = partitions_.try_emplace(graph);
  if (is_new) {
    entry->second = Partitioner{
        context_.plan, context_.rules, context_.layout, *backend_.accelerator(), [&](const Fusion& fusion) {
          return fused_.contains(fusion);
        }}.partition(graph);
  }
  for (const Group& group : entry->second) {
    if (group.fused) {
      builder.add(group, fused_.at(group.fused->fusion), batches.emplace_back());
    } else {
      builder.add(group.begin, batches.emplace_back());
    }
  }
  return batches;
}

// The part of `box` that neither reads a halo, nor writes what the other ranks are being sent.
Box Sweep::interior_of(const Box& box, const Index3& halo_width, const Index3& least_rim) const {
  const Box& block = context_.layout.block;
  Box interior = box;
  for (int axis = 0; axis < 3; ++axis) {
    if (decomposition_.split()[axis] == 1 || halo_width[axis] == 0) continue;
    const bool is_periodic = context_.plan.periodic[axis];
    if (block.lo[axis] > 0 || is_periodic)
      interior.lo[axis] = std::max(block.lo[axis] + halo_width[axis], box.lo[axis] + least_rim[axis]);
    if (block.hi[axis] < context_.layout.shape[axis] || is_periodic)
      interior.hi[axis] = std::min(block.hi[axis] - halo_width[axis], box.hi[axis] - least_rim[axis]);
  }
  return interior;
}

// Ghosts are filled twice: for the interior, and with their corners for the rim.
void Sweep::run_overlapped(Batch& batch, const Index3& halo_width) {
  const auto pass = std::ranges::find_if(batch.tasks, is_pass);
  const Box whole = batch.kernel != nullptr ? batch.fused.box : std::get<Launch>(*pass).box;
  const Box interior =
      interior_of(whole, halo_width, batch.kernel != nullptr ? batch.kernel->least_extent() : Index3{});
  const auto run_on = [&](std::span<const Box> boxes, bool with_ghosts) {
    Batch part;
    if (with_ghosts) {
      part.wraps = batch.wraps;
      part.tasks.assign(batch.tasks.begin(), pass);
    }
    for (const Box& box : boxes) {
      if (batch.kernel == nullptr) std::get<Launch>(part.tasks.emplace_back(*pass)).box = box;
    }
    part.run(backend_, context_.layout);
    for (const Box& box : boxes) {
      batch.fused.box = box;
      if (batch.kernel != nullptr) batch.kernel->run(context_.layout, batch.fused);
    }
  };

  if (backend_.on_host()) {
    exchange_.send();
    for (const Box& slab : slabs(interior, ceil_div(interior.cells(), kProgressCalls))) {
      run_on({&slab, 1}, slab.lo == interior.lo);
      exchange_.make_progress();
    }
  } else {
    if (!interior.empty()) run_on({&interior, 1}, true);
    exchange_.send();
  }
  exchange_.unpack();
  run_on(subtract(whole, interior), true);
  if (batch.kernel == nullptr) backend_.run(context_.layout, {pass + 1, batch.tasks.end()});
}

void Sweep::run() {
  const SweepGraph graph = collector_.take();
  if (!graph.nodes.empty()) {
    const Growths growths(context_.plan, context_.rules, graph);
    const std::vector<HaloExchange::Request> requests = halos_to_exchange(growths);
    const bool has_messages = exchange_.pack(requests);
    std::vector<Batch> batches = make_batches(graph, growths);
    std::span<const Batch> rest = batches;
    if (has_messages && can_overlap(batches.front())) {
      Index3 width{};
      for (const HaloExchange::Request& request : requests) width = max_each(width, request.margin.width);
      run_overlapped(batches.front(), width);
      rest = rest.subspan(1);
    } else if (has_messages) {
      exchange_.send();
      exchange_.unpack();
    }
    for (const Batch& batch : rest) batch.run(backend_, context_.layout);
    values_.clear();
  }
  const std::vector<Volume*> buffers = storage_.slots();
  for (std::size_t slot = 0; slot < buffers.size(); ++slot)
    storage_.slots()[slot] = buffers[graph.buffers_at_end[slot]];
}

}  // namespace fp64sim
