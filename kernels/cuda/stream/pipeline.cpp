#include "kernels/cuda/stream/pipeline.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "kernels/cuda/stream/leads.hpp"

namespace fp64sim::cuda {
namespace {

using Kind = Instruction::Kind;

// A node's pass in the kernel's axes, with arrays for its buffers. Points just hand their array on.
Pass pass_of(const Fusion& fusion, const Node& node, const Axes& axes) {
  Pass pass;
  if (node.kind == Node::Kind::pass) {
    pass = fusion.plan->passes[node.call->pass];
  } else {
    std::set<int> channels;
    for (const Sampling& each : fusion.plan->fields[node.field].samplings) channels.insert(each.channel);
    for (int channel = 0; channel < fusion.arrays[node.reads[0]].channels; ++channel) {
      if (node.kind == Node::Kind::probes && !channels.contains(channel)) continue;
      pass.stores.push_back({0, channel, static_cast<Value>(pass.code.size())});
      pass.code.push_back({.kind = Kind::load, .access = {.channel = channel}});
    }
  }
  for (Instruction& each : pass.code) {
    if (each.kind == Kind::load)
      each.access = {node.reads[each.access.buffer], each.access.channel,
                     in_order_of(axes, each.access.offset)};
    if (each.is_index()) each.index = axes[each.index];
  }
  for (Store& store : pass.stores) store.buffer = node.writes[store.buffer];
  return pass;
}

struct Queue {
  int array = Node::kUnused;  // none for partial results
  int channel = 0;
  int step = 0;  // at whose time its ghosts are made
  int lag = std::numeric_limits<int>::max();
  int length = 1;
  Index3 below{};  // how far it is read
  Index3 above{};
  Index3 before{};  // how far beyond the cells to write it is needed
  Index3 after{};
  std::array<Pipeline::Ghosts, 3> ghosts{};
};

// Until `lay_out_queues`, every slot is the number of a queue, and a Read's `shared_plane` is its lag.
class Builder {
 public:
  Builder(const Fusion& fusion, const Axes& axes, int arrival)
      : fusion_(fusion), plan_(*fusion.plan), uniforms_(fusion), arrival_(arrival) {
    pipeline_.axes = axes;
    for (const Node& node : fusion.nodes) passes_.push_back(pass_of(fusion, node, axes));
  }

  Pipeline build() {
    find_queues();
    for (Queue& queue : queues_) find_ghosts(queue);
    for (int number = 0; number < std::ssize(passes_); ++number) add_level(number);
    find_margins();
    for (int queue = 0; queue < std::ssize(queues_); ++queue) {
      if (is_fetched(queues_[queue])) add_fetch(queue);
    }
    lay_out_queues();
    group_ghosts();
    return std::move(pipeline_);
  }

 private:
  bool is_fetched(const Queue& queue) const {
    return queue.array != Node::kUnused && fusion_.arrays[queue.array].is_input;
  }

  const FieldPlan* field_of(int array) const {
    return fusion_.fills_ghosts ? &plan_.fields[fusion_.arrays[array].field.value()] : nullptr;
  }

  // A channel has one queue, unless steps at different times read the ghosts of its changing walls.
  void find_queues() {
    std::map<std::tuple<int, int, int>, int> numbers;  // by array, channel and step
    for (const bool off_cell : {true, false}) {
      for (int node = 0; node < std::ssize(passes_); ++node) {
        for (const Instruction& each : passes_[node].code) {
          const auto [array, channel, offset] = each.access;
          if (each.kind != Kind::load || (offset != Index3{}) != off_cell) continue;
          const bool is_timed =
              off_cell && field_of(array) != nullptr && field_of(array)->walls_change_with_time;
          const int step = is_timed ? fusion_.nodes[node].step : 0;
          auto entry = numbers.lower_bound({array, channel, step});
          const bool serves = entry != numbers.end() && queues_[entry->second].array == array &&
                              queues_[entry->second].channel == channel &&
                              (!is_timed || queues_[entry->second].step == step);
          if (!serves)
            entry =
                numbers.emplace(std::tuple{array, channel, step}, add_queue({array, channel, step})).first;
          Queue& queue =
              queues_[queue_read_.try_emplace({node, array, channel}, entry->second).first->second];
          queue.below = max_each(queue.below, Index3{} - offset);
          queue.above = max_each(queue.above, offset);
        }
      }
    }
  }

  int add_queue(const Queue& queue) {
    queues_.push_back(queue);
    return static_cast<int>(queues_.size()) - 1;
  }

  int queue_of(int node, const Access& access) const {
    return queue_read_.at({node, access.buffer, access.channel});
  }

  // Memory has zeros beyond the walls, which serve an input that has no other rule.
  void find_ghosts(Queue& queue) {
    const FieldPlan* field = field_of(queue.array);
    if (field == nullptr) return;
    if (is_fetched(queue) && !field->has_wall_pass(kZ) && !field->has_wall_pass(kY) &&
        !field->has_wall_pass(kX))
      return;
    for (int axis = 0; axis < 3; ++axis) {
      if (field->periodic[pipeline_.axes[axis]]) continue;
      Pipeline::Ghosts& ghosts = queue.ghosts[axis];
      ghosts.counts = {static_cast<int>(queue.below[axis]), static_cast<int>(queue.above[axis])};
      for (int side = 0; side < 2 && ghosts.any(); ++side)
        ghosts.rules[side] = rule_for(field->walls[pipeline_.axes[axis]][side], queue);
    }
    for (const int side : {0, 1}) {
      if (const int count = queue.ghosts[kPlanes].counts[side]; count > 0)
        queue.length =
            std::max(queue.length, pipeline_.rules[queue.ghosts[kPlanes].rules[side]].distance(count) + 1);
    }
  }

  int rule_for(const std::optional<Call>& wall, const Queue& queue) {
    const auto key =
        wall ? std::tuple{&*wall, queue.channel, queue.step} : std::tuple<const Call*, int, int>{};
    const auto [entry, is_new] = rule_numbers_.try_emplace(key, static_cast<int>(pipeline_.rules.size()));
    if (!is_new) return entry->second;
    Pipeline::Rule& rule = pipeline_.rules.emplace_back();
    if (!wall) {
      rule.code.emplace_back(Instruction{});
      return entry->second;
    }
    const Pass& pass = plan_.passes[wall->pass];
    std::map<Value, Value> renamed;
    const auto copy = [&](const auto& self, Value value) -> Value {
      if (const auto known = renamed.find(value); known != renamed.end()) return known->second;
      Instruction each = pass.code[value];
      for (std::size_t i = 0; i < operands_of(each).size(); ++i)
        each.operands[i] = self(self, each.operands[i]);
      if (each.is_index()) each.index = pipeline_.axes[each.index];
      if (each.kind == Kind::load) rule.fold = pass.wall.value().fold;
      rule.code.push_back(each.kind == Kind::load ? Pipeline::Read{} : operation(each, *wall, queue.step));
      return renamed[value] = static_cast<Value>(rule.code.size()) - 1;
    };
    copy(copy, pass.stores[queue.channel].value);
    return entry->second;
  }

  Pipeline::Operation operation(const Instruction& instruction, const Call& call, int step) const {
    if (instruction.kind != Kind::uniform) return instruction;
    const bool is_derived = instruction.index < plan_.passes[call.pass].derived_uniforms;
    return Pipeline::Uniform{uniforms_.place_of(call, step, instruction.index),
                             is_derived ? std::optional(instruction.index) : std::nullopt};
  }

  // How many moves a plane has been in its queue before this load can take it. A ghost below the grid has to
  // wait for its cell, which comes after it.
  int least_delay(const Queue& queue, const Access& access) const {
    const Pipeline::Ghosts& ghosts = queue.ghosts[kPlanes];
    const auto below = static_cast<int>(-access.offset[kPlanes]);
    const int for_ghost = below > 0 && ghosts.any() ? pipeline_.rules[ghosts.rules[0]].distance(below) : 0;
    return std::max(for_ghost, is_fetched(queue) ? arrival_ : 0) + (is_lateral(access) ? 1 : 0);
  }

  // No level gets ahead of an earlier one, so that nothing is written over before it has been fetched.
  int lag_of(int node) const {
    int lag = pipeline_.levels.empty() ? 0 : pipeline_.levels.back().lag;
    const auto wait_for = [&](Value value, int lead) {
      const Instruction& load = passes_[node].code[value];
      if (load.kind != Kind::load) return;
      const Queue& queue = queues_[queue_of(node, load.access)];
      if (is_fetched(queue)) return;
      lag = std::max<int>(lag,
                          queue.lag + lead + load.access.offset[kPlanes] + least_delay(queue, load.access));
    };
    for (Value value = 0; value < std::ssize(leads_); ++value) {
      wait_for(value, 0);
      for (const Value operand : operands_of(passes_[node].code[value])) wait_for(operand, leads_[value]);
    }
    return lag;
  }

  void add_level(int node) {
    const Pass& pass = passes_[node];
    leads_ = leads_of(pass.code);
    node_ = node;
    level_ = {};
    level_.lag = lag_of(node);
    values_.clear();
    carried_.clear();
    for (Value value = 0; value < std::ssize(pass.code); ++value) {
      if (pass.code[value].kind == Kind::apply) add_arithmetic(value);
    }
    for (const Store& store : pass.stores) add_store(store);
    level_.accumulations = pass.accumulations;
    for (Accumulation& accumulation : level_.accumulations) {
      for (Value& value : accumulation.values) value = value_at(value, 0);
    }
    if (fusion_.nodes[node].kind != Node::Kind::pass) add_points(fusion_.nodes[node]);
    most_leads_.push_back(*std::ranges::max_element(leads_));
    pipeline_.levels.push_back(std::move(level_));
  }

  void add_store(const Store& store) {
    const bool is_kept = store.buffer != Node::kUnused;
    std::vector<int> queues;
    for (int queue = 0; queue < std::ssize(queues_) && is_kept; ++queue) {
      if (queues_[queue].array == store.buffer && queues_[queue].channel == store.channel)
        queues.push_back(queue);
    }
    if (queues.empty()) queues.push_back(add_queue({store.buffer, store.channel}));
    for (const int queue : queues) {
      queues_[queue].lag = level_.lag;
      level_.pushes.push_back({queue, value_at(store.value, 0)});
      level_.entries.push_back(entry_of(queue));
      level_.entries.back().is_written =
          is_kept && fusion_.arrays[store.buffer].is_output && queue == queues[0];
    }
  }

  Pipeline::Entry entry_of(int queue) const {
    const Queue& of = queues_[queue];
    return {
        .slot = queue, .lag = of.lag, .array = of.array, .channel = of.channel, .ghosts = of.ghosts[kPlanes]};
  }

  // A field's injections and samplings are sorted by channel.
  void add_points(const Node& node) {
    const auto assign = [&](const auto& tasks, int& total, int Pipeline::Entry::*count) {
      for (Pipeline::Entry& entry : level_.entries) {
        const auto tasks_below = [&](int channel) {
          const auto is_below = [&](const auto& task) { return task.channel < channel; };
          return static_cast<int>(std::ranges::partition_point(tasks, is_below) - tasks.begin());
        };
        entry.first_point = total + tasks_below(entry.channel);
        entry.*count = tasks_below(entry.channel + 1) - tasks_below(entry.channel);
      }
      total += static_cast<int>(tasks.size());
    };
    if (node.kind == Node::Kind::sources) {
      assign(plan_.fields[node.field].injections, pipeline_.injects, &Pipeline::Entry::injects);
    } else {
      assign(plan_.fields[node.field].samplings, pipeline_.samples, &Pipeline::Entry::samples);
    }
  }

  Value emit(const Pipeline::Operation& operation) {
    level_.code.push_back(operation);
    return static_cast<Value>(level_.code.size()) - 1;
  }

  void add_arithmetic(Value value) {
    Instruction arithmetic = passes_[node_].code[value];
    for (std::size_t i = 0; i < operands_of(arithmetic).size(); ++i)
      arithmetic.operands[i] = value_at(arithmetic.operands[i], leads_[value]);
    values_[{value, leads_[value]}] = emit(arithmetic);
  }

  // The value for the cell whose stores are `lead` moves away. Only arithmetic is carried from move to move.
  Value value_at(Value value, int lead) {
    if (const auto known = values_.find({value, lead}); known != values_.end()) return known->second;
    const Instruction& instruction = passes_[node_].code[value];
    Value result = 0;
    if (instruction.kind == Kind::load) {
      const int queue = queue_of(node_, instruction.access);
      const auto [planes, rows, columns] = instruction.access.offset;
      const int lag = level_.lag - lead - static_cast<int>(planes);
      if (Queue& of = queues_[queue]; is_fetched(of))
        of.lag = std::min(of.lag, lag - least_delay(of, instruction.access));
      result = emit(Pipeline::Read{queue, static_cast<int>(rows), static_cast<int>(columns), lag});
    } else if (instruction.kind == Kind::apply) {
      if (!carried_.contains(value)) {
        carried_[value] = add_queue({.lag = level_.lag - leads_[value]});
        level_.pushes.push_back({carried_[value], values_.at({value, leads_[value]})});
      }
      result = emit(Pipeline::Read{carried_[value], 0, 0, level_.lag - lead});
    } else {
      result = emit(operation(instruction, *fusion_.nodes[node_].call, fusion_.nodes[node_].step));
    }
    return values_[{value, lead}] = result;
  }

  // A ghost's cell lies as far inside as the ghost outside, so a rule makes a one-sided stencil reach both
  // ways.
  void find_margins() {
    for (int node = static_cast<int>(passes_.size()) - 1; node >= 0; --node) {
      const Pipeline::Level& level = pipeline_.levels[node];
      Index3 before{};
      Index3 after{};
      for (const Pipeline::Entry& entry : level.entries) {
        before = max_each(before, queues_[entry.slot].before);
        after = max_each(after, queues_[entry.slot].after);
      }
      pipeline_.warm_up = std::max<int>(pipeline_.warm_up, before[kPlanes] - level.lag + most_leads_[node]);
      for (const Instruction& each : passes_[node].code) {
        if (each.kind != Kind::load) continue;
        Queue& queue = queues_[queue_of(node, each.access)];
        for (int axis = 0; axis < 3; ++axis) {
          const Index offset = each.access.offset[axis];
          const Pipeline::Ghosts& ghosts = queue.ghosts[axis];
          const bool folds = ghosts.any() && pipeline_.rules[ghosts.rules[offset < 0 ? 0 : 1]].fold;
          queue.before[axis] =
              std::max(queue.before[axis], before[axis] + (folds ? std::abs(offset) : -offset));
          queue.after[axis] = std::max(queue.after[axis], after[axis] + (folds ? std::abs(offset) : offset));
          pipeline_.reach[axis] = std::max(pipeline_.reach[axis], std::abs(offset));
        }
        pipeline_.before = max_each(pipeline_.before, queue.before);
        pipeline_.after = max_each(pipeline_.after, queue.after);
      }
    }
  }

  void add_fetch(int queue) {
    const Queue& of = queues_[queue];
    const bool is_own = max_each(max_each(of.before, of.after), max_each(of.below, of.above)) == Index3{};
    pipeline_.fetches.push_back({entry_of(queue), is_own});
    pipeline_.warm_up = std::max<int>(pipeline_.warm_up, of.before[kPlanes] - of.lag);
  }

  template <class Visit>
  void for_each_read(Visit visit) {
    for (Pipeline::Level& level : pipeline_.levels) {
      for (Pipeline::Operation& operation : level.code) {
        if (auto* read = std::get_if<Pipeline::Read>(&operation)) visit(*read, queues_[read->slot]);
      }
    }
  }

  void lay_out_queues() {
    for_each_read([](const Pipeline::Read& read, Queue& queue) {
      queue.length = std::max(queue.length, read.shared_plane - queue.lag + 1);
    });
    std::vector<int> heads;
    for (const Queue& queue : queues_) {
      heads.push_back(std::exchange(pipeline_.slots, pipeline_.slots + queue.length));
      pipeline_.live_slots += queue.length - 1;
    }
    for_each_read([&](Pipeline::Read& read, const Queue& queue) {
      const int lag = std::exchange(read.shared_plane, 0);
      read.slot = heads[read.slot] + lag - queue.lag;
      if (read.rows != 0 || read.columns != 0)
        read.shared_plane = share({read.slot - 1, lag - 1, queue.ghosts[kRows], queue.ghosts[kColumns]});
    });
    for (Pipeline::Fetch& fetch : pipeline_.fetches) fetch.entry.slot = heads[fetch.entry.slot];
    for (Pipeline::Level& level : pipeline_.levels) {
      for (Pipeline::Level::Push& push : level.pushes) push.slot = heads[push.slot];
      for (Pipeline::Entry& entry : level.entries) entry.slot = heads[entry.slot];
    }
  }

  int share(const Pipeline::SharedPlane& plane) {
    std::vector<Pipeline::SharedPlane>& planes = pipeline_.shared_planes;
    const auto place = std::ranges::find(planes, plane.slot, &Pipeline::SharedPlane::slot) - planes.begin();
    if (place == std::ssize(planes)) planes.push_back(plane);
    return static_cast<int>(place);
  }

  void group_ghosts() {
    const auto places = [&](const Pipeline::Ghosts& ghosts) {
      const auto fold = [&](int side) {
        return ghosts.any() ? pipeline_.rules[ghosts.rules[side]].fold : std::nullopt;
      };
      return std::tuple{ghosts.counts, fold(0), fold(1)};
    };
    std::map<std::array<decltype(places({})), 2>, Pipeline::GhostList> lists;
    for (int number = 0; number < std::ssize(pipeline_.shared_planes); ++number) {
      const auto& [slot, lag, rows, columns] = pipeline_.shared_planes[number];
      if (rows.any() || columns.any()) lists[{places(rows), places(columns)}].planes.push_back(number);
    }
    for (auto& entry : lists) pipeline_.ghost_lists.push_back(std::move(entry.second));
  }

  const Fusion& fusion_;
  const Plan& plan_;
  const UniformList uniforms_;
  const int arrival_;
  std::vector<Pass> passes_;  // by node
  Pipeline pipeline_;
  std::vector<Queue> queues_;
  std::map<std::tuple<int, int, int>, int> queue_read_;            // by node, array and channel
  std::map<std::tuple<const Call*, int, int>, int> rule_numbers_;  // by wall, channel and step
  std::vector<int> most_leads_;                                    // by node

  // Of the level being built.
  int node_ = 0;
  std::vector<int> leads_;
  Pipeline::Level level_;
  std::map<std::pair<Value, int>, Value> values_;  // by the pass's value and its lead
  std::map<Value, int> carried_;
};

}  // namespace

int Pipeline::Rule::distance(int ghost) const {
  if (!fold) return 0;
  return *fold == Wall::Fold::nearest ? ghost : 2 * ghost - (*fold == Wall::Fold::reflect ? 1 : 0);
}

int Pipeline::length_of(const GhostList& list, int tile_height, int tile_width) const {
  const SharedPlane& plane = shared_planes[list.planes.front()];
  return plane.rows.count() * tile_width + plane.columns.count() * tile_height;
}

Pipeline make_pipeline(const Fusion& fusion, const Axes& axes, int arrival) {
  return Builder(fusion, axes, arrival).build();
}

}  // namespace fp64sim::cuda
