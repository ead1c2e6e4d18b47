#include "engine/plan/boxes/division.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "engine/plan/boxes/simplify.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/layer.hpp"
#include "engine/plan/storage_order.hpp"

namespace fp64sim {
namespace {

// These two bound the time that planning takes.
constexpr Index kMostEvaluations = 1 << 20;
constexpr std::size_t kMostLeaves = 512;

constexpr double kOperationsPerByte = 0.5;
constexpr double kOperationsOfADivision = 4, kOperationsOfAFunction = 25;
constexpr double kCellsLostPerRow = 8, kCellsLostPerBox = 256;

double operations_to_compute(const Instruction& each) {
  if (each.kind != Instruction::Kind::apply) return 1;
  if (each.op == Op::divide || each.op == Op::sqrt) return kOperationsOfADivision;
  return is_transcendental(each.op) || reads_table(each.op) || each.op == Op::philox ? kOperationsOfAFunction
                                                                                     : 1;
}

int number_among(std::vector<Pass>& passes, Pass pass) {
  const auto number = std::ranges::find(passes, pass) - passes.begin();
  if (number == std::ssize(passes)) passes.push_back(std::move(pass));
  return static_cast<int>(number);
}

// A box, the passes that are right in it, and the one that it has.
struct Served {
  Box box;
  std::vector<int> offers;
  int pass;

  bool can_take(int other) const { return std::ranges::count(offers, other) > 0; }
};

// Greedily, the kernel that saves the most.
void choose_kernels(std::vector<Served>& boxes, const std::vector<double>& per_cell, const BoxCosts& costs,
                    double price) {
  for (;;) {
    // The boxes of the first pass will be joined again, so their rows are short only once others cut them.
    std::set<std::pair<Index, Index>> cut_rows;
    const auto rows_of = [&](const Box& box) {
      return std::pair(box.lo[costs.order[0]], box.lo[costs.order[1]]);
    };
    for (const Served& each : boxes) {
      if (each.pass != 0) cut_rows.insert(rows_of(each.box));
    }
    const auto saving = [&](const Served& each, int pass) {
      const double cells = costs.cells(each.box);
      const double in_long_rows = share_of(each.box, costs.grid.hi) * costs.cells(costs.grid);
      return per_cell[each.pass] * (cut_rows.contains(rows_of(each.box)) ? cells : in_long_rows) -
             per_cell[pass] * cells;
    };
    std::vector<double> savings(per_cell.size());
    for (const Served& each : boxes) {
      for (const int pass : each.offers) savings[pass] += std::max(0.0, saving(each, pass));
    }
    for (std::size_t pass = 0; pass < savings.size(); ++pass) savings[pass] -= per_cell[pass] > 0 ? price : 0;
    const auto best = static_cast<int>(std::ranges::max_element(savings) - savings.begin());
    if (savings[best] <= 0) return;
    for (Served& each : boxes) {
      if (each.can_take(best) && saving(each, best) > 0) each.pass = best;
    }
  }
}

// A simpler pass costs no further kernel if it can take all the boxes of another.
void take_simpler_kernels(std::vector<Served>& boxes, const std::vector<double>& per_cell) {
  for (const Served& first : boxes) {
    for (const int offer : first.offers) {
      const int present = first.pass;
      const auto agrees = [&](const Served& each) { return each.pass != present || each.can_take(offer); };
      if (per_cell[offer] >= per_cell[present] || !std::ranges::all_of(boxes, agrees)) continue;
      for (Served& each : boxes) each.pass = each.pass == present ? offer : each.pass;
    }
  }
}

// The boxes come in rising order.
void join_neighbours(std::vector<Served>& boxes, int axis) {
  std::vector<Served> joined;
  for (const Served& next : boxes) {
    const auto before = std::ranges::find_if(joined, [&](const Served& each) {
      return each.pass == next.pass &&
             each.box.with_range(axis, each.box.hi[axis], next.box.hi[axis]) == next.box;
    });
    if (before == joined.end()) {
      joined.push_back(next);
    } else {
      before->box.hi[axis] = next.box.hi[axis];
    }
  }
  boxes = std::move(joined);
}

}  // namespace

BoxCosts::BoxCosts(const Index3& shape) : grid{{}, shape}, order(order_with_long_rows(shape)) {}

// What stays the same along a row is computed once for it.
double BoxCosts::per_cell(const Pass& pass) const {
  double sum = kOperationsPerByte * static_cast<double>(bytes_per_cell(pass));
  std::vector<bool> varies;
  for (const Instruction& each : pass.code) {
    const bool is_read = each.kind == Instruction::Kind::load || each.kind == Instruction::Kind::convolved;
    varies.push_back(is_read || (each.is_index() && each.index == order.back()) ||
                     std::ranges::any_of(operands_of(each), [&](Value operand) { return varies[operand]; }));
    if (varies.back()) sum += operations_to_compute(each);
  }
  for (const Convolution& each : pass.convolutions) sum += static_cast<double>(each.table->weights.size());
  return sum;
}

double BoxCosts::cells(const Box& box) const {
  const auto [planes, rows, length] = permuted(box.extent(), order);
  const double lost = length < grid.hi[order.back()] ? kCellsLostPerRow : 0;
  const double all =
      static_cast<double>(planes) * static_cast<double>(rows) * (static_cast<double>(length) + lost);
  return all + (box == grid ? 0 : kCellsLostPerBox);
}

Division::Division(Pass pass, std::span<const double> fixed, const BoxCosts& costs) : costs_(costs) {
  passes_.push_back(std::move(pass));
  Index budget = kMostEvaluations;
  divide({costs.grid, {0}}, 0, fixed, budget);
}

// The rows are cut last, and only where a condition is still open.
void Division::divide(const Leaf& node, std::size_t level, std::span<const double> fixed, Index& budget) {
  if (level == costs_.order.size() || leaves_.size() > kMostLeaves || budget <= 0)
    return leaves_.push_back(node);
  const Pass pass = passes_[node.passes.back()];
  for (const BoxFacts& facts :
       PositionConditions(pass, fixed).layers(node.box, costs_.order[level], budget)) {
    Leaf layer{facts.box, node.passes};
    const int simpler = number_among(passes_, simplified_on(facts, pass));
    if (simpler != layer.passes.back()) layer.passes.push_back(simpler);
    divide(layer, level + 1, fixed, budget);
  }
}

std::vector<PassOnBox> Division::parts(std::span<const int> old, double price) const {
  std::vector<Pass> passes;
  std::vector<int> numbers;
  numbers.reserve(passes_.size());
  for (const Pass& pass : passes_) numbers.push_back(number_among(passes, without_kept_values(pass, old)));
  std::vector<double> per_cell(passes.size());
  std::ranges::transform(passes, per_cell.begin(), [&](const Pass& pass) { return costs_.per_cell(pass); });

  std::vector<Served> boxes;
  for (const Leaf& leaf : leaves_) {
    Served& served = boxes.emplace_back(Served{leaf.box, {}, 0});
    for (const int pass : leaf.passes) {
      // A layer's kernel is of another kind, and may not write in place.
      if (!served.can_take(numbers[pass]) && !is_layer(passes[numbers[pass]]))
        served.offers.push_back(numbers[pass]);
    }
    if (price == 0 && !served.offers.empty()) served.pass = served.offers.back();
  }
  choose_kernels(boxes, per_cell, costs_, price);
  take_simpler_kernels(boxes, per_cell);
  for (const int level : {2, 1, 0}) join_neighbours(boxes, costs_.order[level]);
  // Long rows come first, since they bring the cache lines at their ends for the short ones.
  std::ranges::stable_sort(boxes, std::greater<>(),
                           [&](const Served& each) { return each.box.extent()[costs_.order.back()]; });

  std::vector<PassOnBox> all;
  for (const Served& each : boxes) {
    if (!passes[each.pass].stores.empty()) all.push_back({passes[each.pass], each.box});
  }
  return all;
}

}  // namespace fp64sim
