#include "engine/transform/integrate/error_control.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/transform/adjoint/run_forms.hpp"
#include "engine/transform/integrate/dormand_prince.hpp"
#include "engine/transform/integrate/esdirk.hpp"
#include "engine/transform/integrate/growth.hpp"
#include "engine/transform/integrate/inlining.hpp"
#include "engine/transform/integrate/retake.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

constexpr double kWidening = 100;  // of a range within one dt, which calls for a trial
constexpr double kTrialTolerance = 1e-3;
constexpr double kTrialSubsteps = 300;  // what a trial has found by then must do
constexpr double kMostOverestimate = 4;
constexpr int kMostPasses = 6;
constexpr double kErrorOfFailure = 1e3;  // errors are in units of what is allowed
constexpr double kMostError = 1e10;
constexpr double kTriesBetweenNoises = 16;
constexpr double kOddShare = 0.6180339887498949;  // far from any round fraction

// In a derivative, in `before` or `after`, or in a wall of a field that they read.
bool follows_clock(const Problem& problem, const Integration& integration) {
  const std::vector<TermPtr> terms = terms_with_walls(problem, integration);
  return !interpolated_fields_in(problem, terms_in(Stages{integration})).empty() ||
         std::ranges::any_of(terms, [](const TermPtr& each) { return each->contains<term::Time>(); });
}

// The scalars of one component.
struct Measures {
  Expression lowest_ever, highest_ever;              // in earlier steps; checkpoints hold them
  Expression lowest, highest;                        // with the substeps so far
  Expression first_range;                            // as the step begins
  Expression expected;                               // the range that an earlier pass found
  Expression new_lowest, new_highest, error, noise;  // with the substep that is being tried

  Expression range() const { return highest - lowest; }
  Expression new_range() const { return new_highest - new_lowest; }
  Expression last_bits() const { return kFewRoundings * larger(new_highest, -new_lowest); }
};

// A field that a substep changes. An attempt puts the scalars back itself.
struct SavedField {
  Variable field;
  Variable at_substep;
  Variable at_step;
};

class ErrorControl {
 public:
  ErrorControl(Problem& problem, const Integration& integration, std::span<const Stage> earlier,
               std::span<const Stage> later)
      : problem_(problem), integration_(integration), place_(earlier.size() + 1) {
    substep_.size = scalar();
    substep_.start_time = scalar();
    substep_.elapsed = scalar();
    substep_.last_error = scalar();
    substep_.tolerance =
        where(is_trial_, std::max(integration.tolerance, kTrialTolerance), integration.tolerance);
    substep_.follows_smoothly = both(count_, opposite(rejections_));
    add_unknowns();
    save_side_effects(earlier);
    if (problem.gradient) {
      Stages others(earlier.begin(), earlier.end());
      others.insert(others.end(), later.begin(), later.end());
      retake_.emplace(substep_, others, first_own_scalar_);
    }
    pair_ = integration.method == Integration::Method::stiff ? esdirk(substep_) : dormand_prince(substep_);
  }

  Stages expand() {
    Stages stages;
    Update& start = add_update(stages);
    set(start, substep_.start_time, algebra::make_term(term::Time{}));
    set(start, passes_, 0);
    for (const Measures& each : measures_) set(start, each.expected, 0);
    for (const SavedField& each : saved_) each.at_step.set(start, each.field);
    if (retake_) retake_->begin_step(start);

    Stages pass, undo, body;
    begin_pass(pass);
    pass.emplace_back(Loop{
        .body = try_substep(),
        .count = limits::kSubsteps,
        .until = either(either(has_landed(), has_collapsed_), both(is_trial_, kTrialSubsteps <= trial_count_))
                     .term});
    end_pass(pass);
    if (retake_) retake_->set_aside(pass, is_last_pass_);
    for (Update& copy = add_update(undo); const SavedField& each : saved_) each.field.set(copy, each.at_step);
    body.push_back(attempt(std::move(pass), is_last_pass_, false));
    if (!saved_.empty()) body.emplace_back(Conditional{opposite(is_last_pass_).term, std::move(undo)});
    stages.emplace_back(
        Loop{.body = std::move(body), .count = kMostPasses + (retake_ ? 1 : 0), .until = is_last_pass_.term});
    if (retake_) stages.push_back(retake_->put_back());
    return stages;
  }

 private:
  Expression scalar() { return held_scalar(problem_); }
  Expression lasting(const std::string& what, double start) {
    return new_scalar(
        problem_, {fmt::format("{} of stage {}", what, place_), start, Scalar::Kind::hidden, false, true});
  }

  static Stage attempt(Stages body, const Expression& is_kept, bool may_fail) {
    const int scalar = std::get<term::ScalarRead>(is_kept.term->node).scalar;
    return Conditional{Expression(1).term, std::move(body), Attempt{scalar, may_fail}};
  }

  void add_unknowns() {
    substep_.unknowns = unknowns_of(problem_, integration_);
    const std::vector<Expression> inlined =
        inlined_derivatives(problem_, substep_.unknowns, integration_.before);
    for (int number = 0; number < std::ssize(substep_.unknowns); ++number) {
      const Unknown& u = substep_.unknowns[number];
      substep_.starts.push_back(u.companion(problem_, "start"));
      substep_.slopes.push_back(u.companion(problem_, "slope 1"));
      if (!u.is_scalar)
        saved_.push_back({u, substep_.starts.back(), u.companion(problem_, "start of the step")});
      for (int channel = 0; channel < u.channels(); ++channel) {
        const std::string name = u.channels() == 1 ? u.name : fmt::format("{}[{}]", u.name, channel);
        const Measures& own = measures_.emplace_back(
            Measures{lasting("lowest " + name, kHuge), lasting("highest " + name, -kHuge), scalar(), scalar(),
                     scalar(), scalar(), scalar(), scalar(), scalar(), scalar()});
        substep_.components.push_back({number, channel, name,
                                       in_channel(in_run_form(inlined[number].term), channel),
                                       larger(own.range(), own.expected), larger(own.highest, -own.lowest)});
      }
    }
  }

  // A scratch field has a value to lose only if an earlier stage has set it.
  void save_side_effects(std::span<const Stage> earlier) {
    for (int number = 0, fields = static_cast<int>(problem_.fields.size()); number < fields; ++number) {
      const Field& field = problem_.fields[number];
      if (field.hidden || (field.scratch && !writes(earlier, number)) ||
          std::ranges::count(integration_.derivatives, number, &Assignment::field) > 0 ||
          !(writes(integration_.before, number) || writes(integration_.after, number)))
        continue;
      const Variable own = Variable::of_field(problem_, number);
      saved_.push_back({own, own.companion(problem_, "start"), own.companion(problem_, "start of the step")});
    }
  }

  void mark_start(Update& stage, const std::vector<Expression>& slopes) const {
    for (const SavedField& each : saved_) each.at_substep.set(stage, each.field);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      if (substep_.unknowns[i].is_scalar) substep_.starts[i].set(stage, substep_.unknowns[i]);
      substep_.slopes[i].set(stage, slopes[i]);
    }
  }

  Expression extreme(ReductionKind kind, std::size_t number) const {
    const Component& component = substep_.components[number];
    return substep_.extreme(kind, component, substep_.part_of(substep_.unknowns, component));
  }

  // Other stages may have changed the unknowns since the last step, so its last slope is of no use.
  void begin_pass(Stages& stages) {
    Update& start = add_update(stages);
    for (const Expression& each :
         {substep_.elapsed, count_, rejections_, tries_, is_trial_, trial_count_, was_forced_})
      set(start, each, 0);
    const Expression first = where(next_size_, next_size_, follows_clock_ ? 1e-5 * kOddShare * dt_ : dt_);
    set(start, wanted_, first);
    set(start, longest_, smaller(first, dt_));
    set(start, substep_.last_error, last_error_);
    if (retake_) retake_->begin_pass(start);
    append(stages, integration_.before);
    append(stages, integration_.checks);
    std::vector<Expression> slopes;
    slopes.reserve(substep_.unknowns.size());
    for (const Unknown& u : substep_.unknowns) slopes.push_back(u.derivative);
    mark_start(add_update(stages), slopes);

    Update ranges, first_ranges;
    for (std::size_t i = 0; i < measures_.size(); ++i) {
      const Measures& each = measures_[i];
      set(ranges, each.lowest, smaller(each.lowest_ever, extreme(ReductionKind::min, i)));
      set(ranges, each.highest, larger(each.highest_ever, extreme(ReductionKind::max, i)));
      set(first_ranges, each.first_range, each.range());
    }
    append(stages, {ranges, first_ranges});
  }

  Expression has_landed() const { return dt_ <= substep_.elapsed; }
  Expression shortest() const { return 16 * kEpsilon * substep_.elapsed + 1e-30 * dt_; }

  // A field from frames has a kink at each, and a longer substep could miss a whole frame.
  Expression next_landing() const {
    constexpr double kSliver = 1e-6;
    Expression goal = dt_;
    for (const int field : interpolated_fields_in(problem_, terms_in(Stages{integration_}))) {
      const double interval = problem_.fields[field].feed->every_time;
      const Expression passed =
          applied(Op::floor, {(substep_.start_time + substep_.elapsed) / interval + kSliver});
      const Expression next = (passed + 1) * interval - substep_.start_time;
      goal = where(both(substep_.elapsed < next, next + kSliver * interval < goal), next, goal);
    }
    return goal;
  }

  // What is left of dt is divided evenly, so that no sliver remains. A substep may stretch by 1% to save one.
  Stages try_substep() {
    Stages stages;
    const Expression goal = next_landing();
    const Expression left = goal - substep_.elapsed;
    const Expression parts = applied(Op::ceil, {0.99 * left / larger(wanted_, shortest())});
    Expression end = where(parts <= 1, goal, substep_.elapsed + left / parts);
    // While nothing moves, the evaluations must not keep time with a forcing whose period divides dt.
    if (follows_clock_) end = where(either(substep_.elapsed, substep_.last_error), end, kOddShare * end);
    Update& start = add_update(stages);
    set(start, end_, end);
    set(start, substep_.size, end - substep_.elapsed);
    set(start, is_shortest_, wanted_ <= shortest());
    set(start, error_, kErrorOfFailure);
    set(start, tries_, tries_ + 1);
    for (const Expression& each : {is_kept_, has_result_, calls_for_trial_, growth_}) set(start, each, 0);

    Stages body = pair_.stages;
    append(body, integration_.checks);
    measure(body);
    measure_growth(body);
    judge(body);
    stages.push_back(attempt(std::move(body), is_kept_, true));

    Stages go_on, go_back;
    mark_start(add_update(go_on), pair_.last_slopes);
    stages.emplace_back(Conditional{is_kept_.term, std::move(go_on)});
    for (Update& copy = add_update(go_back); const SavedField& each : saved_)
      each.field.set(copy, each.at_substep);
    if (!saved_.empty()) stages.emplace_back(Conditional{opposite(is_kept_).term, std::move(go_back)});
    choose_next(add_update(stages));
    return stages;
  }

  // A rate may be infinite, as that of sqrt(u) is at 0.
  void measure_growth(Stages& stages) {
    const std::optional<Jacobian> jacobian = affordable_jacobian(substep_);
    std::optional<Expression> growth;
    if (jacobian) growth = growth_in_substep(substep_, pair_, *jacobian, Seeds::where_moving, stages);
    if (retake_) growth = larger(growth.value_or(0), retake_->measure(pair_, jacobian, stages));
    if (growth) set(add_update(stages), growth_, where(100 * shortest() < substep_.size, *growth, 0));
  }

  // A trial need not get a start from rest right, only past.
  Expression error_of(const Measures& each) const {
    const Expression allowed = substep_.tolerance * larger(each.new_range(), each.expected);
    const Expression error = each.error / larger(larger(allowed, each.last_bits() + each.noise), 1 / kHuge);
    const Expression is_early = both(both(is_trial_, trial_count_ < 20), substep_.size <= 1e-6 * dt_);
    return where(both(is_early, 2 * each.range() < each.new_range()), smaller(error, 0.1), error);
  }

  Expression worst_error() const {
    Expression worst = 0;
    for (const Measures& each : measures_) worst = larger(worst, error_of(each));
    return smaller(worst, kMostError);
  }

  // The derivative's rounding costs several evaluations, and seldom matters. So it is found only where it may
  // save a substep, and now and then in case it is what keeps them short.
  void measure(Stages& stages) {
    Update& sizes = add_update(stages);
    std::vector<Expression> sums(substep_.unknowns.size(), 0);
    for (std::size_t i = 0; i < measures_.size(); ++i) {
      const Measures& each = measures_[i];
      const Component& component = substep_.components[i];
      set(sizes, each.new_lowest, smaller(each.lowest, extreme(ReductionKind::min, i)));
      set(sizes, each.new_highest, larger(each.highest, extreme(ReductionKind::max, i)));
      set(sizes, each.error, substep_.largest_size(component, substep_.part_of(pair_.errors, component)));
      set(sizes, each.noise, 0);
      sums[component.unknown] = sums[component.unknown] + (each.error + each.new_range());
    }
    for (std::size_t i = 0; i < sums.size(); ++i) {
      stages.emplace_back(Requirement{(sums[i] < HUGE_VAL).term, Expression(0.0).term,
                                      in_quotes(substep_.unknowns[i].name) + " becomes NaN or infinite", "",
                                      integration_.where});
    }
    Stages closer_look;
    const std::vector<Expression> noises = substep_.noise(pair_.dampings, closer_look);
    Update& found = add_update(closer_look);
    for (std::size_t i = 0; i < measures_.size(); ++i) set(found, measures_[i].noise, noises[i]);
    const Expression is_due = opposite(applied(Op::mod, {tries_, kTriesBetweenNoises}));
    stages.emplace_back(Conditional{either(1 < worst_error(), is_due).term, std::move(closer_look)});
  }

  // A jump in a derivative is passed by one substep of the shortest size, whatever its error. A singularity
  // would need several.
  void judge(Stages& stages) {
    const Expression error = worst_error();
    const Expression is_kept =
        either(both(error <= 1, growth_ <= 1), both(is_shortest_, either(is_trial_, opposite(was_forced_))));
    Expression widens = 0;
    Update& verdict = add_update(stages);
    for (const Measures& each : measures_) {
      widens = either(widens, kWidening * (each.first_range + each.last_bits()) < each.new_range());
      set(verdict, each.lowest, where(is_kept, each.new_lowest, each.lowest));
      set(verdict, each.highest, where(is_kept, each.new_highest, each.highest));
    }
    set(verdict, has_result_, 1);
    set(verdict, error_, error);
    set(verdict, is_kept_, is_kept);
    if (retake_) retake_->note_verdict(verdict, is_kept);
    set(verdict, calls_for_trial_,
        both(both(widens, opposite(passes_)), opposite(both(is_kept, dt_ <= end_))));
  }

  // Gustafsson's PI control (1991): the last error's share keeps the size steady where stability limits it.
  // A rejection after a very small error marks a jump, which halving finds soonest. An error that has not
  // fallen after a few rejections is not following the method's order.
  void choose_next(Update& stage) const {
    const double power = pair_.error_power;
    const auto raised = [](const Expression& error, double exponent) {
      return applied(Op::pow, {larger(error, 1 / kMostError), exponent});
    };
    const Expression growth =
        0.9 * raised(error_, -0.85 / power) * raised(larger(substep_.last_error, 1e-4), 0.2 / power);
    const Expression may_be_jump = both(both(count_, substep_.last_error < 0.01), rejections_ < 4);
    const Expression shrinking =
        where(may_be_jump, 0.5, where(rejections_ < 2, 0.9 * raised(error_, -1 / power), 0));
    // A forcing that is quiet now may not stay so. Substeps that less than double see any pulse that is half
    // as long as the quiet before it.
    const Expression most = follows_clock_ ? smaller(larger(longest_ / substep_.size, 1.8), 10) : 10;
    const Expression by_error =
        where(is_kept_, smaller(growth, where(rejections_, 1, most)), where(error_ <= 1, 1, shrinking));
    const Expression factor = smaller(by_error, 0.9 / larger(growth_, 0.01));
    set(stage, longest_, larger(longest_, is_kept_ * substep_.size));
    set(stage, wanted_, substep_.size * larger(factor, 0.1));
    set(stage, substep_.elapsed, where(is_kept_, end_, substep_.elapsed));
    set(stage, substep_.last_error, where(is_kept_, smaller(error_, 1), substep_.last_error));
    set(stage, count_, count_ + is_kept_);
    set(stage, rejections_, where(is_kept_, 0, rejections_ + 1));
    set(stage, has_collapsed_, both(is_shortest_, opposite(is_kept_)));
    const Expression is_still_short = substep_.size < 1000 * shortest();
    set(stage, was_forced_,
        where(is_kept_, either(1 < error_, both(was_forced_, is_still_short)), was_forced_));
    set(stage, is_trial_, either(is_trial_, calls_for_trial_));
    set(stage, trial_count_, trial_count_ + both(is_trial_, is_kept_));
  }

  // The range of a pass that collapsed is that of a blow-up, and is not expected again.
  void end_pass(Stages& stages) {
    Expression is_void = is_trial_;
    Update& verdict = add_update(stages);
    for (const Measures& each : measures_) {
      const Expression was_too_loose = kMostOverestimate * each.range() < each.expected;
      is_void = either(is_void, where(has_collapsed_, 0 < each.expected, was_too_loose));
      const Expression forgets = either(has_collapsed_, kMostPasses <= passes_ + 2);
      set(verdict, each.expected, where(forgets, 0, each.range()));
    }
    set(verdict, is_last_pass_, retake_ ? either(opposite(is_void), substep_.is_retaken) : opposite(is_void));
    set(verdict, passes_, passes_ + 1);
    require_landing(stages);

    Update& results = add_update(stages);
    results.time = substep_.start_time.term;
    set(results, next_size_, wanted_);
    set(results, last_error_, substep_.last_error);
    for (const int scalar : integration_.substeps) results.scalars.push_back({scalar, count_.term});
    for (const Measures& each : measures_) {
      set(results, each.lowest_ever, each.lowest);
      set(results, each.highest_ever, each.highest);
    }
  }

  void require_landing(Stages& stages) const {
    const bool is_stiff = integration_.method == Integration::Method::stiff;
    const Expression time = substep_.start_time + substep_.elapsed;
    const std::string collapse = fmt::format(
        "the substep of {} has collapsed at t = {{:.9g}}: however short it is, ", integration_.method_name());
    const char* const hint =
        "the solution may blow up at that time, or leave the values for which its derivative is defined. "
        "A substep may pass just below 0, so write max(u, 0) for u under a root or a power";
    Stages checks{Requirement{either(opposite(has_collapsed_), has_result_).term, time.term, collapse, hint,
                              integration_.where, true}};
    for (std::size_t i = 0; i < measures_.size(); ++i) {
      checks.emplace_back(Requirement{
          either(opposite(has_collapsed_), error_of(measures_[i]) <= 1).term, time.term,
          fmt::format("{}the error in {} is too large", collapse, in_quotes(substep_.components[i].name)),
          hint, integration_.where});
    }
    if (retake_) {
      checks.emplace_back(Requirement{
          opposite(substep_.is_retaken).term, substep_.size.term,
          fmt::format(
              "the gradient needs substeps of about {{:.3g}}, and so more than the limit of {} in one dt",
              limits::kSubsteps),
          is_stiff ? "take a smaller dt, or damp the fastest swings"
                   : "take a smaller dt, or use 'method: stiff'",
          integration_.where});
    }
    checks.emplace_back(Requirement{
        has_landed().term, time.term,
        fmt::format("{} has tried its limit of {} substeps in one dt, and has come only to t = {{:.9g}}",
                    integration_.method_name(), limits::kSubsteps),
        fmt::format(
            "{}take a smaller dt or a larger 'tolerance', or smooth a derivative that jumps back and forth",
            is_stiff ? "" : "if the equations are stiff, use 'method: stiff'; else "),
        integration_.where});
    stages.emplace_back(Conditional{both(is_last_pass_, opposite(has_landed())).term, std::move(checks)});
  }

  Problem& problem_;
  const Integration& integration_;
  std::size_t place_;  // in the step
  int first_own_scalar_ = static_cast<int>(problem_.scalars.size());
  bool follows_clock_ = follows_clock(problem_, integration_);
  Expression dt_ = time_step(problem_);
  Substep substep_{problem_, integration_};
  EmbeddedPair pair_;
  std::vector<Measures> measures_;  // by component
  std::vector<SavedField> saved_;
  std::optional<Retake> retake_;  // for a gradient

  // Scalars that go from step to step.
  Expression next_size_ = lasting("next substep", 0), last_error_ = lasting("last error", 0);
  // Of a pass.
  Expression passes_ = scalar(), is_last_pass_ = scalar(), is_trial_ = scalar(), trial_count_ = scalar();
  Expression count_ = scalar(), tries_ = scalar(), rejections_ = scalar(), wanted_ = scalar();
  Expression was_forced_ = scalar(), has_collapsed_ = scalar(), longest_ = scalar();
  // Of one try.
  Expression end_ = scalar(), is_shortest_ = scalar(), has_result_ = scalar(), error_ = scalar();
  Expression is_kept_ = scalar(), calls_for_trial_ = scalar(), growth_ = scalar();
};

}  // namespace

Stages controlled_step(Problem& problem, const Integration& integration, std::span<const Stage> earlier,
                       std::span<const Stage> later) {
  return ErrorControl(problem, integration, earlier, later).expand();
}

}  // namespace fp64sim::integrate
