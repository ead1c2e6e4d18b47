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
  // If an intermediate reads it beyond a wall of the plane: the slot, from the head, that gets those ghosts.
  std::optional<int> padded_slot{};
};

// Until `lay_out_queues`, every slot is the number of a queue, and a Read's `shared_plane` is its lag.
class Builder {
 public:
  Builder(const Fusion& fusion, const Axes& axes, int arrival)
      : fusion_(fusion), plan_(*fusion.plan), uniforms_(fusion), arrival_(arrival) {
    pipeline_.axes = axes;
    for (const Node& node : fusion.nodes) {
      passes_.push_back(pass_of(fusion, node, axes));
      leads_.push_back(leads_of(passes_.back().code));
    }
    for (const auto& [below, above] : fusion.overhangs())
      overhangs_.push_back({in_order_of(axes, below), in_order_of(axes, above)});
  }

  Pipeline build() {
    find_derived();
    find_queues();
    for (Queue& queue : queues_) find_ghosts(queue);
    find_padded_slots();
    find_lags();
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
    const std::optional<int> field = fusion_.arrays[array].field;
    return fusion_.fills_ghosts && field ? &plan_.fields[*field] : nullptr;
  }

  bool is_intermediate(const Queue& queue) const {
    return fusion_.fills_ghosts && queue.array != Node::kUnused && !fusion_.arrays[queue.array].field;
  }

  // How far a load reads beyond the cells that its stage writes.
  Fusion::Overhang reach_of(int node, const Access& access) const {
    return {overhangs_[node].below - access.offset, overhangs_[node].above + access.offset};
  }

  // Reductions end a sweep, so only its first stage can read their results. Those are on the device only if
  // no other pass of that stage reads them than the last.
  void find_derived() {
    for (int node = 0; node < std::ssize(passes_); ++node) {
      if (passes_[node].derived_uniforms == 0) continue;
      deriving_ = fusion_.nodes[node].call;
      pipeline_.derived = passes_[node].derived_uniforms;
      pipeline_.first_derived = uniforms_.place_of(*deriving_, fusion_.nodes[node].step, 0);
    }
  }

  // A channel has one queue, unless steps at different times read the ghosts of its changing walls.
  void find_queues() {
    std::map<std::tuple<int, int, int>, int> numbers;  // by array, channel and step
    for (const bool off_cell : {true, false}) {
      for (int node = 0; node < std::ssize(passes_); ++node) {
        for (const Instruction& each : passes_[node].code) {
          const int array = each.access.buffer, channel = each.access.channel;
          const auto [below, above] = reach_of(node, each.access);
          if (each.kind != Kind::load || (max_each(below, above) != Index3{}) != off_cell) continue;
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
          queue.below = max_each(queue.below, below);
          queue.above = max_each(queue.above, above);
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
    const bool is_derived = &call == deriving_ && instruction.index < pipeline_.derived;
    return Pipeline::Uniform{uniforms_.place_of(call, step, instruction.index),
                             is_derived ? std::optional(instruction.index) : std::nullopt};
  }

  // How many moves a plane is in its queue before it holds what this load needs of the cell's own column. A
  // ghost below the grid has to wait for its cell, which comes after it.
  int delay_in_column(const Queue& queue, int node, const Access& access) const {
    const Pipeline::Ghosts& ghosts = queue.ghosts[kPlanes];
    const auto below = static_cast<int>(reach_of(node, access).below[kPlanes]);
    const int for_ghost = below > 0 && ghosts.any() ? pipeline_.rules[ghosts.rules[0]].distance(below) : 0;
    return std::max(for_ghost, is_fetched(queue) ? arrival_ : 0);
  }

  // Whether threads compute the node whose own cells are ghosts of this queue.
  bool runs_on_ghosts(int node, const Queue& queue) const {
    const Index3 overhang = max_each(overhangs_[node].below, overhangs_[node].above);
    return (overhang[kRows] > 0 && queue.ghosts[kRows].any()) ||
           (overhang[kColumns] > 0 && queue.ghosts[kColumns].any());
  }

  // Ghosts in a plane are made in shared memory, so such a queue passes through there once, and keeps them.
  void find_padded_slots() {
    for (int node = 0; node < std::ssize(passes_); ++node) {
      for (const Instruction& each : passes_[node].code) {
        if (each.kind != Kind::load) continue;
        Queue& queue = queues_[queue_of(node, each.access)];
        if (!runs_on_ghosts(node, queue)) continue;
        queue.padded_slot =
            std::max(queue.padded_slot.value_or(0), delay_in_column(queue, node, each.access));
      }
    }
  }

  // How many moves a plane has been in its queue before this load can take it.
  int least_delay(const Queue& queue, int node, const Access& access) const {
    if (runs_on_ghosts(node, queue)) return queue.padded_slot.value() + 1;
    return delay_in_column(queue, node, access) + (is_lateral(access) ? 1 : 0);
  }

  // By the nodes whose results this one reads, the moves that it must lag behind each.
  std::map<int, int> waits_of(int node, const std::map<int, int>& producers) const {
    std::map<int, int> waits;
    const std::vector<Instruction>& code = passes_[node].code;
    const auto wait_for = [&](const Instruction& load, int lead) {
      if (load.kind != Kind::load) return;
      const Queue& queue = queues_[queue_of(node, load.access)];
      if (is_fetched(queue)) return;
      const int moves =
          lead + static_cast<int>(load.access.offset[kPlanes]) + least_delay(queue, node, load.access);
      int& wait = waits[producers.at(queue.array)];
      wait = std::max(wait, moves);
    };
    for (Value value = 0; value < std::ssize(code); ++value) {
      wait_for(code[value], 0);
      for (const Value operand : operands_of(code[value])) wait_for(code[operand], leads_[node][value]);
    }
    return waits;
  }

  // A level that may write to memory gets ahead of no earlier one, so that nothing is written over before it
  // has been fetched. An intermediate is computed as late as it can be, which keeps its queue short.
  void find_lags() {
    const auto count = static_cast<int>(passes_.size());
    std::map<int, int> producers;  // by array
    std::vector<std::map<int, int>> waits;
    int most = 0;
    for (int node = 0; node < count; ++node) {
      int lag = fusion_.writes_intermediate(fusion_.nodes[node]) ? 0 : most;
      for (const auto& [producer, wait] : waits.emplace_back(waits_of(node, producers)))
        lag = std::max(lag, lags_[producer] + wait);
      lags_.push_back(lag);
      most = std::max(most, lag);
      for (const Store& store : passes_[node].stores) producers[store.buffer] = node;
    }
    std::vector<int> latest(count, most);
    for (int node = count - 1; node >= 0; --node) {
      if (fusion_.writes_intermediate(fusion_.nodes[node])) lags_[node] = latest[node];
      for (const auto& [producer, wait] : waits[node])
        latest[producer] = std::min(latest[producer], lags_[node] - wait);
    }
  }

  void add_level(int node) {
    const Pass& pass = passes_[node];
    node_ = node;
    level_ = {};
    level_.lag = lags_[node];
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
    const int lead = leads_[node_][value];
    for (std::size_t i = 0; i < operands_of(arithmetic).size(); ++i)
      arithmetic.operands[i] = value_at(arithmetic.operands[i], lead);
    values_[{value, lead}] = emit(arithmetic);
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
        of.lag = std::min(of.lag, lag - least_delay(of, node_, instruction.access));
      result = emit(Pipeline::Read{queue, static_cast<int>(rows), static_cast<int>(columns), lag});
    } else if (instruction.kind == Kind::apply) {
      if (!carried_.contains(value)) {
        const int own_lead = leads_[node_][value];
        carried_[value] = add_queue({.lag = level_.lag - own_lead});
        level_.pushes.push_back({carried_[value], values_.at({value, own_lead})});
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
    Index3 before{};  // of the cells that the node's stage writes
    Index3 after{};
    for (int node = static_cast<int>(passes_.size()) - 1; node >= 0; --node) {
      const Pipeline::Level& level = pipeline_.levels[node];
      if (!fusion_.writes_intermediate(fusion_.nodes[node])) {
        before = after = {};
        for (const Pipeline::Entry& entry : level.entries) {
          before = max_each(before, queues_[entry.slot].before);
          after = max_each(after, queues_[entry.slot].after);
        }
      }
      const Index first_plane = before[kPlanes] + overhangs_[node].below[kPlanes];
      pipeline_.warm_up =
          std::max<int>(pipeline_.warm_up, first_plane - level.lag + std::ranges::max(leads_[node]));
      for (const Instruction& each : passes_[node].code) {
        if (each.kind != Kind::load) continue;
        Queue& queue = queues_[queue_of(node, each.access)];
        const auto [below, above] = reach_of(node, each.access);
        for (int axis = 0; axis < 3; ++axis) {
          const Pipeline::Ghosts& ghosts = queue.ghosts[axis];
          const auto folded = [&](int side, Index reach) {
            return ghosts.any() && pipeline_.rules[ghosts.rules[side]].fold && reach > 0
                       ? reach
                       : std::numeric_limits<int>::min();
          };
          queue.before[axis] =
              std::max(queue.before[axis], before[axis] + std::max(below[axis], folded(1, above[axis])));
          queue.after[axis] =
              std::max(queue.after[axis], after[axis] + std::max(above[axis], folded(0, below[axis])));
          pipeline_.reach[axis] = std::max(pipeline_.reach[axis], std::abs(each.access.offset[axis]));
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
        if (auto* read = std::get_if<Pipeline::Read>(&operation)) visit(*read);
      }
    }
  }

  void lay_out_queues() {
    for_each_read([&](const Pipeline::Read& read) {
      Queue& queue = queues_[read.slot];
      queue.length = std::max(queue.length, read.shared_plane - queue.lag + 1);
    });
    std::vector<int> heads;
    for (const Queue& queue : queues_) {
      heads.push_back(std::exchange(pipeline_.slots, pipeline_.slots + queue.length));
      pipeline_.live_slots += queue.length - 1;
    }
    const auto share = [&](int number, int depth) {
      const Queue& queue = queues_[number];
      std::vector<Pipeline::SharedPlane>& planes = pipeline_.shared_planes;
      if (const auto known = shared_plane_of(heads[number] + depth)) return *known;
      planes.push_back({heads[number] + depth, queue.lag + depth, queue.ghosts[kRows], queue.ghosts[kColumns],
                        queue.padded_slot == depth, std::nullopt});
      return static_cast<int>(planes.size()) - 1;
    };
    for_each_read([&](Pipeline::Read& read) {
      const int depth = std::exchange(read.shared_plane, 0) - queues_[read.slot].lag;
      if (read.rows != 0 || read.columns != 0) read.shared_plane = share(read.slot, depth - 1);
      read.slot = heads[read.slot] + depth;
    });
    for (int number = 0; number < std::ssize(queues_); ++number) {
      if (const std::optional<int> depth = queues_[number].padded_slot) share(number, *depth);
    }
    for (int level = 0; level < std::ssize(pipeline_.levels); ++level) {
      for (const Pipeline::Entry& entry : pipeline_.levels[level].entries) {
        if (is_intermediate(queues_[entry.slot]) && queues_[entry.slot].length == 2)
          leave_to_shared_memory(heads[entry.slot], level);
      }
    }
    for (Pipeline::Fetch& fetch : pipeline_.fetches) fetch.entry.slot = heads[fetch.entry.slot];
    for (Pipeline::Level& level : pipeline_.levels) {
      for (Pipeline::Level::Push& push : level.pushes) push.slot = heads[push.slot];
      for (Pipeline::Entry& entry : level.entries) entry.slot = heads[entry.slot];
    }
  }

  std::optional<int> shared_plane_of(int slot) const {
    const std::vector<Pipeline::SharedPlane>& planes = pipeline_.shared_planes;
    const auto found = std::ranges::find(planes, slot, &Pipeline::SharedPlane::slot);
    return found == planes.end() ? std::nullopt : std::optional<int>(found - planes.begin());
  }

  // A flux that waits one move for its neighbours is in shared memory anyway, so it needs no register
  // meanwhile. Its stage has few to spare.
  void leave_to_shared_memory(int head, int level) {
    const std::optional<int> plane = shared_plane_of(head);
    if (!plane) return;
    pipeline_.shared_planes[*plane].level = level;
    --pipeline_.live_slots;
    for_each_read([&](Pipeline::Read& read) {
      if (read.slot == head + 1) read = {Pipeline::Read::kOnlyShared, read.rows, read.columns, *plane};
    });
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
      const Pipeline::SharedPlane& plane = pipeline_.shared_planes[number];
      if (plane.rows.any() || plane.columns.any())
        lists[{places(plane.rows), places(plane.columns)}].planes.push_back(number);
    }
    for (auto& entry : lists) pipeline_.ghost_lists.push_back(std::move(entry.second));
  }

  const Fusion& fusion_;
  const Plan& plan_;
  const UniformList uniforms_;
  const int arrival_;
  const Call* deriving_ = nullptr;
  // By node:
  std::vector<Pass> passes_;
  std::vector<Fusion::Overhang> overhangs_;
  std::vector<std::vector<int>> leads_;
  std::vector<int> lags_;

  Pipeline pipeline_;
  std::vector<Queue> queues_;
  std::map<std::tuple<int, int, int>, int> queue_read_;            // by node, array and channel
  std::map<std::tuple<const Call*, int, int>, int> rule_numbers_;  // by wall, channel and step

  // Of the level being built.
  int node_ = 0;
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
