#include "kernels/cuda/pipeline.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <utility>

namespace fp64sim::cuda {
namespace {

using Kind = Instruction::Kind;
using Channel = std::pair<int, int>;  // buffer and channel

Channel channel_of(const Access& access) { return {access.buffer, access.channel}; }
bool is_lateral(const Access& access) { return access.offset[kY] != 0 || access.offset[kX] != 0; }
int z_of(const Access& access) { return static_cast<int>(access.offset[kZ]); }

std::span<const Value> operands_of(const Instruction& instruction) {
  return std::span(instruction.operands)
      .first(instruction.kind == Kind::apply ? info(instruction.op).arity : 0);
}

// How a pass reads one channel.
struct Use {
  int lowest = std::numeric_limits<int>::max();   // plane
  int highest = std::numeric_limits<int>::min();  // plane, one more where it has to go through shared memory
  int highest_lateral = std::numeric_limits<int>::min();
  bool is_pointwise = true;
};

std::map<Channel, Use> uses_of(const Pass& pass) {
  std::map<Channel, Use> uses;
  for (const Instruction& each : pass.code) {
    if (each.kind != Kind::load) continue;
    Use& use = uses[channel_of(each.access)];
    const int z = z_of(each.access);
    use.lowest = std::min(use.lowest, z);
    use.highest = std::max(use.highest, is_lateral(each.access) ? z + 1 : z);
    if (is_lateral(each.access)) use.highest_lateral = std::max(use.highest_lateral, z);
    use.is_pointwise &= each.access.offset == Index3{};
  }
  return uses;
}

// How many moves before a cell's stores each instruction runs. What follows from in-plane taps runs as early
// as it can, while their plane is the shared one. The rest runs as late as it can, from the queues.
std::vector<int> leads_of(const Pass& pass, const std::map<Channel, Use>& uses) {
  constexpr int kAnyTime = std::numeric_limits<int>::max();
  std::vector<int> leads(pass.code.size(), kAnyTime);
  std::vector<bool> is_early(pass.code.size());
  for (std::size_t i = 0; i < pass.code.size(); ++i) {
    const Instruction& each = pass.code[i];
    if (each.kind == Kind::load) {
      const Use& use = uses.at(channel_of(each.access));
      is_early[i] = is_lateral(each.access);
      leads[i] = (is_early[i] ? use.highest_lateral : use.highest) - z_of(each.access);
    }
    if ((each.kind == Kind::cell_index || each.kind == Kind::wrapped_index) && each.index == kZ) leads[i] = 0;
    for (const Value operand : operands_of(each)) {
      leads[i] = std::min(leads[i], leads[operand]);
      is_early[i] = is_early[i] || is_early[operand];
    }
  }
  std::vector<int> first_use(pass.code.size(), 0);
  for (std::size_t i = pass.code.size(); i-- > 0;) {
    if (!is_early[i]) leads[i] = first_use[i];
    for (const Value operand : operands_of(pass.code[i]))
      first_use[operand] = std::max(first_use[operand], leads[i]);
  }
  return leads;
}

// Until `lay_out_queues`, a load or a store has a queue as its `channel`, and a load its delay as offset z.
class Builder {
 public:
  Builder(const Pass& pass, const Feeds& feeds)
      : pass_(pass), feeds_(feeds), uses_(uses_of(pass)), leads_(leads_of(pass, uses_)) {
    for (const Footprint& each : footprints(pass)) pipeline_.reach = max_each(pipeline_.reach, each.reach);
  }

  Pipeline build(int depth) {
    for (int step = 1; step <= depth; ++step) add_level(depth - step);
    lay_out_queues();
    return std::move(pipeline_);
  }

 private:
  struct Queue {
    int lag = 0;  // of its head
    int longest_delay = 0;
  };

  int add_queue(int lag) {
    queues_.push_back({lag});
    return static_cast<int>(queues_.size()) - 1;
  }

  std::optional<int> result_for(const Channel& channel) const {
    const auto feed = feeds_.find(channel.first);
    if (feed == feeds_.end() || results_.empty()) return std::nullopt;
    return results_.at({feed->second, channel.second});
  }

  void add_level(int steps_after) {
    std::optional<int> earliest_lag;
    for (const auto& [channel, use] : uses_) {
      if (const std::optional<int> queue = result_for(channel)) {
        const int lag = queues_[*queue].lag + use.highest;
        earliest_lag = std::max(earliest_lag.value_or(lag), lag);
      }
    }
    level_ = {{}, earliest_lag.value_or(0)};
    values_.clear();
    carried_.clear();

    const int planes_before = steps_after * static_cast<int>(pipeline_.reach[kZ]);  // that later steps read
    pipeline_.warm_up = std::max(pipeline_.warm_up, planes_before - level_.lag + most_lead());
    for (const auto& [channel, use] : uses_) {
      if (const std::optional<int> queue = result_for(channel)) {
        inputs_[channel] = *queue;
        continue;
      }
      const int lag = level_.lag - use.highest - 1;
      inputs_[channel] = add_queue(lag);
      pipeline_.fetches.push_back(
          {inputs_[channel], channel.first, channel.second, lag, use.is_pointwise && steps_after == 0});
      pipeline_.warm_up = std::max(pipeline_.warm_up, planes_before - use.lowest - lag);
    }

    for (Value value = 0; value < std::ssize(pass_.code); ++value) {
      if (pass_.code[value].kind == Kind::apply) add_operation(value);
    }
    results_.clear();
    for (const Store& store : pass_.stores) {
      const int queue = results_[{store.buffer, store.channel}] = add_queue(level_.lag);
      const Value value = value_at(store.value, 0);
      level_.pass.stores.push_back({steps_after > 0 ? 1 : 0, queue, value});
      if (steps_after == 0)
        pipeline_.writes.push_back({queue, store.buffer, store.channel, level_.lag, true});
    }
    pipeline_.levels.push_back(std::move(level_));
  }

  int most_lead() const { return *std::ranges::max_element(leads_); }

  Value emit(const Instruction& instruction) {
    level_.pass.code.push_back(instruction);
    return static_cast<Value>(level_.pass.code.size()) - 1;
  }

  Value emit_load(int queue, int delay, const Index3& offset) {
    queues_[queue].longest_delay = std::max(queues_[queue].longest_delay, delay);
    return emit({.kind = Kind::load, .access = {0, queue, {delay, offset[kY], offset[kX]}}});
  }

  void add_operation(Value value) {
    Instruction operation = pass_.code[value];
    for (int i = 0; i < info(operation.op).arity; ++i) {
      operation.operands.at(i) = value_at(operation.operands.at(i), leads_[value]);
    }
    values_[{value, leads_[value]}] = emit(operation);
  }

  // The value for the cell whose stores are `lead` moves away. Only operations are carried from move to move.
  Value value_at(Value value, int lead) {
    if (const auto known = values_.find({value, lead}); known != values_.end()) return known->second;
    const Instruction& instruction = pass_.code[value];
    Value result = 0;
    if (instruction.kind == Kind::load) {
      const int queue = inputs_.at(channel_of(instruction.access));
      const int delay = level_.lag - lead - z_of(instruction.access) - queues_[queue].lag;
      result = emit_load(queue, delay, instruction.access.offset);
    } else if (instruction.kind == Kind::apply) {
      if (!carried_.contains(value)) {
        carried_[value] = add_queue(0);
        level_.pass.stores.push_back({0, carried_[value], values_.at({value, leads_[value]})});
      }
      result = emit_load(carried_[value], leads_[value] - lead, {});
    } else {
      result = emit(instruction);
    }
    return values_[{value, lead}] = result;
  }

  void lay_out_queues() {
    std::vector<int> heads;
    for (const Queue& queue : queues_) {
      heads.push_back(std::exchange(pipeline_.slots, pipeline_.slots + queue.longest_delay + 1));
      pipeline_.live_slots += queue.longest_delay;
    }
    for (auto* transfers : {&pipeline_.fetches, &pipeline_.writes}) {
      for (Pipeline::Transfer& each : *transfers) each.slot = heads[each.slot];
    }
    for (Pipeline::Level& level : pipeline_.levels) {
      for (Store& store : level.pass.stores) store.channel = heads[store.channel];
      for (Instruction& each : level.pass.code) {
        if (each.kind != Kind::load) continue;
        Access& access = each.access;
        access.channel = heads[access.channel] + static_cast<int>(std::exchange(access.offset[kZ], 0));
        if (is_lateral(access)) access.buffer = shared_plane(access.channel - 1);
      }
    }
  }

  int shared_plane(int slot) {
    std::vector<int>& published = pipeline_.published;
    if (std::ranges::find(published, slot) == published.end()) published.push_back(slot);
    return static_cast<int>(std::ranges::find(published, slot) - published.begin());
  }

  const Pass& pass_;
  const Feeds& feeds_;
  const std::map<Channel, Use> uses_;
  const std::vector<int> leads_;
  Pipeline pipeline_;
  std::vector<Queue> queues_;
  std::map<Channel, int> results_;  // the queues of the last level's stores

  // Of the level being built.
  Pipeline::Level level_{};
  std::map<Channel, int> inputs_;
  std::map<std::pair<Value, int>, Value> values_;  // by the pass's value and its lead
  std::map<Value, int> carried_;
};

}  // namespace

Pipeline make_pipeline(const Pass& pass, const Feeds& feeds, int depth) {
  return Builder(pass, feeds).build(depth);
}

}  // namespace fp64sim::cuda
