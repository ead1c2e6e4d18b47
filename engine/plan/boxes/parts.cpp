#include "engine/plan/boxes/parts.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "engine/core/environment.hpp"
#include "engine/plan/boxes/conditions.hpp"
#include "engine/plan/boxes/division.hpp"
#include "engine/plan/boxes/simplify.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/layer.hpp"
#include "engine/plan/lower/stage_builder.hpp"

namespace fp64sim {
namespace {

constexpr double kMostCostOfParts = 0.75;  // over that of the whole pass
// A kernel takes as long to compile as a few billion operations take. In each run it must save this many, and
// this share of the whole pass.
constexpr double kLeastSavedByAKernel = 1 << 20, kLeastShareSavedByAKernel = 0.03;
constexpr double kMostShareCopiedBack = 1.0 / 3;

bool overwrites_input_of(const Pass& writer, const Pass& reader) {
  std::set<std::pair<int, int>> written;
  for (const Store& store : writer.stores) written.emplace(store.buffer, store.channel);
  const auto is_written = [&](const Access& read) { return written.contains({read.buffer, read.channel}); };
  const auto loads = [&](const Instruction& each) {
    return each.kind == Instruction::Kind::load && is_written(each.access);
  };
  const auto convolves = [&](const Convolution& each) {
    return std::ranges::any_of(each.inputs, is_written);
  };
  return std::ranges::any_of(reader.code, loads) || std::ranges::any_of(reader.convolutions, convolves);
}

// Stores that test different axes need fewer boxes apart: three pairs of slabs, in place of 27 boxes. One
// that writes in place waits for those that read the old value, and a cycle of them stays together.
std::vector<Pass> apart_by_axes(const Pass& whole, const PositionConditions& conditions) {
  std::map<int, std::vector<Store>> waiting;
  for (const Store& store : whole.stores) waiting[conditions.axes_tested(store.value)].push_back(store);
  std::vector<Pass> passes;
  const auto is_ready = [&](const auto& entry) {
    const Pass writer = with_stores(whole, entry.second);
    return std::ranges::none_of(waiting, [&](const auto& other) {
      return other.first != entry.first && overwrites_input_of(writer, with_stores(whole, other.second));
    });
  };
  for (auto next = waiting.begin(); (next = std::ranges::find_if(waiting, is_ready)) != waiting.end();) {
    passes.push_back(with_stores(whole, next->second));
    waiting.erase(next);
  }
  std::vector<Store> rest;
  for (const auto& entry : waiting) rest.insert(rest.end(), entry.second.begin(), entry.second.end());
  if (!rest.empty()) passes.push_back(with_stores(whole, rest));
  return passes;
}

struct Splitting {
  std::vector<PassOnBox> parts;
  std::vector<int> old;  // by buffer: the one in which the cells that no part writes keep their values
  double cost = 0;
};

class PassSplitter {
 public:
  PassSplitter(const Plan& plan, const Graph::Extract& whole, bool is_forced)
      : plan_(plan),
        whole_(whole),
        costs_(plan.problem.grid.shape),
        cost_(costs_.of({whole.pass, costs_.grid})),
        price_(is_forced ? 0 : std::max(kLeastSavedByAKernel, kLeastShareSavedByAKernel * cost_)),
        most_cost_(is_forced ? HUGE_VAL : std::min(kMostCostOfParts * cost_, cost_ - price_)) {}

  std::optional<Splitting> split() const {
    if (most_cost_ <= 0) return std::nullopt;
    const PositionConditions conditions(whole_.pass, whole_.uniforms.fixed);
    if (conditions.empty()) return std::nullopt;
    Splitting best = split({whole_.pass});
    if (const std::vector<Pass> apart = apart_by_axes(whole_.pass, conditions); apart.size() > 1) {
      Splitting other = split(apart);
      if (other.cost + price_ * kernels_in(other) < best.cost + price_ * kernels_in(best))
        best = std::move(other);
    }
    const auto is_whole = [&](const PassOnBox& part) {
      return part.pass == whole_.pass && part.box == costs_.grid;
    };
    const auto is_a_layer = [](const PassOnBox& part) { return is_layer(part.pass); };
    if (best.cost > most_cost_ || std::ranges::all_of(best.parts, is_whole) ||
        std::ranges::any_of(best.parts, is_a_layer))
      return std::nullopt;
    return best;
  }

 private:
  static double kernels_in(const Splitting& splitting) {
    double count = 0;
    for (auto part = splitting.parts.begin(); part != splitting.parts.end(); ++part)
      count += std::ranges::find(splitting.parts.begin(), part, part->pass, &PassOnBox::pass) == part ? 1 : 0;
    return count;
  }

  Splitting split(const std::vector<Pass>& passes) const {
    std::vector<Division> divisions;
    divisions.reserve(passes.size());
    for (const Pass& pass : passes) divisions.emplace_back(pass, whole_.uniforms.fixed, costs_);
    Splitting result{{}, buffers_with_old_values()};
    do {
      result.parts.clear();
      for (const Division& division : divisions)
        std::ranges::move(division.parts(result.old, price_), std::back_inserter(result.parts));
    } while (stop_copying_much_back(result));
    add_copies_back(result);
    for (const PassOnBox& part : result.parts) result.cost += costs_.of(part);
    return result;
  }

  // Nothing needs a field's old buffer once it has changed places with a spare.
  std::vector<int> buffers_with_old_values() const {
    std::vector<int> old(whole_.slots.size());
    std::iota(old.begin(), old.end(), 0);
    for (const Store& store : whole_.pass.stores) {
      const Slot& slot = plan_.slots[whole_.slots[store.buffer]];
      if (!slot.is_spare) continue;
      const auto present = std::ranges::find(whole_.slots, plan_.fields[slot.field.value()].levels.front());
      if (present != whole_.slots.end()) old[store.buffer] = static_cast<int>(present - whole_.slots.begin());
    }
    return old;
  }

  // Says whether there was such a buffer.
  bool stop_copying_much_back(Splitting& splitting) const {
    std::vector<double> shares(splitting.old.size());
    for (const auto& [pass, box] : splitting.parts) {
      for (const Store& store : pass.stores) {
        shares[store.buffer] +=
            share_of(box, costs_.grid.hi) / plan_.slots[whole_.slots[store.buffer]].channels;
      }
    }
    const std::vector<int> before = splitting.old;
    for (int buffer = 0; buffer < std::ssize(shares); ++buffer) {
      if (shares[buffer] > kMostShareCopiedBack) splitting.old[buffer] = buffer;
    }
    return splitting.old != before;
  }

  void add_copies_back(Splitting& splitting) const {
    std::vector<PassOnBox> copies;
    for (const auto& [pass, box] : splitting.parts) {
      Pass copy = with_stores(whole_.pass, {});
      for (const Store& store : pass.stores) {
        if (splitting.old[store.buffer] == store.buffer) continue;
        copy.stores.push_back(
            {splitting.old[store.buffer], store.channel, static_cast<Value>(copy.code.size())});
        copy.code.push_back({.kind = Instruction::Kind::load, .access = {store.buffer, store.channel}});
      }
      if (!copy.stores.empty()) copies.push_back({std::move(copy), box});
    }
    std::ranges::move(copies, std::back_inserter(splitting.parts));
  }

  const Plan& plan_;
  const Graph::Extract& whole_;
  BoxCosts costs_;
  double cost_;
  double price_;  // of a kernel
  double most_cost_;
};

}  // namespace

std::optional<bool> forced_boxes() {
  const auto given = numbers_from_environment("FP64SIM_BOXES", 1, 0);
  return given ? std::optional(given->front() != 0) : std::nullopt;
}

Call add_call_with_parts(Plan& plan, Graph::Extract extract) {
  const std::optional<bool> forced = forced_boxes();
  std::optional<Splitting> splitting;
  if (forced != false) splitting = PassSplitter(plan, extract, forced.has_value()).split();
  if (!splitting) return add_call(plan, std::move(extract));

  extract.pass.runs_in_parts = std::ranges::count(splitting->parts, extract.pass, &PassOnBox::pass) == 0;
  Call call = add_call(plan, std::move(extract));
  for (auto& [pass, box] : splitting->parts)
    call.parts.push_back({add_call(plan, {std::move(pass), {}, {}}).pass, box});
  for (int buffer = 0; buffer < std::ssize(splitting->old); ++buffer) {
    if (splitting->old[buffer] != buffer) call.traded_by_parts.push_back({splitting->old[buffer], buffer});
  }
  return call;
}

}  // namespace fp64sim
