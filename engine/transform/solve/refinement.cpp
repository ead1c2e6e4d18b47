#include "engine/transform/solve/refinement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/difference_form.hpp"
#include "engine/transform/solve/krylov.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

constexpr int kMostRounds = 16;
constexpr int kMostKicks = 2;
constexpr double kHiddenShare = 1e-5;    // of a hidden mode, that z is taken to show
constexpr double kDeepestRound = 1e-13;  // of its first z; below that is the rounding of its own residual
constexpr double kRunaway = 1e12;        // a squared residual over its least, which no real mode explains
constexpr double kMostOutgrowth = 1e8;   // likewise, a correction over the first z
constexpr double kWorstStart = 1e3;      // a start this many times the answer is given up for 0
constexpr double kMostNoise = 30;        // tolerances by which rounds that no longer gain may disagree

class Refinement {
 public:
  Refinement(const System& system, const Multigrid& multigrid)
      : system_(system), multigrid_(multigrid), problem_(system.problem), equation_(system.equation) {}

  Refined expand() {
    Stages stages;
    begin(stages);
    Stages round;
    take_residual(round);
    iterate(round);
    judge(round);
    correct(round);
    if (may_hide_mode()) kick(round);
    const int answers = may_hide_mode() ? 1 + kMostKicks : 1;
    stages.push_back(
        Loop{.body = std::move(round), .count = Index{answers} * kMostRounds, .until = is_done_.term});
    require_answer(stages);
    return {std::move(stages), unmet_, first_size_, has_stalled_, unit_};
  }

 private:
  Expression scalar() { return new_scalar(problem_); }
  double side() const { return static_cast<double>(std::ranges::max(problem_.grid.shape)); }
  bool may_hide_mode() const { return system_.may_hide_mode.number() != 0.0; }
  Expression u() const { return value_of(system_.unknown()); }
  Expression count() const { return algebra::make_term(term::ScalarRead{equation_.iterations.front()}); }
  Expression if_solved(const Expression& value, const Expression& otherwise = 0) const {
    return where(system_.solved, value, otherwise);
  }
  Expression mean_of(const Expression& values) const {
    return system_.plain_mean_factor * total(if_solved(values));
  }

  void begin(Stages& stages) {
    Update& start = add_update(stages);
    for (const Expression& each : {count(), rounds_, whole_change_, was_dropped_}) set(start, each, 0);
    for (const Expression& each : {last_pass_, last_change_}) set(start, each, kHuge);
    if (may_hide_mode()) {
      for (const Expression& each : {kicks_, is_adrift_}) set(start, each, 0);
    }
    if (system_.mean_factor) mean_ = kept(problem_, start, mean_of(u()));
    if (system_.level) set(start, *system_.level, ratio(total(if_solved(u())), total(system_.solved)));
  }

  // A wall's value is added apart from the cell's, beside which a small flux would be lost: the ghosts of a
  // correction of 0 hold just that value's share.
  void take_residual(Stages& stages) {
    int values = system_.unknown();
    if (system_.level) {
      values = system_.work[0];
      stages.push_back(Update{.assignments = {{values, (u() - *system_.level).term},
                                              {system_.correction, Expression(0.0).term}}});
    }
    const auto difference = [&](const Index3& offset) {
      const Expression inner = neighbour(values, offset) - value_of(values);
      return system_.level ? inner + neighbour(system_.correction, offset) : inner;
    };
    const DifferenceForm form =
        in_differences(problem_, system_.imbalance.term, system_.unknown(), difference);
    stages.push_back(setting(system_.residual, if_solved(form.value(u()))));

    Expression r = value_of(system_.residual), is_noise = 0;
    if (system_.mean_factor) {
      unmet_ = kept(problem_, add_update(stages), *system_.mean_factor * total(system_.weight * r));
      r = r - system_.solved * unmet_;
      is_noise = first_size_ * system_.plain_mean_factor < kEpsilon * size_of(unmet_);
    }
    set(add_update(stages), first_size_, total(size_of(r)));
    stages.push_back(system_.requirement(
        first_size_ < HUGE_VAL, 0, "holds NaN or infinity before it is solved",
        "see whether the fields that it reads have blown up, as they do if a loop round it diverges or dt is "
        "too large; or else look for a division by zero or a missing value"));
    Update& start = add_update(stages);
    set(start, unit_, larger(first_size_, 1 / kHuge));
    set(start, passes_, 0);
    Update& scaled = add_update(stages);
    scaled.assignments = {{system_.residual, system_.without_mean(r * where(is_noise, 0, 1 / unit_)).term}};
    for (const int field : {system_.correction, system_.direction})
      scaled.assignments.push_back({field, Expression(0.0).term});
    if (!system_.is_symmetric) scaled.assignments.push_back({system_.image, Expression(0.0).term});
  }

  Expression range() const { return high_ - low_; }
  Expression largest() const { return larger(larger(high_, -low_), 0); }
  Expression allowed(double roundings) const {
    const Expression scale = smaller(larger(whole_change_, change_), range());
    return larger(equation_.tolerance * scale, roundings * kEpsilon * largest());
  }

  Expression outgrowth() const { return ratio(larger(whole_change_, change_), very_first_z_); }

  // Multigrid misses some modes, and z has too little of those by the ratio of their eigenvalue to its own.
  // That is the contrast for an island that the coarse grids merge with another. Other modes show in how far
  // the correction has outgrown the first z, or in the iterations n, since CG takes about 8 sqrt(ratio).
  Expression error() const {
    Expression shown = larger(outgrowth(), 1 + count() * count() / 64);
    if (may_hide_mode()) shown = larger(shown, system_.may_hide_mode / kHiddenShare);
    return z_size_ * (system_.linear.has_uniform_ties() ? shown : larger(shown, system_.contrast));
  }
  Expression has_converged() const { return error() <= allowed(1); }
  Expression is_deep() const { return z_size_ <= kDeepestRound * first_z_; }
  Expression is_at_limit() const { return static_cast<double>(equation_.limit) <= count(); }

  // If a sealed region's right side does not add up to 0, if only by rounding, the residual falls to that
  // mismatch and then grows without end. BiCGStab may also just stop gaining, while that
  // region's level runs off.
  Expression runs_away() const {
    const Expression bound = kRunaway * system_.contrast * least_squares_;
    if (system_.is_symmetric) return opposite(size_of(squares_) <= bound);
    const Expression patience = 2 * best_pass_ + (1000 + 20 * side());
    return either(either(opposite(squares_ <= system_.contrast * bound), patience < passes_),
                  kMostOutgrowth * system_.contrast * first_z_ < change_);
  }

  void iterate(Stages& round) {
    Stages body;
    const Expression r = value_of(system_.residual), correction = value_of(system_.correction);
    z_ = multigrid_.add_cycle(r, body);
    Update& sums = add_update(body);
    const Expression scaled = system_.row_scale * r;
    set(sums, squares_, total(system_.is_symmetric ? system_.weight * value_of(z_) * r : scaled * scaled));
    set(sums, z_size_, unit_ * greatest(size_of(value_of(z_))));
    set(sums, change_, greatest(size_of(correction)));
    set(sums, low_, least(if_solved(u() + correction, kHuge)));
    set(sums, high_, greatest(if_solved(u() + correction, -kHuge)));

    Update& records = add_update(body);
    const Expression is_best = either(opposite(passes_), size_of(squares_) < least_squares_);
    set(records, very_first_z_, where(either(passes_, rounds_), very_first_z_, z_size_));
    set(records, first_z_, where(passes_, first_z_, z_size_));
    set(records, first_squares_, where(passes_, first_squares_, size_of(squares_)));
    set(records, least_squares_, where(is_best, size_of(squares_), least_squares_));
    set(records, best_pass_, where(is_best, passes_, best_pass_));
    const Expression has_ended =
        kept(problem_, add_update(body),
             either(either(has_converged(), is_deep()),
                    either(either(runs_away(), last_pass_ <= passes_), is_at_limit())));

    const Krylov krylov{system_, multigrid_, z_, unit_};
    Stages step = system_.is_symmetric ? krylov.conjugate_gradients(squares_) : krylov.bicgstab();
    Update& counts = add_update(step);
    for (const Expression& each : {passes_, count()}) set(counts, each, each + 1);
    body.push_back(Conditional{opposite(has_ended).term, std::move(step)});
    round.push_back(Loop{.body = std::move(body),
                         .count = equation_.limit + 1,
                         .until = has_ended.term,
                         .where = equation_.where});
  }

  // The share of a round's correction that its rounding may spoil: epsilon times the condition number.
  Expression spoilt_share() const {
    return kEpsilon * side() * side() * larger(system_.contrast, outgrowth());
  }

  // BiCGStab's peaks add to its rounding, so its answers always get a second look.
  Expression needs_no_round() const {
    const Expression share = system_.is_symmetric ? smaller(spoilt_share(), 0.1) : 0.1;
    return either(both(has_converged(), share * change_ <= allowed(10)),
                  change_ <= 100 * kEpsilon * largest());
  }

  // Rounds that are sound, and yet no longer gain, are following the rounding of the equation's own terms.
  Expression gains_nothing_from_rounds() const {
    const Expression is_sound =
        either(spoilt_share() < 1e-4, change_ <= kMostNoise * equation_.tolerance * range());
    return both(both(2 < rounds_, last_change_ < 2 * change_), is_sound);
  }

  // A round that ran away is taken again, up to its best pass. That costs no memory, and is rare.
  void judge(Stages& stages) {
    Update& outcome = add_update(stages);
    set(outcome, is_reached_, either(has_converged(), is_deep()));
    set(outcome, rounds_, rounds_ + 1);
    Update& verdict = add_update(stages);
    const Expression was_replay = both(opposite(is_reached_), last_pass_ <= passes_);
    set(verdict, is_kept_, either(is_reached_, was_replay));
    set(verdict, is_answer_, both(is_reached_, either(needs_no_round(), gains_nothing_from_rounds())));
    set(verdict, has_stalled_, both(was_replay, first_squares_ < 100 * least_squares_));
    set(verdict, is_out_of_passes_, both(is_at_limit(), opposite(is_reached_)));
    set(verdict, last_pass_, where(either(is_reached_, was_replay), kHuge, best_pass_));
    set(add_update(stages), is_done_,
        either(either(is_answer_, has_stalled_), either(is_out_of_passes_, kMostRounds <= rounds_)));
  }

  // The last z is one more step, for free. An answer of 0 would otherwise be chased for ever, since each
  // round leaves a rest that is large beside it.
  void correct(Stages& round) {
    const Expression drops = kept(
        problem_, add_update(round),
        both(opposite(either(is_done_, was_dropped_)), both(is_kept_, kWorstStart * largest() < change_)));
    Expression step = value_of(system_.correction) + where(is_reached_, unit_, 0) * value_of(z_);
    if (system_.mean_factor) step = step - where(*system_.mean_factor, mean_of(u() + step) - mean_, 0);
    Stages stages{setting(system_.unknown(), if_solved(where(drops, mean_, u() + step), u()))};
    Update& records = add_update(stages);
    set(records, whole_change_, larger(whole_change_, change_));
    set(records, last_change_, where(drops, kHuge, change_));
    set(records, was_dropped_, either(was_dropped_, drops));
    if (system_.level) set(records, *system_.level, where(drops, mean_, (low_ + high_) / 2));
    round.push_back(Conditional{is_kept_.term, std::move(stages)});
  }

  // No residual tells of a mode that the operator hardly sees. So the answer is knocked off its place, by a
  // pattern that has a part of every mode, and the next rounds must bring it back.
  void kick(Stages& round) {
    const Expression pattern = if_solved(0.5 + speckle());
    const Expression has_answer =
        kept(problem_, add_update(round), both(system_.may_hide_mode, either(is_answer_, has_stalled_)));
    Stages stages;
    const Expression place = kept(problem_, add_update(stages), ratio(total(pattern * u()), total(pattern)));
    Update& verdict = add_update(stages);
    set(verdict, drift_, where(kicks_, size_of(place - last_place_), 0));
    set(verdict, last_place_, place);
    set(verdict, kick_, where(kicks_, kick_, whole_change_));
    const Expression bound = larger(kMostNoise * allowed(1), 100 * kEpsilon * largest());
    set(add_update(stages), is_adrift_, either(opposite(kicks_), bound < drift_));
    const Expression goes_on = kept(problem_, add_update(stages), both(is_adrift_, kicks_ < kMostKicks));
    Stages knock{setting(system_.unknown(), u() + kick_ * pattern)};
    Update& records = add_update(knock);
    set(records, kicks_, kicks_ + 1);
    set(records, last_change_, kHuge);
    for (const Expression& each : {is_done_, rounds_}) set(records, each, 0);
    stages.push_back(Conditional{goes_on.term, std::move(knock)});
    round.push_back(Conditional{has_answer.term, std::move(stages)});
  }

  void require_answer(Stages& stages) const {
    stages.push_back(system_.requirement(
        opposite(is_out_of_passes_), ratio(z_size_, first_z_),
        fmt::format("has not converged within its limit of {}: its residual is {{:.3g}} of the first",
                    counted(equation_.limit, "iteration")),
        "if that is small, raise 'limit' or 'tolerance'; if not, the equation may have no solution"));
    if (may_hide_mode()) {
      stages.push_back(system_.requirement(
          opposite(both(is_adrift_, either(is_answer_, has_stalled_))), drift_,
          fmt::format("does not fix {}: answers that differ by {{:.3g}} satisfy it to rounding",
                      system_.name()),
          "give a value to the wall where a flow enters, or move off a resonance; to find a steady state "
          "that keeps "
          "its mass, take implicit steps with a moderate dt"));
    }
    stages.push_back(system_.requirement(
        either(is_answer_, has_stalled_), change_ / range(),
        fmt::format("cannot be solved to a tolerance of {:g}: rounding moves {} by {{:.3g}} of its range",
                    equation_.tolerance, system_.name()),
        "raise 'tolerance', or bring the largest and the smallest of its coefficients closer together"));
  }

  const System& system_;
  const Multigrid& multigrid_;
  Problem& problem_;
  const Equation& equation_;
  int z_ = 0;  // the field

  // Scalars of the whole solve.
  Expression mean_ = 0;  // that the unknown keeps
  Expression rounds_ = scalar(), whole_change_ = scalar(), last_change_ = scalar(), was_dropped_ = scalar();
  Expression very_first_z_ = scalar();
  Expression kicks_ = scalar(), kick_ = scalar(), last_place_ = scalar(), drift_ = scalar(),
             is_adrift_ = scalar();
  // Of a round.
  Expression unmet_ = 0, first_size_ = scalar(), unit_ = scalar();
  Expression passes_ = scalar(), best_pass_ = scalar(), last_pass_ = scalar();
  Expression first_z_ = scalar(), first_squares_ = scalar(), least_squares_ = scalar();
  Expression is_reached_ = scalar(), is_kept_ = scalar(), is_answer_ = scalar(), has_stalled_ = scalar();
  Expression is_out_of_passes_ = scalar(), is_done_ = scalar();
  // Of a pass: z . r or r . r, the largest z and correction, and the ends of the corrected unknown.
  Expression squares_ = scalar(), z_size_ = scalar(), change_ = scalar(), low_ = scalar(), high_ = scalar();
};

}  // namespace

Refined refine(const System& system, const Multigrid& multigrid) {
  return Refinement(system, multigrid).expand();
}

}  // namespace fp64sim
