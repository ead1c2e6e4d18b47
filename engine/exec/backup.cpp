#include "engine/exec/backup.hpp"

#include "engine/backend/box_copy.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

constexpr double kIterationsWorthABackup = 16;

double most_iterations(const Actions& actions) {
  double iterations = 0;
  const auto add_loop = [&](const Repeat& loop) {
    if (loop.count > 0) iterations += static_cast<double>(loop.count) * (1 + most_iterations(loop.body));
  };
  for_each_action(actions, add_loop,
                  Skip<Compute, Swap, Assign, Require, CoarseVisit, Invert, Correlate, Push, Pop>());
  return iterations;
}

}  // namespace

std::vector<int> slots_to_back_up(const Plan& plan) {
  std::vector<int> slots;
  for (std::size_t i = 0; i < plan.fields.size() && most_iterations(plan.step) >= kIterationsWorthABackup;
       ++i) {
    const Field& field = plan.problem.fields[i];
    if (!field.scratch && (field.written || field.past_levels > 0))
      slots.insert(slots.end(), plan.fields[i].levels.begin(), plan.fields[i].levels.end());
  }
  return slots;
}

Backup::Backup(const Plan& plan, Storage& storage, Backend& backend) : storage_(storage), backend_(backend) {
  for (const int slot : slots_to_back_up(plan))
    copies_.emplace_back(
        slot, backend.allocate(storage.layout().block.cells() * plan.slots[slot].channels, Memory::device));
}

void Backup::copy(bool saves) {
  const Layout& layout = storage_.layout();
  std::vector<BoxCopy> copies;
  for (const auto& [slot, kept] : copies_) {
    Volume& volume = storage_.in_slot(slot);
    const BoxCopy::Index4 extent = extent_of(layout.block, volume.channels);
    if (saves) {
      copies.push_back({volume.cells, strides_of(layout), kept.get(), packed_strides(layout.block), extent});
    } else {
      copies.push_back({kept.get(), packed_strides(layout.block), volume.cells, strides_of(layout), extent});
      volume.forget_surroundings();
    }
  }
  backend_.copy(copies, Lane::compute);
}

}  // namespace fp64sim
