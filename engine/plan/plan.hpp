// A problem lowered to passes, and the order to run them in. It is the same for every backend and any split.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "engine/plan/pass.hpp"
#include "engine/problem/problem.hpp"
#include "engine/problem/recording.hpp"

namespace fp64sim {

// Values that are the same in every cell. The host computes them, so that they have one set of bits.
// The code's `uniform` instructions read the executor's scalars: these two, then the results of reductions.
struct HostCode {
  static constexpr int kTime = 0, kStep = 1, kFirstResult = 2;
  std::vector<Instruction> code;
  std::vector<Value> results;
};

// A part that a buffer plays, such as u[t-1]. Levels rotate by buffers changing slots, never by copying.
struct Slot {
  int channels = 1;
  std::optional<int> field;  // none for an intermediate of a separable kernel, which has no boundary rules
};

struct Call {
  int pass = 0;
  std::vector<int> slots;  // of the pass's buffers
  HostCode uniforms;
};

// One stage: the passes for its intermediates, then its own, which either stores or accumulates.
struct Compute {
  std::vector<Call> calls;
  Index3 reach{};            // of all the calls in a row
  std::vector<int> results;  // the scalar that each accumulation lands in
};

struct Swap {
  int first;
  int second;
};

struct Action;
using Actions = std::vector<Action>;

// Values of the whole grid: `reductions` set the scalars that `values` reads.
struct Formula {
  std::optional<Compute> reductions;
  HostCode values;
};

struct Repeat {
  Index count;
  Actions body;
  std::optional<Formula> until;
};

struct Action {
  std::variant<Compute, Swap, Repeat> node;
};

struct FieldPlan {
  std::vector<int> levels;  // the slots of u, u[t-1], ...
  Index3 reach{};           // how far anything reads beyond a block
  std::array<bool, 3> periodic{};
  // [axis][low, high]. None where nothing is read, the axis is periodic, or the ghosts stay zero as
  // allocated.
  std::array<std::array<std::optional<Call>, 2>, 3> walls;
  bool walls_change_with_time = false;
};

// A starting value, which the host interprets a slab at a time. Its buffers are fields, not slots.
struct InitialPass {
  Pass pass;
  std::vector<int> fields;  // the field being set stands for the result
  HostCode uniforms;
};

struct Plan {
  const Problem& problem;
  const Recording& recording;

  std::vector<Pass> passes{};  // distinct
  std::vector<Slot> slots{};
  std::vector<FieldPlan> fields{};
  int scalars = HostCode::kFirstResult;

  Actions setup{};
  Actions step{};                          // then the sources add to level 0
  std::vector<HostCode> source_amounts{};  // for each source, a value per channel; empty if it has a series
  Formula monitors{};
  HostCode stop_when{};  // here the results are the monitors' values
  // For each of `checked_fields`, the least `cell * channels + channel` that is not finite, or infinity.
  Formula first_non_finite{};
  std::vector<int> checked_fields{};

  Index3 reach{};  // the largest of any stage, monitors included
  // A sweep of several stages computes in its halo, which needs all fields to agree on what lies there.
  bool fields_agree_on_periodic = true;
  std::array<bool, 3> periodic{};  // for some field
};

// Both arguments must outlive the plan.
Plan make_plan(const Problem& problem, const Recording& recording);

InitialPass lower_initial(const Problem& problem, int field, const TermPtr& value);

}  // namespace fp64sim
