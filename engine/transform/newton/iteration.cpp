#include "engine/transform/newton/iteration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/newton/line_search.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::newton {
namespace {

using namespace writing;

constexpr double kErrorPerStep = 4;  // at a root of order p, the error is p - 1 times the last step
constexpr double kNudgesPerSign = 5;
constexpr double kPatience = 16;      // steps without progress
constexpr double kCostOfFailure = 4;  // in such steps
constexpr double kMostLeaps = 3, kMostRestarts = 2, kMostShifts = 8;
constexpr double kLoosest = 1e-3, kTightest = 1e-6;  // tolerances of the linear solves
constexpr double kCollapse = 1e-6;  // of its peak; an unknown that has shrunk so far may be heading for 0

class NewtonLoop {
 public:
  explicit NewtonLoop(const NonlinearSystem& system)
      : system_(system), problem_(system.problem), equation_(system.equation) {}

  Stages expand() {
    Stages stages = system_.preparation, pass, step, solving;
    begin(stages);
    measure(pass);
    judge(pass);
    if (system_.size() > 1) lift_zeros(pass);
    linearise(step);
    test_conservation(solving);
    solve(solving);
    search(solving);
    step.push_back(Conditional{opposite(is_singular_).term, std::move(solving)});
    take_stock(step);
    pass.push_back(Conditional{both(goes_on_, is_finite_).term, std::move(step)});
    pass.push_back(Conditional{both(goes_on_, opposite(is_finite_)).term, leaving_start()});
    pass.push_back(Conditional{restarts_now_.term, restarting()});
    if (system_.size() == 1) pass.push_back(Conditional{shifts_now_.term, shifting()});
    // A front moves by one cell in each step.
    const Index most_steps = 500 + 4 * std::ranges::max(problem_.grid.shape);
    stages.push_back(Loop{.body = std::move(pass), .count = most_steps, .until = is_done_.term});
    require_answer(stages);
    return stages;
  }

 private:
  using Scalars = std::vector<Expression>;

  Expression scalar() { return new_scalar(problem_); }
  const Component& component(int c) const { return system_.components[c]; }
  Expression residual(int c) const { return component(c).in(component(c).unknown.residual); }
  Expression iterations() const { return algebra::make_term(term::ScalarRead{equation_.iterations.front()}); }
  void set_iterations(Update& update, const Expression& value) const {
    for (const int each : equation_.iterations) update.scalars.push_back({each, value.term});
  }
  Expression over_components(Op op, const NonlinearSystem::ByComponent& value) const {
    Expression result = value(0);
    for (int c = 1; c < system_.size(); ++c) result = applied(op, {result, value(c)});
    return result;
  }
  Expression for_all(const NonlinearSystem::ByComponent& holds) const {
    return over_components(Op::logical_and, holds);
  }
  Expression for_any(const NonlinearSystem::ByComponent& holds) const {
    return over_components(Op::logical_or, holds);
  }

  // NaN counts as 0, since a loop takes a scalar that is not finite for a sign of divergence.
  Expression largest(int c, const Expression& values) const {
    return greatest(where(both(component(c).is_solved, size_of(values) < kHuge), size_of(values), 0));
  }
  Expression spread(int c, const Expression& values) const {
    const Expression counts = both(component(c).is_solved, size_of(values) < kHuge);
    return larger(greatest(where(counts, values, -kHuge)) - least(where(counts, values, kHuge)), 0);
  }

  Expression allowed(int c) const {
    return larger(equation_.tolerance * smaller(change_[c], range_[c]), 100 * kEpsilon * largest_[c]);
  }
  Expression is_within(int c) const { return kErrorPerStep * start_.reach[c] <= allowed(c); }

  Expression finite_mean(int c) const {
    return component(c).mean_of(where(size_of(component(c).u()) < kUnusable, component(c).u(), 0));
  }

  void begin(Stages& stages) const {
    stages.push_back(system_.setting(&Unknown::start, [&](int c) { return component(c).u(); }));
    Update& update = add_update(stages);
    set_iterations(update, 0);
    for (const Expression& each : {start_.has_left_start, was_ever_finite_, restarts_, shifts_, has_lifted_})
      set(update, each, 0);
    set(update, conserves_, system_.size() == 1 ? 1 : 0);
    set(update, first_mean_, finite_mean(0));
    set(update, is_poor_start_, for_any([&](int c) {
          return 2 * largest(c, component(c).u()) < largest(c, component(c).size_nearby);
        }));
    begin_attempt(stages);
  }

  void begin_attempt(Stages& stages) const {
    Update& update = add_update(stages);
    for (const Expression& each : {steps_, stalls_, quiet_steps_, has_failed_, is_singular_, is_sound_,
                                   start_.is_last, step_limit_, was_flat_, was_within_})
      set(update, each, 0);
    for (const Expression& each : {height_, last_fall_, whole_fall_}) set(update, each, 1);
    // What `balance` takes off must not hide a Jacobian that is singular only at the start.
    set(update, nudges_, equation_.balances ? 1 : 0);
    set(update, start_.leaps, system_.size() > 1 ? kMostLeaps : 0);
    for (int c = 0; c < system_.size(); ++c) {
      for (const Expression& each : {peak_[c], old_spread_[c]}) set(update, each, 0);
      for (const Expression& each : {least_reach_[c], start_.reach[c]}) set(update, each, kHuge);
      set(update, start_.floats[c], 1);
      set(update, component(c).level, finite_mean(c));
    }
  }

  void measure(Stages& stages) const {
    system_.add_lowering(stages);
    stages.push_back(system_.setting(&Unknown::residual, [&](int c) { return component(c).imbalance; }));
    stages.push_back(system_.setting(&Unknown::base, [&](int c) { return component(c).u(); }));
    Update sums;
    for (int c = 0; c < system_.size(); ++c) {
      const Expression u = component(c).u(), rounding = kEpsilon * component(c).rounding;
      set(sums, start_.size[c], size_of_imbalance(system_, component(c), residual(c), stages));
      set(sums, start_.noise[c], total(rounding));
      set(sums, most_noise_[c], greatest(rounding));
      set(sums, spread_[c], spread(c, residual(c)));
      set(sums, change_[c], largest(c, u - component(c).in(component(c).unknown.start)));
      set(sums, range_[c], spread(c, u));
      set(sums, largest_[c], largest(c, u));
      set(sums, mean_[c], finite_mean(c));
    }
    set(sums, is_rounding_, for_all([&](int c) {
          return opposite(greatest(2 * kEpsilon * component(c).rounding < size_of(residual(c))));
        }));
    set(sums, is_exact_, for_all([&](int c) { return opposite(greatest(size_of(residual(c)))); }));
    stages.push_back(std::move(sums));
  }

  // A step may be short only because a slope is steep, as that of log(u) is near 0. Then F has not fallen.
  void judge(Stages& stages) const {
    const Expression has_fallen =
        for_all([&](int c) { return spread_[c] <= 0.5 * old_spread_[c] + 4 * most_noise_[c]; });
    const Expression has_converged =
        either(both(start_.is_last, has_fallen), both(2 <= quiet_steps_, is_rounding_));
    // The Jacobian of a start that is right may well be singular.
    const Expression was_right =
        both(both(is_rounding_, opposite(steps_)), either(has_failed_, is_singular_));
    Update& verdict = add_update(stages);
    set(verdict, is_finite_, for_all([&](int c) { return start_.size[c] < kUnusable / 2; }));
    set(verdict, is_answer_, either(either(is_exact_, was_right), both(is_sound_, has_converged)));
    for (int c = 0; c < system_.size(); ++c) set(verdict, peak_[c], larger(peak_[c], largest_[c]));
    Update& end = add_update(stages);
    set(end, was_ever_finite_, either(was_ever_finite_, is_finite_));
    const Expression gives_up =
        both(opposite(is_answer_), either(kPatience <= stalls_, 2 * kNudgesPerSign < nudges_));
    const Expression restarts = both(gives_up, both(is_poor_start_, restarts_ < kMostRestarts));
    const Expression has_drifted =
        both(both(is_answer_, conserves_), both(steps_, allowed(0) < size_of(mean_[0] - first_mean_)));
    const Expression moves =
        both(either(restarts, both(has_drifted, shifts_ < kMostShifts)), opposite(is_at_limit()));
    set(end, is_answer_, both(is_answer_, opposite(has_drifted)));
    set(end, has_failed_, either(has_failed_, has_drifted));
    set(end, restarts_now_, both(moves, restarts));
    set(end, shifts_now_, both(moves, has_drifted));
    const Expression ends = either(either(is_answer_, gives_up), is_at_limit());
    set(end, is_done_, both(ends, opposite(moves)));
    set(end, goes_on_, opposite(ends));
  }

  // By component: the most that its own equation changes, if it alone takes this step.
  Scalars responses(const Expression& step, Stages& stages) const {
    Scalars sizes;
    for (int c = 0; c < system_.size(); ++c) {
      const Expression& is_solved = component(c).is_solved;
      stages.push_back(system_.setting(
          &Unknown::step, [&](int other) { return other == c ? where(is_solved, step, 0) : 0; }));
      const Expression size = size_of(component(c).tangent);
      sizes.push_back(kept(problem_, add_update(stages),
                           greatest(where(is_solved, where(size < kUnusable, size, kUnusable), 0))));
    }
    return sizes;
  }

  // An unknown's level may be all but free only because it starts at 0, as under a wall that radiates T^4.
  // Its first step is then wild, and in a system may point to a negative root. So it starts just above 0,
  // which gives it a sign to keep. One that is as free at a high level, as a pressure is, stays.
  void lift_zeros(Stages& stages) const {
    constexpr double kProbe = 1e3, kLift = 1e-9;
    Stages lifting;
    const auto raise = [&](const NonlinearSystem::ByComponent& applies, double value) {
      lifting.push_back(system_.setting(&Unknown::field, [&](int c) {
        return where(both(applies(c), component(c).is_solved), value, component(c).base());
      }));
    };
    add_unless_empty(lifting, system_.slopes);
    const Scalars to_level = responses(1, lifting), to_ripples = responses(speckle(), lifting);
    const auto is_loose = [&](int c) {
      return both(opposite(largest_[c]), 10 * to_level[c] < to_ripples[c]);
    };
    raise(is_loose, kProbe);
    add_unless_empty(lifting, system_.slopes);
    const Scalars to_high_level = responses(1, lifting);
    const auto lifts = [&](int c) { return both(is_loose(c), 10 * to_level[c] < to_high_level[c]); };
    raise(lifts, kLift);
    lifting.push_back(system_.setting(&Unknown::start, [&](int c) {
      return where(lifts(c), component(c).u(), component(c).in(component(c).unknown.start));
    }));
    Update& update = add_update(lifting);
    set(update, has_lifted_, 1);
    set(update, goes_on_, opposite(for_any(lifts)));  // the next pass measures the new start
    const Expression is_first = both(both(goes_on_, is_finite_), opposite(either(steps_, has_lifted_)));
    const Expression has_zero = for_any([&](int c) { return opposite(largest_[c]); });
    stages.push_back(Conditional{both(is_first, has_zero).term, std::move(lifting)});
  }

  // A start that is far from the walls' values, or where J is singular, was only a guess. One at their level
  // may do better.
  Stages restarting() const {
    Stages stages = moving(&Unknown::start, 0.5 / (1 + restarts_));
    Update& update = add_update(stages);
    set(update, restarts_, restarts_ + 1);
    set(update, start_.has_left_start, 1);
    begin_attempt(stages);
    return stages;
  }

  // If F's sum over the cells is the same for any u, as between closed walls, one equation is missing. In its
  // place the mean is kept, but the steps may have moved that.
  void test_conservation(Stages& stages) const {
    if (system_.size() > 1) return;
    const Expression change = where(component(0).is_solved, component(0).tangent, 0);
    Stages test{
        system_.setting(&Unknown::step, [&](int) { return where(component(0).is_solved, speckle(), 0); })};
    set(add_update(test), conserves_, size_of(total(change)) <= 4 * kEpsilon * total(size_of(change)));
    stages.push_back(Conditional{conserves_.term, std::move(test)});
  }

  Stages shifting() const {
    Stages stages{system_.setting(&Unknown::field, [&](int c) {
      return component(c).u() + where(component(c).is_solved, first_mean_ - mean_[0], 0);
    })};
    set(add_update(stages), shifts_, shifts_ + 1);
    begin_attempt(stages);
    return stages;
  }

  Expression is_at_limit() const { return static_cast<double>(equation_.limit) <= iterations(); }

  // From 1/2 to 1.
  Expression ramp() const {
    Expression sum = 0.5;
    for (int axis = 0; axis < 3; ++axis) {
      const auto cells = static_cast<double>(problem_.grid.shape[axis]);
      sum = sum + (Expression(algebra::make_term(term::CellIndex{axis})) + 0.5) / (6 * cells);
    }
    return sum;
  }

  // Nudges grow sixteenfold. Those upwards come first, since most quantities are positive.
  Stages nudging(int Unknown::*from) const {
    const Expression is_down = kNudgesPerSign < nudges_;
    return moving(
        from, where(is_down, -0.25, 0.25) * applied(Op::pow, {16, nudges_ - 1 - is_down * kNudgesPerSign}));
  }

  // By a ramp, and by this share of the unknowns' sizes.
  Stages moving(int Unknown::*from, const Expression& share) const {
    Stages stages{
        system_.setting(&Unknown::field, [&](int c) { return component(c).in(component(c).unknown.*from); })};
    Scalars sizes;
    Update& sums = add_update(stages);
    for (int c = 0; c < system_.size(); ++c) {
      const Expression size = largest(c, component(c).size_nearby);
      sizes.push_back(kept(problem_, sums, share * where(size, smaller(size, kUnusable), 1)));
    }
    stages.push_back(system_.setting(&Unknown::field, [&](int c) {
      return component(c).u() + where(component(c).is_solved, sizes[c] * ramp(), 0);
    }));
    return stages;
  }

  // F may have no value at the start, as log(u) has none at 0.
  Stages leaving_start() const {
    Stages stages;
    Update& update = add_update(stages);
    set(update, nudges_, nudges_ + 1);
    set(update, start_.has_left_start, 1);
    append(stages, nudging(&Unknown::start));
    return stages;
  }

  void linearise(Stages& stages) const {
    Update& update = add_update(stages);
    // The nudges that found a start do not count for the Jacobian.
    const Expression has_just_left =
        both(start_.has_left_start, opposite(either(steps_, either(stalls_, is_singular_))));
    set(update, nudges_, where(has_just_left, 0, nudges_));
    for (const Expression& each : {has_failed_, is_sound_, start_.is_last, length_, drops_})
      set(update, each, 0);
    set(add_update(stages), start_.may_lengthen, 0 < nudges_);
    stages.push_back(Conditional{start_.may_lengthen.term, nudging(&Unknown::base)});
    if (!system_.slopes.assignments.empty()) stages.push_back(system_.slopes);
    set(add_update(stages), is_singular_, for_any([&](int c) {
          const Expression is_stuck =
              both(component(c).is_flat, kEpsilon * most_noise_[c] < size_of(residual(c)));
          return greatest(both(component(c).is_solved, either(is_stuck, component(c).is_overflown)));
        }));
  }

  // J d + F. A mask stays the outermost factor, where the solver of a system looks for it.
  Expression linear_row(int c) const {
    const Term& tangent = *component(c).tangent.term;
    const auto* top = std::get_if<term::Apply>(&tangent.node);
    if (system_.size() == 1 || top == nullptr || top->op != Op::multiply)
      return component(c).tangent + residual(c);
    const Expression change = tangent.operands[0], factor = tangent.operands[1];
    return factor * (change + ratio(residual(c), factor));
  }

  // As Eisenstat and Walker (1996) choose it, a step is solved only as well as the last one's fall says that
  // it is worth. One that may be the last gets all of the linear solver's checks.
  void solve(Stages& stages) {
    const Expression excess = over_components(Op::max, [&](int c) {
      return smaller(kErrorPerStep * start_.reach[c] * last_fall_ / larger(allowed(c), 1 / kHuge), kHuge);
    });
    const Expression worth = larger(larger(last_fall_ * last_fall_, kTightest), 0.1 / larger(excess, 1));
    Update& plan = add_update(stages);
    const Expression tolerance = kept(problem_, plan, smaller(worth, kLoosest));
    const Expression left = static_cast<double>(equation_.limit) - iterations();
    const Expression limit = kept(problem_, plan, where(step_limit_, smaller(step_limit_, left), left));
    set(plan, is_checked_, either(is_rounding_, both(steps_, either(excess <= 10, was_within_))));
    stages.push_back(system_.setting(&Unknown::step, [](int) { return 0.0; }));

    const Expression count = scalar();
    const auto number_of = [](const Expression& each) {
      return std::get<term::ScalarRead>(each.term->node).scalar;
    };
    Equation linear = equation_;
    linear.iterations = {number_of(count)};
    linear.newton = {equation_.unknowns(), system_.memory,   tolerance.term,
                     limit.term,           is_checked_.term, number_of(has_failed_)};
    linear.parts.clear();
    for (const Unknown& each : system_.unknowns) {
      linear.parts.push_back(
          {each.step, system_.stacked(each, [&](int c) { return linear_row(c); }), Expression(0.0).term});
    }
    stages.push_back(std::move(linear));
    // Past a turning point J is indefinite, and its solve may never end. So the earlier steps set a limit.
    Update& counts = add_update(stages);
    set_iterations(counts, iterations() + count);
    set(counts, step_limit_,
        larger(step_limit_, where(has_failed_, where(step_limit_, 1.5 * count, 0), 100 + 10 * count)));
  }

  // An equation may hold at the base while terms that the step brings into it cancel, as a divergence's do.
  // Those terms then give its unit. They show once each component's step has a factor of its own.
  void choose_units(Stages& stages) const {
    const auto factor = [](int c) {
      return (c % 2 == 0 ? 1.0 : -1.0) / static_cast<double>(1 << (c / 2 % 4));
    };
    const bool is_system = system_.size() > 1;
    if (is_system)
      stages.push_back(
          system_.setting(&Unknown::step, [&](int c) { return component(c).step() * factor(c); }));
    Update& sums = add_update(stages);
    for (int c = 0; c < system_.size(); ++c) {
      const Expression terms = where(component(c).is_solved, size_of(component(c).tangent), 0);
      set(sums, start_.unit[c], is_system ? larger(start_.size[c], total(terms)) : start_.size[c]);
      set(sums, old_spread_[c], is_system ? larger(spread_[c], greatest(terms)) : spread_[c]);
    }
    if (is_system)
      stages.push_back(
          system_.setting(&Unknown::step, [&](int c) { return component(c).step() / factor(c); }));
  }

  // An answer of 0 would be chased for ever, since each step leaves a rest that is large beside it.
  void offer_zero(Stages& stages) const {
    const auto drops = [&](int c) { return both(0 < largest_[c], largest_[c] <= kCollapse * peak_[c]); };
    set(add_update(stages), drops_, for_any(drops));
    Stages dropping{system_.setting(&Unknown::step, [&](int c) {
      return where(both(drops(c), component(c).is_solved), -component(c).base(), component(c).step());
    })};
    Update& update = add_update(dropping);
    for (int c = 0; c < system_.size(); ++c) set(update, peak_[c], where(drops(c), largest_[c], peak_[c]));
    stages.push_back(Conditional{drops_.term, std::move(dropping)});
  }

  void search(Stages& stages) {
    choose_units(stages);
    offer_zero(stages);
    Update& sums = add_update(stages);
    for (int c = 0; c < system_.size(); ++c) {
      const Expression d = component(c).step();
      set(sums, old_reach_[c], start_.reach[c]);
      set(sums, start_.reach[c], largest(c, d));
      set(sums, start_.floats[c], both(start_.floats[c], size_of(total(d)) <= 1e-10 * total(size_of(d))));
    }
    Update& verdict = add_update(stages);
    const Expression is_plain = opposite(either(either(start_.may_lengthen, has_failed_), drops_));
    const Expression all_within = both(is_plain, for_all([&](int c) { return is_within(c); }));
    // Steps that no longer shrink, where F is all rounding, are following the rounding of F's own terms.
    const Expression is_quiet =
        both(is_rounding_,
             for_all([&](int c) { return either(is_within(c), old_reach_[c] < 2 * start_.reach[c]); }));
    set(verdict, start_.is_last, all_within);
    set(verdict, was_within_, all_within);
    set(verdict, start_.is_short,
        both(is_plain, for_all([&](int c) { return start_.reach[c] <= 1e-5 * range_[c]; })));
    set(verdict, is_sound_, both(is_plain, is_checked_));
    set(verdict, quiet_steps_, where(is_plain, quiet_steps_ + is_quiet, 0));

    const Searched searched = search_line(system_, start_);
    append(stages, searched.stages);
    Update& outcome = add_update(stages);
    // A solve that has failed may yet have gone most of the way.
    set(outcome, length_,
        where(both(has_failed_, either(is_rounding_, 0.9 <= searched.fall)), 0, searched.length));
    set(outcome, last_fall_, where(searched.length, searched.fall, 1));
  }

  // Progress is a new low of the residual, or a whole step that is the shortest so far.
  void take_stock(Stages& stages) const {
    const Expression is_stuck = opposite(length_);
    stages.push_back(Conditional{
        is_stuck.term, {system_.setting(&Unknown::field, [&](int c) { return component(c).base(); })}});
    // Where F is flat, as below a threshold, no step from the base may gain. The nudged point is the new
    // base.
    const Expression relocates = both(both(is_stuck, was_flat_), opposite(either(is_singular_, has_failed_)));
    stages.push_back(Conditional{relocates.term, nudging(&Unknown::base)});
    const Expression is_whole = both(applied(Op::equal, {length_, 1}), opposite(start_.may_lengthen));
    const auto is_shortest = [&](int c) { return both(is_whole, start_.reach[c] < 0.999 * least_reach_[c]); };
    const Expression fall = where(is_stuck, 1, last_fall_), is_lowest = height_ * fall < 0.99;
    const Expression cost = where(is_singular_, 0, where(is_stuck, kCostOfFailure, 1));
    Update& update = add_update(stages);
    set(update, stalls_,
        where(either(both(is_lowest, opposite(is_rounding_)), for_any(is_shortest)), 0, stalls_ + cost));
    set(update, height_, where(is_lowest, 1, smaller(height_ * fall, kUnusable / 1e30)));
    set(update, whole_fall_, smaller(whole_fall_ * fall, kUnusable / 1e30));
    set(update, nudges_, where(both(is_stuck, opposite(relocates)), nudges_ + opposite(drops_), 0));
    set(update, was_flat_, is_singular_);
    set(update, is_poor_start_, either(is_poor_start_, both(is_singular_, opposite(steps_))));
    set(update, start_.has_left_start, either(start_.has_left_start, relocates));
    set(update, steps_, steps_ + opposite(is_stuck));
    for (int c = 0; c < system_.size(); ++c) {
      set(update, least_reach_[c], where(is_shortest(c), start_.reach[c], least_reach_[c]));
      set(update, component(c).level, where(is_stuck, component(c).level, mean_[c]));
    }
  }

  void require_answer(Stages& stages) const {
    const auto require = [&](const Expression& otherwise, std::string_view cause, std::string hint) {
      stages.push_back(Requirement{either(is_answer_, otherwise).term, whole_fall_.term,
                                   fmt::format("`{}` {}", equation_.text, cause), std::move(hint),
                                   equation_.where});
    };
    std::string names;
    for (const Unknown& each : system_.unknowns)
      names += (names.empty() ? "" : " and ") + problem_.fields[each.field].name;
    require(was_ever_finite_, "holds NaN or infinity before it is solved",
            fmt::format(
                "start {} where the equation has a value; or else see whether the fields that it reads have "
                "blown up, or look for a division by zero",
                names));
    require(opposite(is_at_limit()),
            fmt::format("has not converged within its limit of {}: its residual is {{:.3g}} of the first",
                        counted(equation_.limit, "iteration")),
            "if that is small, raise 'limit' or 'tolerance'; if not, the equation may have no solution");
    const std::string advice = fmt::format(
        "start {} nearer to the answer; or raise the source a little in each step or pass of a loop, so that "
        "each "
        "solve starts from the last; or take implicit steps in time",
        names);
    require(opposite(either(has_failed_, is_singular_)),
            "has no single solution that Newton's method can find: its Jacobian is singular where the "
            "residual is "
            "{:.3g} of the first",
            "it may have none, as past a turning point, or nothing may fix its level: then give a wall a "
            "value, or add "
            "'balance: true' if the sources do not add up. Otherwise " +
                advice);
    require(0, "has no solution that Newton's method can find: its residual stays at {:.3g} of the first",
            "it may have none, as past a turning point. Otherwise " + advice);
  }

  const NonlinearSystem& system_;
  Problem& problem_;
  const Equation& equation_;

  SearchStart start_{system_.new_scalars(),
                     system_.new_scalars(),
                     system_.new_scalars(),
                     system_.new_scalars(),
                     system_.new_scalars(),
                     scalar(),
                     scalar(),
                     scalar(),
                     scalar(),
                     scalar()};
  // Of the whole solve.
  Expression restarts_ = scalar(), shifts_ = scalar(), is_poor_start_ = scalar();
  Expression conserves_ = scalar(), first_mean_ = scalar(), has_lifted_ = scalar();
  // Of an attempt. The height is the residual over its last low.
  Expression steps_ = scalar(), stalls_ = scalar(), quiet_steps_ = scalar(), nudges_ = scalar();
  Expression step_limit_ = scalar(), was_flat_ = scalar();
  Expression height_ = scalar(), whole_fall_ = scalar(), was_ever_finite_ = scalar();
  Scalars peak_ = system_.new_scalars(), least_reach_ = system_.new_scalars();
  // At the base: of the unknown, and then of F.
  Scalars change_ = system_.new_scalars(), range_ = system_.new_scalars(), largest_ = system_.new_scalars(),
          mean_ = system_.new_scalars();
  Scalars spread_ = system_.new_scalars(), most_noise_ = system_.new_scalars();
  Expression is_finite_ = scalar(), is_exact_ = scalar(), is_rounding_ = scalar();
  Expression is_answer_ = scalar(), is_done_ = scalar();
  Expression goes_on_ = scalar(), restarts_now_ = scalar(), shifts_now_ = scalar();
  // Of a step.
  Scalars old_spread_ = system_.new_scalars(), old_reach_ = system_.new_scalars();
  Expression is_singular_ = scalar(), is_checked_ = scalar(), has_failed_ = scalar(), drops_ = scalar();
  Expression is_sound_ = scalar(), was_within_ = scalar(), length_ = scalar(), last_fall_ = scalar();
};

}  // namespace

Stages iterate(const NonlinearSystem& system) { return NewtonLoop(system).expand(); }

}  // namespace fp64sim::newton
