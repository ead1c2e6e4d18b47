// The part of a Sweep that keeps hoisted values up to date (engine/plan/hoist/hoisted.hpp).
#include <algorithm>
#include <utility>

#include "engine/core/timings.hpp"
#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/exec/hoist/stamps.hpp"
#include "engine/exec/sweep/sweep.hpp"
#include "engine/exec/timing/action_timer.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

// All the cells whose inputs the layout has, which are all that a pass can ask for. Those round a wrapped
// axis are images of the block's own.
Box cells_to_fill(const Pass& fill, const Layout& layout, const SweepRules& rules) {
  const Box padded = layout.block.grown(layout.halo);
  Box box = padded;
  for (const Instruction& each : fill.code) {
    if (each.kind == Instruction::Kind::load)
      box = intersect(box, padded.shifted(Index3{} - each.access.offset));
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (rules.wrapped[axis]) box = box.with_range(axis, 0, layout.shape[axis]);
  }
  return box;
}

}  // namespace

void Sweep::refresh_hoisted(const Compute& stage, std::span<const double> scalars) {
  for (const Call& call : stage.calls) {
    for (const int slot : call.slots) {
      const std::optional<int> number = context_.plan.slots[slot].hoisted;
      if (!number) continue;
      const Call& fill = context_.plan.hoisted->fields[*number].fill;
      if (std::ranges::any_of(fill.slots, [&](int input) { return collector_.has_changed(input); })) run();
      if (!stamps_->is_up_to_date(*number, evaluate(fill.uniforms.changing, scalars)))
        fill_hoisted(*number, scalars);
    }
  }
  if (stage.changing_axis_arrays.empty()) return;
  if (std::ssize(values_) >= AxisArrays::kRows) run();  // each node may hold on to a row
  const timings::Scope timed(account_of_new_passes());
  for (const int number : stage.changing_axis_arrays)
    storage_.axis_arrays()->bring_up_to_date(number, scalars);
}

void Sweep::fill_hoisted(int number, std::span<const double> scalars) {
  run();
  const timings::Scope timed(account_of_new_passes());
  const auto& [slot, fill] = context_.plan.hoisted->fields[number];
  const Layout& layout = context_.layout;
  const Margin whole{context_.rules.exchanged_part(layout.halo), true};
  Launch launch{context_.kernels[fill.pass].get(),
                cells_to_fill(context_.plan.passes[fill.pass], layout, context_.rules),
                {},
                evaluate(fill.uniforms, scalars)};
  launch.keeps_halo = true;
  std::vector<Volume*> inputs;
  std::vector<HaloExchange::Request> requests;
  for (const int each : fill.slots) {
    Volume& volume = storage_.in_slot(each);
    launch.buffers.push_back(volume.cells);
    if (each == slot) continue;
    inputs.push_back(&volume);
    if (whole.width == Index3{} || volume.halo.covers(whole)) continue;
    requests.push_back({&volume, whole});
    volume.halo = whole;
  }
  if (exchange_.pack(requests)) {
    exchange_.send();
    exchange_.unpack();
  }

  const SweepGraph no_nodes;
  const Growths no_growths(context_.plan, context_.rules, no_nodes);
  const BatchBuilder builder(context_, no_nodes, no_growths, {}, buffers_);
  const NodeValues reader{{scalars.begin(), scalars.end()}};
  Batch ghosts;
  for (Volume* input : inputs) builder.add_all_ghosts(*input, reader, ghosts);
  ghosts.run(backend_, layout);
  const Task task = std::move(launch);
  backend_.run(layout, {&task, 1});
  storage_.in_slot(slot).forget_surroundings();
  stamps_->stamp(number, evaluate(fill.uniforms.changing, scalars));
}

}  // namespace fp64sim
