// Lowers stages in order, and chooses which buffer each one writes.
//
// A field is written in place if its stage reads it at the cell alone, and otherwise into a spare buffer that
// then changes slots with it. A field with past levels must also keep the value that it had when the step
// began: its first write goes over the oldest level if nothing needs that any more, or else into one more
// buffer.
//
// An update of a box changes no slots, since the cells outside it would have to move too. It writes in place,
// or into the spare, from which the box is copied back.
#include "engine/plan/plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>
#include <span>
#include <unordered_set>
#include <utility>

#include "engine/core/overloaded.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/ir/layer_requirements.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_walk.hpp"
#include "engine/plan/hoist/hoister.hpp"
#include "engine/plan/layer.hpp"
#include "engine/plan/lower/correlation.hpp"
#include "engine/plan/lower/stage_builder.hpp"
#include "engine/plan/lower/walls.hpp"

namespace fp64sim {
namespace {

// The slots that a pass reads away from its own cell, or again after it has stored some channels.
std::unordered_set<int> read_at_a_distance(const Graph::Extract& extract) {
  std::unordered_set<int> slots;
  const std::vector<Footprint> uses = footprints(extract.pass);
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (uses[i].reach != Index3{} || (uses[i].read && is_layer(extract.pass))) slots.insert(extract.slots[i]);
  }
  return slots;
}

class Planner {
 public:
  Planner(Plan& plan, bool saves_memory) : plan_(plan), problem_(plan.problem), hoister_(plan, saves_memory) {
    for (const Stencil& stencil : problem_.stencils) sums_.push_back(tap_sums(stencil));
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      std::vector<int>& levels = plan_.fields.emplace_back().levels;
      for (int level = 0; level <= problem_.fields[field].past_levels; ++level)
        levels.push_back(add_slot(field));
      const bool is_carried =
          problem_.fields[field].holds_a_frame ||
          (problem_.gradient && std::ranges::count(problem_.gradient->carried_fields, field) > 0);
      if (problem_.fields[field].scratch && !is_carried) plan_.temporaries.push_back(levels.front());
    }
  }

  void lower_starts() {
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      const Field& given = problem_.fields[field];
      for (int level = 0; level <= given.past_levels; ++level) {
        const bool has_own = level > 0 && level <= std::ssize(given.history);
        const Initial& initial = has_own ? given.history[level - 1] : given.init;
        if (const auto* term = std::get_if<TermPtr>(&initial)) {
          if (*term)
            plan_.starts.push_back({field, level, starting_values(*term, plan_.fields[field].levels[level])});
        } else {
          plan_.starts.push_back({field, level, std::get<std::shared_ptr<const ArraySource>>(initial)});
        }
      }
    }
  }

  void lower_setup() {
    starting_ = true;
    plan_.setup = lower(problem_.setup);
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      if (!writes(problem_.setup, field)) continue;
      const std::vector<int> levels = plan_.fields[field].levels;
      for (std::size_t level = problem_.fields[field].history.size() + 1; level < levels.size(); ++level) {
        plan_.setup.emplace_back().node = copy(levels.front(), levels[level]);
      }
    }
    starting_ = false;
  }

  void lower_step() {
    hoister_.nest().begin_steps();
    plan_.before_dt = lower(problem_.before_dt);
    if (problem_.time.formula) plan_.varying_dt = formula({problem_.time.formula});
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      if (problem_.fields[field].past_levels == 0) continue;
      // With a new frame for each step, the executor puts it in the oldest level's place, and nothing is
      // copied.
      const Feed* feed = problem_.fields[field].feed.get();
      if (feed != nullptr && !feed->is_interpolated() && feed->every == 1) continue;
      if (const Update* writer = first_writer(field); writer != nullptr && !box_of(*writer)) {
        first_writers_[field] = writer;
      } else {  // no one write can be counted on to set the old value aside
        kept_[field] = add_slot(field);
        plan_.step.emplace_back().node = copy(plan_.fields[field].levels.front(), kept_[field]);
      }
    }
    is_repeated_ = true;
    for (Action& action : lower(problem_.step)) plan_.step.push_back(std::move(action));
    is_repeated_ = false;
    for (const auto& [field, kept] : kept_) {
      std::vector<int> ring = plan_.fields[field].levels;
      if (kept != ring.back()) {
        ring.push_back(kept);
        plan_.temporaries.push_back(kept);
      }
      for (std::size_t i = ring.size() - 1; i > 1; --i)
        plan_.step.emplace_back().node = Swap{ring[i], ring[i - 1]};
    }
  }

  // Comes after the step. If there was a refresh before that, its value is in `aside` by then.
  void lower_refresh() {
    const Refresh& refresh = problem_.refresh;
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      if (problem_.fields[field].scratch || !writes(refresh.stages, field)) continue;
      const int aside = add_slot(field);
      plan_.fields[field].aside = aside;
      plan_.set_aside.emplace_back().node = copy(plan_.fields[field].levels.front(), aside);
      if (std::ranges::count(refresh.fields_with_past, field) > 0)
        plan_.step.emplace_back().node = Swap{plan_.fields[field].levels[1], aside};
    }
    begin_records(refresh.fields_with_past.empty() ? plan_.recording.monitors.every : 1);
    plan_.refresh = lower(refresh.stages);
  }

  void lower_routines() {
    for (const Routine& routine : problem_.routines) {
      starting_ = !problem_.is_coarse() && plan_.routines.size() == Gradient::setup_back;
      plan_.routines.size() == Gradient::step_back ? hoister_.nest().begin_steps()
                                                   : hoister_.nest().begin_setup();
      is_repeated_ = !problem_.is_coarse() && plan_.routines.size() == Gradient::step_back;
      plan_.routines.push_back(lower(routine.stages));
    }
    starting_ = is_repeated_ = false;
  }

  // One at a time, so that a single kernel serves them all.
  void lower_back_checks() {
    if (!plan_.has_way_back()) return;
    const auto add = [&](int field) {
      if (!plan_.back_checks.contains(field))
        plan_.back_checks[field] = finite_check([&](int each) { return each == field; });
    };
    std::ranges::for_each(problem_.gradient.value().carried_fields, add);
    for (const int routine : {Gradient::objective_back, Gradient::step_back, Gradient::setup_back}) {
      for_each_stage(problem_.routines[routine].stages, [&](const Stage& stage) {
        if (const auto* update = std::get_if<Update>(&stage))
          for (const Assignment& assignment : update->assignments) add(assignment.field);
      });
    }
  }

  void lower_sources() {
    for (int number = 0; number < std::ssize(problem_.sources); ++number) {
      const Source& source = problem_.sources[number];
      const auto* amount = std::get_if<TermPtr>(&source.amount);
      plan_.source_amounts.push_back(amount != nullptr ? formula({*amount}).values : HostCode{});
      const bool has_table = amount == nullptr && std::get<SharedRows>(source.amount).columns > 1;
      for (int i = 0; i < std::ssize(source.channels); ++i) {
        if (has_table) {
          new_injection(source.field, source.channels[i]).table = number;
        } else {
          injection_with_room(source.field, source.channels[i]).terms.push_back({number, i});
        }
      }
    }
  }

  void lower_probes() {
    for (int number = 0; number < std::ssize(plan_.recording.probes); ++number) {
      const Probe& probe = plan_.recording.probes[number];
      for (int i = 0; i < std::ssize(probe.channels); ++i)
        plan_.fields[probe.field].samplings.push_back({probe.channels[i], number, i});
    }
    if (problem_.gradient) lower_points_back(*problem_.gradient);
    for (FieldPlan& field : plan_.fields) std::ranges::stable_sort(field.samplings, {}, &Sampling::channel);
  }

  // The transpose of a probe is a source, and that of a source is a probe.
  void lower_points_back(const Gradient& gradient) {
    const std::map<int, int>& cotangents = gradient.between_steps.fields;
    for (const auto& entry : cotangents) plan_.fields[entry.second].is_cotangent = true;
    for (const Gradient::Probed& probed : gradient.probes) {
      const std::vector<int>& channels = plan_.recording.probes[probed.probe].channels;
      for (int i = 0; i < std::ssize(channels) && cotangents.contains(probed.field); ++i) {
        Injection& injection = new_injection(cotangents.at(probed.field), channels[i]);
        injection.table = probed.probe;
        injection.column = i;
      }
    }
    for (const int number : gradient.inputs.sources) {
      const Source& source = problem_.sources[number];
      for (int i = 0; i < std::ssize(source.channels) && cotangents.contains(source.field); ++i)
        plan_.fields[cotangents.at(source.field)].samplings.push_back({source.channels[i], number, i});
    }
  }

  // In rounds: each monitor comes as soon as those that it reads are known.
  void lower_monitors() {
    const Monitors& monitors = plan_.recording.monitors;
    std::vector<std::size_t> round_of;
    std::vector<std::vector<ScalarAssignment>> rounds;
    for (const Monitor& monitor : monitors.values) {
      std::size_t round = 0;
      std::vector<const Term*> terms{monitor.value.get()};
      for (const TermPtr& term : terms_in(monitor.before)) terms.push_back(term.get());
      for (const Term* part : parts_of(terms)) {
        if (const auto* other = std::get_if<term::MonitorValue>(&part->node))
          round = std::max(round, round_of[other->monitor] + 1);
      }
      if (round == rounds.size()) rounds.emplace_back();
      rounds[round].push_back({static_cast<int>(round_of.size()), monitor.value});
      round_of.push_back(round);
    }
    begin_records(monitors.every);
    plan_.before_records = lower(monitors.first_stages);
    for (const std::vector<ScalarAssignment>& round : rounds) {
      for (const ScalarAssignment& each : round)
        std::ranges::move(lower(monitors.values[each.scalar].before), std::back_inserter(plan_.monitors));
      plan_.monitors.push_back({assign(round, HostCode::first_monitor(problem_))});
    }
    if (monitors.stop_when) plan_.stop_when = formula({monitors.stop_when}).values;
  }

  void lower_profiles() {
    const std::vector<Profile>& all = plan_.recording.monitors.profiles;
    for (int number = 0; number < std::ssize(all); ++number) {
      auto group = std::ranges::find_if(plan_.profiles, [&](const ProfileGroup& each) {
        return each.axis == all[number].axis && each.every == all[number].every;
      });
      if (group == plan_.profiles.end())
        group = plan_.profiles.insert(group, {all[number].axis, all[number].every});
      group->profiles.push_back(number);
    }
    for (ProfileGroup& group : plan_.profiles) {
      begin_records(group.every);
      std::vector<TermPtr> terms, tests;  // the formula has the values, and then two for each requirement
      for (const int number : group.profiles) {
        const std::span<const Stage> before = all[number].before, by_layer = layer_requirements(all[number]);
        std::ranges::move(lower(before.first(before.size() - by_layer.size())),
                          std::back_inserter(group.before));
        terms.push_back(all[number].value);
        std::ranges::copy(terms_in(by_layer), std::back_inserter(tests));
      }
      terms.insert(terms.end(), tests.begin(), tests.end());
      StageBuilder stage(plan_, sums_, false, hoister());
      stage.keep_axis(group.axis, group.index = plan_.scalars++);
      group.formula = formula(terms, stage);
      if (const std::optional<Compute>& reductions = group.formula.reductions) {
        plan_.profile_totals =
            std::max(plan_.profile_totals, std::ssize(reductions->results) * problem_.grid.shape[group.axis]);
      }
    }
  }

  void lower_recorded_defines() {
    hoister_.nest().begin_setup();  // writing them takes longer than computing them
    for (const RecordedDefine& define : plan_.recording.monitors.defines) {
      Actions actions = lower(define.before);
      lower_assignments({.assignments = {{define.field, define.value}}}, {}, actions);
      plan_.recorded_defines.push_back(std::move(actions));
    }
  }

  void lower_finite_check() {
    plan_.finite_check = finite_check(
        [&](int number) {
          const Field& field = problem_.fields[number];
          return field.written && !field.scratch && !field.feed;
        },
        problem_.stability);
  }

 private:
  // A coarse grid's operator is stored already.
  Hoister* hoister() { return problem_.is_coarse() ? nullptr : &hoister_; }

  void begin_records(const Cadence& every) {
    hoister_.nest().begin_steps(1 / static_cast<double>(every.steps));
  }

  template <class Repeated>
  Actions lower_body(const Repeated& stage) {
    hoister_.nest().enter(stage);
    Actions body = lower(stage.body);
    hoister_.nest().leave();
    return body;
  }

  template <class Predicate>
  FiniteCheck finite_check(Predicate is_checked, const std::optional<StabilityWatch>& watch = {}) {
    StageBuilder stage(plan_, sums_, false);
    Graph& graph = stage.graph();
    Values firsts, ranges;
    FiniteCheck check;
    check.has_ranges = watch.has_value();
    for (int index = 0; index < std::ssize(problem_.fields); ++index) {
      if (!is_checked(index)) continue;
      std::vector<int> channels(problem_.fields[index].channels);
      std::iota(channels.begin(), channels.end(), 0);
      const int slot = plan_.fields[index].levels.front();
      std::optional<Value> sought;
      if (watch) sought = graph.scalar(HostCode::kFirstScalar + watch->notes.at(index).sought);
      firsts.push_back(stage.first_non_finite(slot, channels, sought));
      check.fields.push_back(index);
      if (!watch) continue;
      Values values;
      for (const int channel : channels) values.push_back(graph.load({slot, channel, {}}));
      for (const auto kind : {Accumulation::Kind::min, Accumulation::Kind::max})
        ranges.push_back(graph.result(stage.accumulate(kind, values)));
    }
    firsts.insert(firsts.end(), ranges.begin(), ranges.end());
    if (!firsts.empty()) check.firsts = {stage.finish(), graph.host_code(firsts)};
    return check;
  }

  // Null if the step's first write to the field is in a loop, or if there is none.
  const Update* first_writer(int field) const {
    const auto found = std::ranges::find_if(problem_.step, [&](const Stage& each) {
      return writes({&each, 1}, field);
    });
    return found == problem_.step.end() ? nullptr : std::get_if<Update>(&*found);
  }

  // None for the whole grid.
  std::optional<Box> box_of(const Update& update) const {
    const Box grid = problem_.grid.box();
    const Box box = intersect(update.box.value_or(grid), grid);
    return box == grid ? std::nullopt : std::optional(box);
  }

  int add_slot(int field) {
    plan_.slots.push_back({problem_.fields[field].channels, field});
    return static_cast<int>(plan_.slots.size()) - 1;
  }

  Injection& new_injection(int field, int channel) {
    std::vector<Injection>& all = plan_.fields[field].injections;
    return *all.insert(std::ranges::upper_bound(all, channel, {}, &Injection::channel), {channel, {}});
  }

  Injection& injection_with_room(int field, int channel) {
    std::vector<Injection>& all = plan_.fields[field].injections;
    const auto next = std::ranges::upper_bound(all, channel, {}, &Injection::channel);
    const bool has_room = next != all.begin() && next[-1].channel == channel && !next[-1].table &&
                          next[-1].terms.size() < Injection::kMostSources;
    return has_room ? next[-1] : new_injection(field, channel);
  }

  Call starting_values(const TermPtr& term, int slot) {
    StageBuilder stage(plan_, sums_, true);
    const Values& values = stage.terms().lower(term);
    std::vector<Store> stores(plan_.slots[slot].channels);
    for (int channel = 0; channel < std::ssize(stores); ++channel)
      stores[channel] = {slot, channel, channel_of(values, channel)};
    return stage.finish(stores).calls.back();
  }

  Compute copy(int from, int to, const std::optional<Box>& box = {}) {
    StageBuilder stage(plan_, sums_, starting_);
    std::vector<Store> stores(plan_.slots[from].channels);
    for (int channel = 0; channel < std::ssize(stores); ++channel) {
      stores[channel] = {to, channel, stage.graph().load({from, channel, {}})};
    }
    return stage.finish(stores, box);
  }

  Formula formula(const std::vector<TermPtr>& terms) {
    StageBuilder stage(plan_, sums_, starting_, hoister());
    return formula(terms, stage);
  }

  static Formula formula(const std::vector<TermPtr>& terms, StageBuilder& stage) {
    stage.expect(terms);
    Values values;
    for (const TermPtr& term : terms) {
      for (const Value value : stage.terms().lower(term)) values.push_back(value);
    }
    return {stage.finish_reductions(), stage.graph().host_code(values)};
  }

  // The scalars are counted from the executor's number `first`.
  Assign assign(const std::vector<ScalarAssignment>& assignments, int first) {
    std::vector<TermPtr> terms;
    std::vector<int> scalars;
    for (const auto& [scalar, value] : assignments) {
      terms.push_back(value);
      scalars.push_back(first + scalar);
    }
    return {formula(terms), std::move(scalars)};
  }

  Actions lower(std::span<const Stage> stages) {
    std::map<std::size_t, Repeat> iterations;  // first, so that a solver's set-up can read what they hoist
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (is_iteration(stages[i])) iterations[i] = lower_loop(std::get<Loop>(stages[i]));
    }
    Actions actions;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const std::size_t first = actions.size();
      const bool is_beside = !iterations.empty() && hoister_.nest().enter_beside_iteration(stages, i);
      std::visit(
          Overloaded{
              [&](const Update& update) { lower_new_values(update, stages.subspan(i + 1), actions); },
              [&](const Loop& loop) {
                actions.push_back({iterations.contains(i) ? std::move(iterations[i]) : lower_loop(loop)});
              },
              [&](const Conditional& conditional) {
                Repeat once{1, lower_body(conditional)};
                once.passes = formula({conditional.condition}).values;
                once.attempt = conditional.attempt;
                actions.push_back({std::move(once)});
              },
              [&](const Requirement& given) {
                actions.push_back({Require{formula({given.holds, given.shown}).values, &given}});
              },
              [&](const CoarseVisit& visit) { actions.push_back({visit}); },
              [&](const TransformSolve& solve) {
                const auto number = static_cast<int>(plan_.transform_solves.size());
                plan_.transform_solves.push_back(&solve);
                actions.push_back({Invert{number, formula(solve.coefficients).values}});
              },
              [&](const Correlation& correlation) {
                lower_correlation(correlation, plan_, sums_, starting_, actions);
              },
              [&](const Save& save) { actions.push_back({lower_save(save)}); },
              [&](const Restore& restore) {
                actions.push_back(
                    {Pop{present_slots(restore.fields), with_clock(restore.scalars), restore.where}});
              },
              [](const Integration&) { throw InternalError("an 'integrate' has reached the plan"); },
              [](const Equation&) { throw InternalError("a 'solve' has reached the plan"); },
          },
          stages[i]);
      if (is_beside) hoister_.nest().leave();
      for (Action& action : std::span(actions).subspan(first)) action.line = stages[i].line;
      if (first < actions.size()) actions[first].begins_line = stages[i].begins_line;
    }
    return actions;
  }

  std::vector<int> present_slots(std::vector<int> fields) const {
    for (int& field : fields) field = plan_.fields[field].levels.front();
    return fields;
  }

  static std::vector<int> with_clock(const std::vector<int>& scalars) {
    std::vector<int> all{HostCode::kTime, HostCode::kStep, HostCode::kDt};
    for (const int scalar : scalars) all.push_back(HostCode::kFirstScalar + scalar);
    return all;
  }

  Push lower_save(const Save& save) {
    std::vector<int> fields(save.fields.size());
    std::ranges::transform(save.fields, fields.begin(), &Assignment::field);
    Push push{{}, present_slots(fields), with_clock(save.scalars)};
    if (!fields.empty()) lower_assignments({.assignments = save.fields}, {}, push.passes);
    for (Action& action : push.passes) {
      if (auto* stage = std::get_if<Compute>(&action.node)) stage->fills_tape = stage->results.empty();
    }
    return push;
  }

  Repeat lower_loop(const Loop& stage) {
    Repeat loop{stage.count, lower_body(stage)};
    if (stage.is_users()) loop.given = &stage;
    if (stage.passes) loop.passes = formula({stage.passes}).values;
    if (!stage.until) return loop;
    hoister_.nest().enter(stage);
    loop.until = formula({stage.until});
    hoister_.nest().leave();
    loop.where = stage.where;
    loop.condition = stage.until.get();
    loop.scratch_check =
        finite_check([&](int field) { return problem_.fields[field].scratch && writes(stage.body, field); });
    return loop;
  }

  // Scalars are worked out from the old fields, and wait in spare places while the fields read the old
  // scalars.
  void lower_new_values(const Update& stage, std::span<const Stage> later, Actions& actions) {
    std::vector<ScalarAssignment> scalars = stage.scalars;
    if (stage.time) scalars.push_back({HostCode::kTime - HostCode::kFirstScalar, stage.time});
    if (scalars.empty()) return lower_assignments(stage, later, actions);
    Assign first = assign(scalars, HostCode::kFirstScalar);
    if (stage.assignments.empty()) return actions.push_back({std::move(first)});
    Graph graph;
    Values waiting;
    const std::vector<int> targets = first.scalars;
    for (int& scalar : first.scalars) waiting.push_back(graph.scalar(scalar = plan_.scalars++));
    actions.push_back({std::move(first)});
    lower_assignments(stage, later, actions);
    actions.push_back({Assign{{std::nullopt, graph.host_code(waiting)}, targets}});
  }

  void lower_assignments(const Update& stage, std::span<const Stage> later, Actions& actions) {
    const std::optional<Box> box = box_of(stage);
    if (box && box->empty()) return;
    StageBuilder builder(plan_, sums_, starting_, hoister());
    hoister_.cover(box);
    if (is_repeated_) builder.allow_parts();
    if (stage.assignments.size() == 1) builder.store_only(*stage.assignments.front().value);
    std::vector<TermPtr> terms;
    terms.reserve(stage.assignments.size());
    for (const Assignment& assignment : stage.assignments) terms.push_back(assignment.value);
    builder.expect(terms);
    std::vector<Store> stores;
    for (const auto& [field, term] : stage.assignments) {
      const Values& values = builder.terms().lower(term);
      for (int channel = 0; channel < problem_.fields[field].channels; ++channel) {
        stores.push_back({plan_.fields[field].levels.front(), channel, channel_of(values, channel)});
      }
    }
    builder.hoist_from(stores);
    hoister_.cover({});
    const std::unordered_set<int> needed_intact = read_at_a_distance(builder.graph().extract(stores));
    std::vector<Swap> swaps;
    for (const Assignment& assignment : stage.assignments) {
      const int present = plan_.fields[assignment.field].levels.front();
      const int target = choose_target(assignment.field, stage, later, needed_intact);
      if (target == present) continue;
      for (Store& store : stores) {
        if (store.buffer == present) store.buffer = target;
      }
      swaps.push_back({present, target});
    }
    if (std::optional<Compute> reductions = builder.finish_reductions())
      actions.push_back({std::move(*reductions)});
    Compute compute = builder.finish(stores, box);
    if (box) {
      for (const auto& [present, spare] : std::exchange(swaps, {}))
        compute.calls.push_back(copy(spare, present, box).calls.front());
    }
    actions.push_back({std::move(compute)});
    for (const Swap& swap : swaps) actions.emplace_back().node = swap;
  }

  int choose_target(int field, const Update& stage, std::span<const Stage> later,
                    const std::unordered_set<int>& needed_intact) {
    const std::vector<int>& levels = plan_.fields[field].levels;
    if (first_writers_[field] == &stage) {
      const bool oldest_is_needed = needed_intact.contains(levels.back()) ||
                                    reads_level(terms_in(later), field, problem_.fields[field].past_levels);
      return kept_[field] = oldest_is_needed ? add_slot(field) : levels.back();
    }
    if (!needed_intact.contains(levels.front())) return levels.front();
    if (!spares_.contains(field)) {
      spares_[field] = add_slot(field);
      plan_.slots.back().is_spare = true;
    }
    return spares_[field];
  }

  Plan& plan_;
  const Problem& problem_;
  Hoister hoister_;
  std::vector<std::vector<TapSum>> sums_;
  bool starting_ = false;
  bool is_repeated_ = false;                    // in each step, or each step back
  std::map<int, const Update*> first_writers_;  // these three by field
  std::map<int, int> kept_;                     // the slot with the value from the step's start
  std::map<int, int> spares_;
};

}  // namespace

Plan make_plan(const Problem& problem, const Recording& recording, std::span<const Pass> known,
               bool saves_memory) {
  Plan plan{problem, recording, {known.begin(), known.end()}};
  for (const Pass& pass : known) plan.footprints.push_back(footprints(pass));
  Planner planner(plan, saves_memory);
  planner.lower_starts();
  planner.lower_setup();
  planner.lower_step();
  planner.lower_refresh();
  planner.lower_sources();
  planner.lower_probes();
  planner.lower_monitors();
  planner.lower_profiles();
  planner.lower_recorded_defines();
  planner.lower_finite_check();
  planner.lower_routines();
  planner.lower_back_checks();
  lower_walls(plan);
  static const Recording nothing;
  for (const Problem& coarse : problem.coarse) {
    const Plan& below = plan.coarse.emplace_back(make_plan(coarse, nothing, plan.passes));
    plan.passes = below.passes;
    plan.footprints = below.footprints;
  }
  return plan;
}

}  // namespace fp64sim
