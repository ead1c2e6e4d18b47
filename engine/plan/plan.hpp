// A problem lowered to passes, and the order to run them in. It is the same for every backend and any split.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "engine/ir/problem.hpp"
#include "engine/ir/recording.hpp"
#include "engine/plan/fft_convolution.hpp"
#include "engine/plan/pass.hpp"

namespace fp64sim {

// Values that are the same in every cell. The host computes them, so that they have one set of bits.
// The code's `uniform` instructions read the executor's scalars: the clock, the problem's scalars, the
// monitors, and then the results of reductions.
struct HostCode {
  static constexpr int kTime = 0, kStep = 1, kDt = 2;
  static constexpr int kRevision =
      3;  // counts the changes to the others, after which a wall's value may differ
  static constexpr int kTables = 4;  // the address of the plan's `tables`, in the backend's memory
  static constexpr int kFirstScalar = 5;
  static int first_monitor(const Problem& problem) {
    return kFirstScalar + static_cast<int>(problem.scalars.size());
  }

  std::vector<Instruction> code;
  std::vector<Value> results;
  std::vector<std::shared_ptr<const LookupTable>>
      tables{};  // by the `index` of an instruction that reads one
};

// A part that a buffer plays, such as u[t-1]. Levels rotate by buffers changing slots, never by copying.
struct Slot {
  int channels = 1;
  std::optional<int> field;  // none for an intermediate, which has no boundary rules
  bool is_spare = false;     // a value that a swap puts here, or that a pass has read here, is of no more use
  std::optional<int>
      hoisted{};  // among the plan's hoisted fields. It has no `field`, yet outlasts its stages
};

// Where a pass's uniforms come from, in their order.
struct Uniforms {
  HostCode changing;          // from the clock, scalars and the results of reductions
  std::vector<double> fixed;  // params, weights and other numbers
};

// What is left of a call's pass on a box (engine/plan/boxes/parts.hpp). It takes the call's arguments.
struct BoxPart {
  int pass = 0;
  Box box;
};

struct Call {
  int pass = 0;
  std::vector<int> slots;  // of the pass's buffers
  Uniforms uniforms;
  // If set, the pass runs on these cells alone, and a field keeps its values in the others. An intermediate's
  // box may reach beyond the grid.
  std::optional<Box> box{};
  Index3 margin{};  // round each block, that it computes for a reader outside the sweep
  // If there are any, they may run in place of the pass, in this order, with the same result. Each of these
  // pairs of its buffers then changes places.
  std::vector<BoxPart> parts{};
  std::vector<std::array<int, 2>> traded_by_parts{};
};

// One stage: its FFT convolutions, the passes for its other intermediates, then its own, which either stores
// or accumulates. On a box, passes that copy new values out of spares may follow.
struct Compute {
  std::vector<Call> calls;
  Index3 reach{};                           // of all the calls in a row
  std::vector<int> results;                 // the scalar that each accumulation lands in
  std::vector<int> ffts{};                  // among the plan's. A sweep ends before them
  bool fills_tape = false;                  // so nothing in its sweep reads what it writes
  std::vector<int> changing_axis_arrays{};  // those of the plan's that it reads, and that follow the clock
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

// For each of the fields, the least `cell * channels + channel` that is not finite, or infinity.
struct FiniteCheck {
  Formula firsts;
  std::vector<int> fields;
  bool has_ranges = false;  // then each field's lowest and highest value follow among the values of `firsts`
};

// From some channels of a field to an intermediate, on each block and a margin round it.
struct FftConvolution {
  int stencil = 0;
  int input = 0;  // these two are slots
  int output = 0;
  std::vector<int> channels;
  std::vector<Index3> shifts;  // of each channel, against the others
  FourierShape shape{};
  std::vector<ChannelPair> pairs{};  // each has a spectrum
  int spectra_owner = 0;             // the first fft that has the same ones
  // [axis][low, high], for the rules with a value. They work in place, on ghosts that hold their sources.
  std::array<std::array<std::optional<Call>, 2>, 3> walls{};
  FiniteCheck input_check{};
};

// Sets some of the executor's scalars, on the host.
struct Assign {
  Formula formula;
  std::vector<int> scalars;  // one for each of its values
};

struct Require {
  HostCode values;  // whether it holds, and what to show if not
  const Requirement* given;
};

struct Repeat {
  Index count = 0;
  Actions body;
  std::optional<Formula> until{};
  Position where{};                  // of `until`
  FiniteCheck scratch_check{};       // with `until`: of the scratch fields that it writes
  std::optional<HostCode> passes{};  // in place of `count`, which is then an estimate
  const Term* condition = nullptr;   // the loops that an integrator made of one share it
  const Loop* given = nullptr;       // if it is a config's own
  std::optional<Attempt> attempt{};
};

// A sweep ends before it.
struct Invert {
  int solve = 0;  // among the plan's `transform_solves`
  HostCode coefficients;
};

// A sweep ends before it.
struct Correlate {
  int stencil = 0;
  int input = 0;  // these two are slots. The input is up to date as far round each block as the stencil reads
  int cotangent = 0;
  auto operator<=>(const Correlate&) const = default;
};

// A Save. With a tape, `passes` fill the slots, whose buffers then go on the tape in exchange for free ones.
struct Push {
  Actions passes;
  std::vector<int> slots;
  std::vector<int> scalars;  // the executor's, the clock among them
};

// A Restore, which exchanges the buffers again.
struct Pop {
  std::vector<int> slots;
  std::vector<int> scalars;
  Position where;
};

struct Action {
  std::variant<Compute, Swap, Assign, Require, Repeat, CoarseVisit, Invert, Correlate, Push, Pop> node;
  std::shared_ptr<const ConfigLine> line{};  // these two are its stage's
  bool begins_line = false;
};

// Sources that add to one channel of a field. One task takes them all, in the config's order.
struct Injection {
  static constexpr std::size_t kMostSources = 64;  // since their amounts are a kernel's arguments
  struct Term {
    int source;
    int amount;  // which of the source's channels this is
  };
  int channel = 0;
  std::vector<Term> terms;
  // In place of terms, where each point has its own amount: the source. On a cotangent, the probe and which
  // of its channels this is.
  std::optional<int> table{};
  int column = 0;
};

// One of a probe's channels.
struct Sampling {
  int channel = 0;
  int probe = 0;   // on a cotangent, the source
  int column = 0;  // among the probe's channels
};

struct FieldPlan {
  std::vector<int> levels;   // the slots of u, u[t-1], ...
  std::optional<int> aside;  // if a refresh sets it: the slot in which the steps' value waits
  Index3 reach{};            // how far anything reads beyond a block
  std::array<bool, 3> periodic{};
  // [axis][low, high]. None where nothing is read, the axis is periodic, or the ghosts stay zero as
  // allocated.
  std::array<std::array<std::optional<Call>, 2>, 3> walls;
  bool walls_change_with_time = false;
  std::vector<Injection> injections;  // both by channel
  std::vector<Sampling> samplings;
  bool is_cotangent = false;  // its points act on the way back: probes add to it, and sources sample it
  // For probes, [axis][low, high]: the first ghost is factor * its source + offset, and this gives the two
  // for each channel. It reads the ghost's indices where the monitors would be.
  std::array<std::array<HostCode, 2>, 3> first_ghosts;

  bool has_wall_pass(int axis) const { return walls[axis][0] || walls[axis][1]; }
};

// The starting values of one level of a field.
struct Start {
  int field = 0;
  int level = 0;
  std::variant<Call, std::shared_ptr<const ArraySource>> values;
};

// Profiles that are taken together, in one pass over the grid.
struct ProfileGroup {
  int axis = 0;
  Cadence every{};
  std::vector<int> profiles{};  // among the recording's
  Actions before{};
  Formula formula{};  // of one cell along the axis, with a value for each profile
  int index = 0;      // the scalar in which it reads that cell's index
};

struct Hoisted;  // engine/plan/hoist/hoisted.hpp

struct Plan {
  const Problem& problem;
  const Recording& recording;

  std::vector<Pass> passes{};                        // distinct
  std::vector<std::vector<Footprint>> footprints{};  // by pass
  std::vector<Slot> slots{};
  std::vector<int> temporaries{};  // the slots whose values do not outlast a step
  std::vector<FieldPlan> fields{};
  std::vector<FftConvolution> ffts{};
  std::vector<const TransformSolve*> transform_solves{};
  std::vector<Correlate> correlations{};
  std::vector<std::shared_ptr<const LookupTable>> tables{};  // that the backend reads, each after the last
  std::shared_ptr<Hoisted> hoisted{};                        // null if nothing is
  int scalars = HostCode::first_monitor(problem) + static_cast<int>(recording.monitors.values.size());

  std::vector<Start> starts{};  // in order, since one may read the fields before it
  Actions setup{};
  Actions before_dt{};
  std::optional<Formula> varying_dt{};
  Actions step{};                          // then the sources add to level 0
  std::vector<HostCode> source_amounts{};  // for each source, a value per channel; empty if it has a series
  Actions set_aside{};                     // these two make a refresh
  Actions refresh{};
  Actions before_records{};  // for the monitors, the profiles and the recorded defines
  Actions monitors{};
  std::vector<ProfileGroup> profiles{};
  Index profile_totals = 0;  // the most that one group fills
  std::vector<Actions> recorded_defines{};
  HostCode stop_when{};
  FiniteCheck finite_check{};  // of the written fields, but for scratch ones

  std::vector<Actions> routines{};
  std::map<int, FiniteCheck> back_checks{};  // for each field that a gradient's way back computes
  std::vector<Plan> coarse{};                // their passes are among this one's, with the same numbers

  Index3 reach{};  // the largest of any stage, monitors included
  // A sweep of several stages computes in its halo, which needs all fields to agree on what lies there.
  bool fields_agree_on_periodic = true;
  std::array<bool, 3> periodic{};  // for some field
  // An intermediate reads a position along a periodic axis. That runs on past the face, so a halo cannot
  // stand for the far side of the grid in the stage that reads the intermediate.
  bool positions_pass_periodic_faces = false;

  bool has_way_back() const { return !problem.is_coarse() && !routines.empty(); }
};

// The first two must outlive the plan. Its passes begin with the `known` ones, whether it uses them or not,
// so that their kernels can serve again. To save memory, it hoists no value into a field, with the same
// results.
Plan make_plan(const Problem& problem, const Recording& recording, std::span<const Pass> known = {},
               bool saves_memory = false);

}  // namespace fp64sim
