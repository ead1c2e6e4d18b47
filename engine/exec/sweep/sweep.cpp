#include "engine/exec/sweep/sweep.hpp"

#include <algorithm>
#include <utility>

#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/exec/hoist/stamps.hpp"
#include "engine/exec/sweep/overlap.hpp"
#include "engine/exec/timing/action_timer.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kTasksOfANode = 7;  // as a rule: its pass, and six walls

Index3 reach_of(const Plan& plan, const SweepGraph& graph, const Group& group) {
  Index3 sum{};
  for (const Node& node : std::span(graph.nodes).subspan(group.begin, group.end - group.begin)) {
    Index3 reach{};
    for (std::size_t i = 0; i < node.reads.size(); ++i)
      reach = max_each(reach, footprint_of(plan, node, i).reach);
    sum = sum + reach;
  }
  return sum;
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
      collector_(context.plan, context.rules),
      correlator_(context.plan, decomposition, storage, exchanger) {
  if (context.plan.hoisted) stamps_ = std::make_shared<HoistedStamps>(*context.plan.hoisted, storage);
  if (!context.plan.ffts.empty()) ffts_.emplace(context, decomposition, storage, exchanger);
  if (!context.plan.transform_solves.empty())
    solves_.emplace(context.plan, decomposition, storage, exchanger);
}

bool Sweep::convolve_by_fft(int number, std::span<const double> scalars, bool checks) {
  run();
  return ffts_.value().apply(number, scalars, checks);
}

Conditioning Sweep::solve_by_transforms(int number, const std::vector<double>& coefficients) {
  run();
  return solves_.value().run(number, coefficients);
}

Correlator& Sweep::correlator() {
  run();
  return correlator_;
}

void Sweep::add(const Compute& stage, std::span<const double> scalars, const DeviceScalars& on_device) {
  if (stamps_) refresh_hoisted(stage, scalars);
  if (!collector_.has_room_for(stage)) run();
  std::vector<double> with_addresses;
  if (!stage.changing_axis_arrays.empty()) {
    with_addresses.assign(scalars.begin(), scalars.end());
    storage_.axis_arrays()->put_addresses(with_addresses);
    scalars = with_addresses;
  }
  collector_.add(stage);
  for (const Call& call : stage.calls) {
    values_.push_back({{scalars.begin(), scalars.begin() + HostCode::first_monitor(context_.plan.problem)},
                       evaluate(call.uniforms, scalars),
                       on_device});
    values_.back().account = account_of_new_passes();
  }
}

void Sweep::add_points(Node::Kind kind, int field, NodeValues values) {
  collector_.add_points(kind, field);
  values_.push_back(std::move(values));
}

void Sweep::trade(int slot, Volume*& place, bool is_kept) {
  collector_.trade(slot, is_kept);
  guests_.push_back(&place);
}

void Sweep::turn(bool goes_back) {
  run();
  collector_.turn(goes_back);
}

void Sweep::enter(const Repeat& loop) {
  if (context_.rules.fuses) run();
  collector_.enter(loop);
}

void Sweep::leave_loop() {
  if (context_.rules.fuses) run();
  collector_.leave_loop();
}

void Sweep::restrict_from(int slot, const GridTransfer& transfer) {
  restriction_ = {slot, transfer};
  run();
}

void Sweep::prolong_to(int slot, GridTransfer transfer) {
  Volume& volume = storage_.in_slot(slot);
  volume.forget_surroundings();
  transfer.buffer = volume.cells;
  prolongation_ = transfer;
}

// A batch with a fused kernel runs that last.
void Sweep::add_transfers(const SweepGraph& graph, std::vector<Batch>& batches) {
  if (const auto first = std::exchange(prolongation_, {}))
    batches.front().tasks.insert(batches.front().tasks.begin(), *first);
  if (auto last = std::exchange(restriction_, {})) {
    last->second.buffer = buffers_[graph.buffers_at_end[last->first]]->cells;
    (batches.back().kernel == nullptr ? batches.back() : batches.emplace_back())
        .tasks.emplace_back(last->second);
  }
}

// What the nodes read of the first versions beyond the block, unless it is there. Every rank finds the same.
std::vector<HaloExchange::Request> Sweep::halos_to_exchange(const SweepGraph& graph, const Growths& growths) {
  std::vector<HaloExchange::Request> requests;
  for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
    Volume* volume = buffers_[buffer];
    const int slot = graph.slot_of(buffer);
    const Margin& read = growths.read[graph.first_version(buffer)];
    const Margin margin{context_.rules.exchanged_part(read.width), read.corners};
    if (margin.width == Index3{} || context_.rules.slots[slot].hoisted || volume->halo.covers(margin))
      continue;
    if (context_.plan.problem.fields[context_.rules.slots[slot].field.value()].has_given_ghosts) continue;
    requests.push_back({volume, margin});
    volume->halo = margin;
    volume->ghosts = {};
  }
  return requests;
}

const std::vector<Group>& Sweep::groups_of(const SweepGraph& graph) {
  const auto [entry, is_new] = partitions_.try_emplace(graph);
  if (is_new) {
    entry->second = Partitioner{
        context_.plan, context_.rules, context_.layout, *backend_.accelerator(), [&](const Fusion& fusion) {
          return fused_.contains(fusion);
        }}.partition(graph);
  }
  return entry->second;
}

// The host takes all the tasks at once, so that it can tile them together.
std::vector<Batch> Sweep::make_batches(const SweepGraph& graph, const Growths& growths) {
  BatchBuilder builder(context_, graph, growths, values_, buffers_);
  std::vector<Batch> batches;
  if (!context_.rules.fuses) {
    batches.emplace_back().tasks.reserve(kTasksOfANode * graph.nodes.size());
    for (int node = 0; node < std::ssize(graph.nodes); ++node) builder.add(node, batches.back(), true);
    return batches;
  }
  for (const Group& group : groups_of(graph)) {
    if (group.fused) {
      builder.add(group, fused_.at(group.fused->fusion), batches.emplace_back());
    } else {
      builder.add(group.begin, batches.emplace_back(), group.in_parts);
    }
    batches.back().reach = reach_of(context_.plan, graph, group);
  }
  return batches;
}

// Comes before `make_batches`, which then fills the ghosts as `run_with_exchange` needs them.
std::size_t Sweep::choose_overlap(const SweepGraph& graph) {
  if (!context_.rules.fuses) return 1;
  if (context_.plan.problem.is_coarse()) return 0;  // the launches for its rims would outlast its messages
  const Exchanger& exchanger = exchange_.exchanger();
  const std::size_t count = groups_to_overlap(groups_of(graph), *backend_.accelerator(),
                                              exchanger.bytes_sent(), exchanger.is_all_direct());
  for (int buffer = 0; buffer < std::ssize(buffers_) && count > 1; ++buffer) {
    const std::optional<int> number = context_.rules.slots[graph.slot_of(buffer)].field;
    const Field* field = number ? &context_.plan.problem.fields[*number] : nullptr;
    if (field != nullptr && (field->written || field->hidden)) buffers_[buffer]->ghosts = {};
  }
  return count;
}

void Sweep::run() {
  const SweepGraph graph = collector_.take();
  const std::vector<Volume**> guests = std::exchange(guests_, {});
  std::vector<Volume*>& slots = storage_.slots();
  buffers_ = slots;
  for (Volume** guest : guests) buffers_.push_back(*guest);
  if (graph.nodes.empty() && (prolongation_ || restriction_)) {
    std::vector<Batch> alone(1);
    add_transfers(graph, alone);
    alone.front().run(backend_, context_.layout);
  } else if (!graph.nodes.empty()) {
    const Growths growths(context_.plan, context_.rules, graph);
    const std::vector<HaloExchange::Request> requests = halos_to_exchange(graph, growths);
    // Halos and wrapped ghosts are copied before any task runs.
    if (prolongation_ && (!requests.empty() || context_.rules.fuses))
      Batch{.tasks = {std::exchange(prolongation_, {}).value()}}.run(backend_, context_.layout);
    const bool has_messages = exchange_.pack(requests);
    std::size_t overlapped = has_messages ? choose_overlap(graph) : 0;
    std::vector<Batch> batches = make_batches(graph, growths);
    add_transfers(graph, batches);
    if (has_messages) {
      Index3 width{};
      for (const HaloExchange::Request& request : requests) width = max_each(width, request.margin.width);
      overlapped = run_with_exchange(std::span(batches).first(overlapped), exchange_, width, context_,
                                     decomposition_, backend_);
    }
    for (const Batch& batch : std::span(batches).subspan(overlapped)) batch.run(backend_, context_.layout);
    values_.clear();
  }
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    (i < slots.size() ? slots[i] : *guests[i - slots.size()]) = buffers_[graph.buffers_at_end[i]];
}

}  // namespace fp64sim
