// Taking the whole state out of a run in memory, and putting it into another.
#include "engine/backend/box_copy.hpp"
#include "engine/parallel/world.hpp"
#include "library/arrays.hpp"
#include "library/run/memory_run.hpp"

namespace fp64sim {

RunState MemoryRun::state() {
  prepare_to_read(false);
  forget_history();
  RunState state{executor().now(), is_changed_, {}, {}, records().rows()};
  executor().set_time(settings_.clock, state.now);  // which undoes a refresh
  const Problem& problem = config().problem;
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    if (problem.scalars[number].kind != Scalar::Kind::temporary)
      state.scalars[problem.scalars[number].name] = executor().scalar(number);
  }
  const Box grid = problem.grid.box();
  for (int number = 0; number < std::ssize(problem.fields); ++number) {
    const Field& each = problem.fields[number];
    for (int level = 0; !each.scratch && level <= each.past_levels; ++level) {
      const auto fill = [&](const NdArray& array) {
        const View whole{array.values().data(), grid, interleaved_strides(grid, each.channels)};
        world::agree([&] { executor().read(number, level, whole.part(executor().block())); });
      };
      state.fields[each.name].push_back(assembled_array(field_shape(grid.hi, each.channels), fill));
    }
  }
  return state;
}

void MemoryRun::go_to(const RunState& state) {
  const Problem& problem = config().problem;
  const Box grid = problem.grid.box();
  for (int number = 0; number < std::ssize(problem.fields); ++number) {
    const Field& each = problem.fields[number];
    const auto levels = state.fields.find(each.name);
    for (int level = 0; !each.scratch && level <= each.past_levels; ++level) {
      if (levels == state.fields.end() || level >= std::ssize(levels->second) ||
          levels->second[level].shape() != field_shape(grid.hi, each.channels)) {
        throw ConfigError("the config's input files have changed since this simulation was packed");
      }
      const ConstView whole{levels->second[level].values().data(), grid,
                            interleaved_strides(grid, each.channels)};
      executor().write(number, level, whole.part(executor().block()));
    }
  }
  for (int number = 0; number < std::ssize(problem.scalars); ++number) {
    const auto value = state.scalars.find(problem.scalars[number].name);
    if (value != state.scalars.end()) executor().set_scalar(number, value->second);
  }
  executor().set_time(settings_.clock, state.now);
  is_changed_ = state.is_changed;
  has_gone_back_ = true;  // so a gradient starts again

  // As when it continues from a checkpoint, the loop samples no probe at its first step.
  settings_.resumed = settings_.resumed_unrefreshed = state.now.step > 0;
  begin_records();
  settings_.resumed = settings_.resumed_unrefreshed = false;
  if (state.now.step == 0) return;
  loop_->collect_probe_rows();
  recorder_.value().set_rows(state.rows);
}

}  // namespace fp64sim
