#include "engine/plan/cost.hpp"

#include <set>

namespace fp64sim {
namespace {

class CostCounter {
 public:
  explicit CostCounter(const Plan& plan) : plan_(plan) {}

  StepCost count() {
    add(plan_.step);
    for (const int slot : slots_) cost_.channels += plan_.slots[slot].channels;
    return cost_;
  }

 private:
  void add(const Actions& actions) {
    for (const Action& action : actions) {
      if (const auto* compute = std::get_if<Compute>(&action.node)) add(*compute);
      if (const auto* loop = std::get_if<Repeat>(&action.node)) {
        cost_.has_loops = true;
        cost_.has_fixed_loops |= !loop->until;
        add(loop->body);
        if (loop->until && loop->until->reductions) add(*loop->until->reductions);
      }
    }
  }

  void add(const Compute& compute) {
    ++cost_.stages;
    cost_.reach = cost_.reach + compute.reach;
    cost_.has_reductions |= !compute.results.empty();
    for (const Call& call : compute.calls) {
      slots_.insert(call.slots.begin(), call.slots.end());
      add(plan_.passes[call.pass]);
    }
  }

  void add(const Pass& pass) {
    for (const Instruction& each : pass.code) {
      if (each.kind == Instruction::Kind::apply) cost_.flops += each.op == Op::fma ? 2 : 1;
    }
    for (const Convolution& each : pass.convolutions) cost_.flops += 2 * std::ssize(each.table->weights);
    cost_.bytes += bytes_per_cell(pass);
  }

  const Plan& plan_;
  StepCost cost_;
  std::set<int> slots_;
};

}  // namespace

Index bytes_per_cell(const Pass& pass) {
  std::set<std::pair<int, int>> channels_read;
  for (const Instruction& each : pass.code) {
    if (each.kind == Instruction::Kind::load) channels_read.emplace(each.access.buffer, each.access.channel);
  }
  for (const Convolution& each : pass.convolutions) {
    for (const Access& input : each.inputs) channels_read.emplace(input.buffer, input.channel);
  }
  return 8 * (std::ssize(channels_read) + std::ssize(pass.stores));
}

StepCost step_cost(const Plan& plan) { return CostCounter(plan).count(); }

}  // namespace fp64sim
