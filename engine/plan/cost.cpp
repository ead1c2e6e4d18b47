#include "engine/plan/cost.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/analysis/waves.hpp"
#include "engine/plan/correlation.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

class CostCounter {
 public:
  explicit CostCounter(const Plan& plan) : plan_(plan) {}

  StepCost count() {
    add(plan_.before_dt);
    if (plan_.varying_dt) add(*plan_.varying_dt);
    return count(plan_.problem.is_coarse() ? cycle_of(plan_) : plan_.step);
  }

  StepCost count(const Actions& actions) {
    add(actions);
    end_sweep();
    if (plan_.coarse.empty()) cost_.sweep_flops = cost_.flops;
    double channels = 0;
    for (const auto& entry : channels_) channels += entry.second;
    cost_.channels = std::llround(std::ceil(channels));
    return cost_;
  }

 private:
  bool has_solves() const { return !plan_.coarse.empty() || !plan_.transform_solves.empty(); }

  void end_sweep() {
    reach_ = bulk_reach_ = {};
    cost_.sweep_flops = std::max(cost_.sweep_flops, cost_.flops - std::exchange(flops_before_, cost_.flops));
  }

  void add(const Actions& actions) {
    for_each_action(
        actions, [&](const Compute& stage) { add(stage); },
        [&](const Assign& assign) { add(assign.formula); }, [&](const Repeat& loop) { add(loop); },
        [&](const CoarseVisit&) { end_sweep(); },
        [&](const Invert& invert) { add(*plan_.transform_solves[invert.solve]); },
        [&](const Correlate& correlation) { add(correlation); }, Skip<Swap, Require, Push, Pop>());
  }

  void add(const Repeat& loop) {
    cost_.has_loops = true;
    cost_.has_fixed_loops |= !loop.until && !has_solves();
    add(loop.body);
    if (loop.until) add(*loop.until);
  }

  void add(const Formula& formula) {
    if (formula.reductions) add(*formula.reductions);
  }

  void add(const Compute& compute) {
    ++cost_.stages;
    reach_ = reach_ + compute.reach;
    cost_.reach = max_each(cost_.reach, reach_);
    if (compute.calls.empty() || !writes_few_cells(compute.calls.back()))
      bulk_reach_ = bulk_reach_ + compute.reach;
    cost_.bulk_reach = max_each(cost_.bulk_reach, bulk_reach_);
    cost_.has_reductions |= !compute.results.empty();
    for (const int fft : compute.ffts) add(plan_.ffts[fft]);
    for (const Call& call : compute.calls) {
      if (!call.box)
        cost_.only_pass = ++whole_passes_ == 1 && call.parts.empty() ? &plan_.passes[call.pass] : nullptr;
      call.parts.empty() ? add(call) : add_parts(call);
    }
    if (!compute.results.empty() && has_solves()) end_sweep();
  }

  bool writes_few_cells(const Call& call) const {
    double written = 0;
    for (const auto& [pass, box] : call.parts)
      written +=
          share_of(box, plan_.problem.grid.shape) * static_cast<double>(plan_.passes[pass].stores.size());
    return !call.parts.empty() && 2 * written < static_cast<double>(plan_.passes[call.pass].stores.size());
  }

  void add(const Call& call) {
    for (const int slot : call.slots) channels_[slot] = plan_.slots[slot].channels;
    add(plan_.passes[call.pass], share_of_grid(plan_, call));
  }

  void add_parts(const Call& call) {
    std::vector<double> channels(call.slots.size());
    for (const auto& [pass, box] : call.parts) {
      const double share = share_of(box, plan_.problem.grid.shape);
      add(plan_.passes[pass], share);
      for (std::size_t i = 0; i < channels.size(); ++i)
        channels[i] += share * plan_.footprints[pass][i].channels;
    }
    for (std::size_t i = 0; i < channels.size(); ++i) {
      double& known = channels_[call.slots[i]];
      known = std::clamp<double>(channels[i], known, plan_.slots[call.slots[i]].channels);
    }
  }

  // A complex transform of n points takes about 5 n log2 n operations. Each axis reads and writes the padded
  // array once in each direction, but the packed one goes both ways at once unless channels mix.
  void add(const FftConvolution& fft) {
    const bool mixes = plan_.problem.stencils[fft.stencil].mixes_channels;
    const Index3 shape = fft.shape.complex_shape();
    double points = 1;  // complex, for each cell of the grid
    for (int axis = 0; axis < 3; ++axis)
      points *= static_cast<double>(shape[axis]) / static_cast<double>(plan_.problem.grid.shape[axis]);
    const auto channels = static_cast<double>(std::ssize(fft.channels) + plan_.slots[fft.output].channels);
    const auto products = static_cast<double>(mixes ? fft.pairs.size() : fft.channels.size());
    double flops = 6 * (channels + products);
    double passes = channels + (mixes ? 4 * products : products - channels);
    for (const int axis : fft.shape.transformed_axes()) {
      flops += 5 * channels * std::log2(shape[axis]);
      passes += 2 * channels;
    }
    cost_.flops += std::llround(points * flops);
    cost_.bytes += std::llround(16 * points * passes + 8 * channels);
  }

  // A real transform takes half as many, and 9 to part its waves. The last axis goes both ways at once.
  void add(const TransformSolve& solve) {
    end_sweep();
    const Index3& shape = plan_.problem.grid.shape;
    for (const int axis : transformed_axes(solve, shape)) {
      cost_.flops += std::llround(2 * (2.5 * std::log2(shape[axis]) + 9));
      cost_.bytes += 32;
    }
    cost_.bytes -= 16;
  }

  void add(const Correlate& correlation) {
    end_sweep();
    const Stencil& stencil = plan_.problem.stencils[correlation.stencil];
    const int inputs = plan_.slots[correlation.input].channels;
    cost_.flops += 2 * weight_count(stencil) * (stencil.mixes_channels ? 1 : inputs);
    cost_.bytes += Index{8} * (inputs + plan_.slots[correlation.cotangent].channels);
  }

  void add(const Pass& pass, double share) {
    Index flops = 0;
    for (const Instruction& each : pass.code) {
      if (each.kind == Instruction::Kind::apply) flops += each.op == Op::fma ? 2 : 1;
    }
    for (const Convolution& each : pass.convolutions) flops += 2 * std::ssize(each.table->weights);
    cost_.flops += std::llround(share * static_cast<double>(flops));
    cost_.bytes += std::llround(share * static_cast<double>(bytes_per_cell(pass)));
  }

  const Plan& plan_;
  StepCost cost_;
  Index3 reach_{};  // these two in the sweep so far
  Index3 bulk_reach_{};
  Index flops_before_ = 0;  // that sweep
  Index whole_passes_ = 0;
  std::map<int, double> channels_;  // by slot
};

}  // namespace

Index bytes_per_cell(const Pass& pass) {
  std::vector<std::vector<bool>> is_read(pass.buffers);  // by channel
  Index channels = std::ssize(pass.stores);
  const auto read = [&](const Access& access) {
    std::vector<bool>& flags = is_read[access.buffer];
    if (access.channel >= std::ssize(flags)) flags.resize(access.channel + 1);
    if (!flags[access.channel]) ++channels;
    flags[access.channel] = true;
  };
  for (const Instruction& each : pass.code) {
    if (each.kind == Instruction::Kind::load) read(each.access);
  }
  for (const Convolution& each : pass.convolutions) std::ranges::for_each(each.inputs, read);
  return 8 * channels;
}

double share_of(const Box& box, const Index3& shape) {
  double share = 1;
  for (int axis = 0; axis < 3; ++axis)
    share *= static_cast<double>(box.extent()[axis]) / static_cast<double>(shape[axis]);
  return share;
}

double share_of_grid(const Plan& plan, const Call& call) {
  return call.box ? share_of(*call.box, plan.problem.grid.shape) : 1;
}

const Actions& cycle_of(const Plan& coarse) { return coarse.routines.back(); }

StepCost step_cost(const Plan& plan) { return CostCounter(plan).count(); }

StepCost step_back_cost(const Plan& plan) {
  return CostCounter(plan).count(plan.routines[Gradient::step_back]);
}

}  // namespace fp64sim
