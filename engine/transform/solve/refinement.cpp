#include "engine/transform/solve/refinement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/difference_form.hpp"
#include "engine/transform/solve/error_bound.hpp"
#include "engine/transform/solve/iterative/idr.hpp"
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

// One unknown, and its scalars.
struct Progress {
  const UnknownField& unknown;
  std::size_t number;
  ErrorBound::Extent extent;
  Problem& problem;

  // Of the whole solve.
  Expression mean = 0;  // that it keeps
  Expression last_change = new_scalar(problem), was_dropped = new_scalar(problem),
             very_first_z = new_scalar(problem);
  Expression kick = new_scalar(problem), last_place = new_scalar(problem), drift = new_scalar(problem);
  // Of a round.
  Expression unmet = 0, first_size = new_scalar(problem);
  Expression weight = 1;  // 1 over a unit that makes it as large as the others
  // Of a pass.
  Expression z_size = new_scalar(problem);

  Expression u() const { return value_of(unknown.field); }
  Expression mean_of(const Expression& values) const {
    return unknown.plain_mean_factor * total(unknown.if_solved(values));
  }
  bool may_hide_mode() const { return unknown.may_hide_mode.number() != 0.0; }
};

class Refinement {
 public:
  Refinement(System& system, const Preconditioner& preconditioner)
      : system_(system),
        preconditioner_(preconditioner),
        problem_(system.problem),
        equation_(system.equation),
        bound_(system) {
    for (const UnknownField& unknown : system.unknowns) {
      parts_.push_back({unknown, parts_.size(), bound_.of(parts_.size()), problem_});
      if (system.is_coupled()) parts_.back().weight = scalar();
    }
    hides_mode_ = joined(Op::max, [](const Progress& part) { return part.unknown.may_hide_mode; });
    if (may_hide_mode()) hides_mode_ = where(system.is_checked(), hides_mode_, 0);
  }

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
    Refined refined{std::move(stages), {}, has_stalled_, unit_};
    for (const Progress& part : parts_)
      refined.rows.push_back(
          {part.unmet, part.first_size, part.extent.change, bound_.allowed(part.number, 100)});
    return refined;
  }

 private:
  Expression scalar() { return new_scalar(problem_); }
  double side() const { return static_cast<double>(std::ranges::max(problem_.grid.shape)); }
  bool may_hide_mode() const { return hides_mode_.number() != 0.0; }
  static Expression counter(int scalar) { return algebra::make_term(term::ScalarRead{scalar}); }
  Expression count() const { return counter(equation_.iterations.front()); }

  using OfEach = std::function<Expression(const Progress&)>;
  Expression joined(Op op, const OfEach& of) const {
    return std::accumulate(parts_.begin() + 1, parts_.end(), of(parts_.front()),
                           [&](const Expression& so_far, const Progress& part) {
                             return applied(op, {so_far, of(part)});
                           });
  }
  Expression for_all(const OfEach& holds) const { return joined(Op::logical_and, holds); }
  Expression norm(const OfEach& size) const {
    return joined(Op::max, [&](const Progress& part) {
      return system_.is_coupled() ? part.weight * size(part) : size(part);
    });
  }
  Expression z_size() const { return norm(&Progress::z_size); }
  Expression change() const {
    return norm([](const Progress& part) { return part.extent.change; });
  }

  void begin(Stages& stages) {
    Update& start = add_update(stages);
    for (const int each : equation_.iterations) set(start, counter(each), 0);
    set(start, rounds_, 0);
    set(start, last_pass_, kHuge);
    if (may_hide_mode()) {
      for (const Expression& each : {kicks_, is_adrift_}) set(start, each, 0);
    }
    for (Progress& part : parts_) {
      const UnknownField& unknown = part.unknown;
      for (const Expression& each : {part.extent.whole_change, part.was_dropped}) set(start, each, 0);
      set(start, part.last_change, kHuge);
      if (unknown.mean_factor) part.mean = kept(problem_, start, part.mean_of(part.u()));
      if (unknown.level)
        set(start, *unknown.level, ratio(total(unknown.if_solved(part.u())), total(unknown.solved)));
    }
  }

  // A wall's value is added apart from the cell's, beside which a small flux would be lost: the ghosts of a
  // correction of 0 hold just that value's share.
  Expression residual_of(const UnknownField& row) const {
    Expression residual = row.imbalance;
    for (const Progress& part : parts_) {
      if (system_.is_coupled() && !row.blocks[part.number].has_ties()) continue;
      const UnknownField& column = part.unknown;
      const int values = column.level ? column.work[0] : column.field;
      const auto difference = [&](const Index3& offset) {
        const Expression inner = neighbour(values, offset) - value_of(values);
        return column.level ? inner + neighbour(column.correction, offset) : inner;
      };
      std::vector<int> others = equation_.unknowns();
      std::erase(others, column.field);
      residual = in_differences(problem_, residual.term, column.field, difference, others).value(part.u());
    }
    return added(row.if_solved(residual), 0 * row.factor);  // NaN if the factor is not finite
  }

  void take_residual(Stages& stages) {
    Update lowered, residuals, means, sizes, scaled;
    for (Progress& part : parts_) {
      const UnknownField& unknown = part.unknown;
      const TermPtr zero = Expression(0.0).term;
      if (unknown.level)
        lowered.assignments.insert(
            lowered.assignments.end(),
            {{unknown.work[0], (part.u() - *unknown.level).term}, {unknown.correction, zero}});
      residuals.assignments.push_back({unknown.residual, residual_of(unknown).term});
      Expression r = value_of(unknown.residual), is_noise = 0;
      if (unknown.mean_factor) {
        part.unmet = kept(problem_, means, unknown.free_mean(r));
        r = r - unknown.solved * part.unmet;
        is_noise = part.first_size * unknown.plain_mean_factor < kEpsilon * size_of(part.unmet);
      }
      set(sizes, part.first_size, total(size_of(r)));
      scaled.assignments.push_back(
          {unknown.residual, unknown.without_mean(r * where(is_noise, 0, 1 / unit_)).term});
      for (const int field : {unknown.correction, unknown.direction})
        scaled.assignments.push_back({field, zero});
      if (!system_.is_symmetric()) scaled.assignments.push_back({unknown.image, zero});
    }
    for (const Update& each : {lowered, residuals, means, sizes}) add_unless_empty(stages, each);
    const Expression first_size = joined(Op::add, &Progress::first_size);
    stages.push_back(system_.requirement(
        first_size < HUGE_VAL, 0, "holds NaN or infinity before it is solved",
        "see whether the fields that it reads have blown up, as they do if a loop round it diverges or dt is "
        "too large; or else look for a division by zero or a missing value"));
    Update& start = add_update(stages);
    set(start, unit_, system_.is_coupled() ? 1 : larger(first_size, 1 / kHuge));
    set(start, passes_, 0);
    stages.push_back(std::move(scaled));
    if (system_.is_coupled()) weigh(stages);
  }

  // An unknown's unit is the step that its residual asks of it, or that the others' steps would give it. That
  // is passed along a chain of them, but a loop's gain must not swell it without end.
  void weigh(Stages& stages) {
    constexpr double kLeastShare = 0.01;
    Update own, passed_on, filled, inverted;
    for (const Progress& part : parts_) {
      Expression driven = 0;
      for (const UnknownField::Gain& gain : part.unknown.gains)
        driven = larger(driven, gain.whole() * parts_[gain.from].weight);
      set(own, part.weight, greatest(size_of(part.unknown.row_scale * value_of(part.unknown.residual))));
      set(passed_on, part.weight, larger(part.weight, driven));
      set(filled, part.weight, where(part.weight < kLeastShare * driven, driven, part.weight));
      set(inverted, part.weight, where(part.weight, 1 / larger(part.weight, 1e10 / kHuge), 0));
    }
    append(stages, {own, passed_on, Loop{.body = {filled}, .count = std::ssize(parts_) - 1}, inverted});
  }

  Expression outgrowth() const {
    return ratio(
        norm([](const Progress& part) { return larger(part.extent.whole_change, part.extent.change); }),
        norm(&Progress::very_first_z));
  }

  // Multigrid misses some modes, and z has too little of those by the ratio of their eigenvalue to its own.
  // That is the contrast for an island that the coarse grids merge with another. Other modes show in how far
  // the correction has outgrown the first z, or in the iterations n, since CG takes about 8 sqrt(ratio).
  Expression error(const Progress& part) const {
    Expression shown = larger(outgrowth(), 1 + count() * count() / (system_.has_wide_spectrum ? 10 : 64));
    if (may_hide_mode()) shown = larger(shown, hides_mode_ / kHiddenShare);
    if (!system_.level_contrast.number()) shown = larger(shown, system_.level_contrast);
    Expression z = part.z_size;
    for (const UnknownField::Gain& gain : part.unknown.gains) {
      if (gain.is_unseen) z = larger(z, gain.whole() * parts_[gain.from].z_size);
    }
    return z * (system_.has_uniform_ties() ? shown : larger(shown, system_.contrast));
  }
  Expression has_converged(const Progress& part) const {
    return error(part) <= bound_.allowed(part.number, 1);
  }
  Expression is_reached() const {
    return either(for_all([&](const Progress& part) { return has_converged(part); }),
                  z_size() <= kDeepestRound * first_z_);
  }
  Expression is_at_limit() const {
    return (equation_.newton ? equation_.newton->limit : Expression(static_cast<double>(equation_.limit))) <=
           count();
  }

  // If a sealed region's right side does not add up to 0, if only by rounding, the residual falls to that
  // mismatch and then grows without end. BiCGStab may also just stop gaining, while that
  // region's level runs off.
  Expression runs_away() const {
    const Expression bound = kRunaway * larger(system_.contrast, system_.level_contrast) * least_squares_;
    if (system_.is_symmetric()) return opposite(size_of(squares_) <= bound);
    const Expression patience = 2 * best_pass_ + (1000 + 20 * side());
    return either(either(opposite(squares_ <= system_.contrast * bound), patience < passes_),
                  kMostOutgrowth * larger(system_.contrast, system_.level_contrast) * first_z_ < change());
  }

  void measure(const Krylov& krylov, Stages& body) {
    Update& sums = add_update(body);
    set(sums, squares_, krylov.squares());
    if (const UnknownField& only = parts_.front().unknown; system_.is_symmetric() && only.mean_factor)
      residual_mean_ = kept(problem_, sums, only.free_mean(value_of(only.residual)));
    for (const Progress& part : parts_) {
      const Expression correction = value_of(part.unknown.correction);
      set(sums, part.z_size, unit_ * greatest(size_of(value_of(z_[part.number]))));
      set(sums, part.extent.change, greatest(size_of(correction)));
      set(sums, part.extent.low, least(part.unknown.if_solved(part.u() + correction, kHuge)));
      set(sums, part.extent.high, greatest(part.unknown.if_solved(part.u() + correction, -kHuge)));
    }
    Update& records = add_update(body);
    bound_.follow_extents(records);
    const Expression is_best = either(opposite(passes_), size_of(squares_) < least_squares_);
    for (const Progress& part : parts_)
      set(records, part.very_first_z, where(either(passes_, rounds_), part.very_first_z, part.z_size));
    set(records, first_z_, where(passes_, first_z_, z_size()));
    set(records, first_squares_, where(passes_, first_squares_, size_of(squares_)));
    set(records, least_squares_, where(is_best, size_of(squares_), least_squares_));
    set(records, best_pass_, where(is_best, passes_, best_pass_));
  }

  void iterate(Stages& round) {
    Stages body;
    std::vector<int> residuals;
    std::vector<Expression> weights;
    for (const Progress& part : parts_) {
      residuals.push_back(part.unknown.residual);
      weights.push_back(part.weight);
    }
    z_ = preconditioner_.add_cycle(residuals, body);
    const Krylov krylov{system_, preconditioner_, z_, unit_, weights};
    measure(krylov, body);
    const Expression has_ended =
        kept(problem_, add_update(body),
             either(is_reached(), either(either(runs_away(), last_pass_ <= passes_), is_at_limit())));

    Stages step;
    if (system_.has_wide_spectrum) {
      const IdrStages idr = idr_stages(krylov);
      append(round, idr.start);
      step = idr.iteration;
    } else {
      step =
          system_.is_symmetric() ? krylov.conjugate_gradients(squares_, residual_mean_) : krylov.bicgstab();
    }
    Update& counts = add_update(step);
    set(counts, passes_, passes_ + 1);
    for (const int each : equation_.iterations) set(counts, counter(each), count() + 1);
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
  Expression needs_no_round(const Progress& part) const {
    const Expression share =
        where(system_.is_checked(), system_.is_symmetric() ? smaller(spoilt_share(), 0.1) : 0.1, 0);
    return either(both(has_converged(part), share * part.extent.change <= bound_.allowed(part.number, 10)),
                  part.extent.change <= bound_.rounding(part.number, 100));
  }

  // Rounds that are sound, and yet no longer gain, are following the rounding of the equation's own terms.
  Expression gains_nothing_from_rounds(const Progress& part) const {
    const ErrorBound::Extent& own = part.extent;
    const Expression is_sound =
        either(spoilt_share() < 1e-4, own.change <= kMostNoise * system_.tolerance() * own.range());
    return both(both(2 < rounds_, part.last_change < 2 * own.change), is_sound);
  }
  Expression is_settled(const Progress& part) const {
    return either(needs_no_round(part), gains_nothing_from_rounds(part));
  }

  // A round that ran away is taken again, up to its best pass. That costs no memory, and is rare.
  void judge(Stages& stages) {
    Update& outcome = add_update(stages);
    set(outcome, is_reached_, is_reached());
    set(outcome, rounds_, rounds_ + 1);
    Update& verdict = add_update(stages);
    const Expression was_replay = both(opposite(is_reached_), last_pass_ <= passes_);
    const Expression is_kept = either(is_reached_, was_replay);
    set(verdict, is_kept_, equation_.newton ? either(is_kept, is_at_limit()) : is_kept);
    set(verdict, is_answer_,
        both(is_reached_, for_all([&](const Progress& part) { return is_settled(part); })));
    set(verdict, has_stalled_, both(was_replay, first_squares_ < 100 * least_squares_));
    set(verdict, is_out_of_passes_, both(is_at_limit(), opposite(is_reached_)));
    set(verdict, last_pass_, where(either(is_reached_, was_replay), kHuge, best_pass_));
    set(add_update(stages), is_done_,
        either(either(is_answer_, has_stalled_), either(is_out_of_passes_, kMostRounds <= rounds_)));
  }

  // An answer of 0 would be chased for ever, since each round leaves a rest that is large beside it. In a
  // system, such a rest also reaches the unknowns that began at 0.
  Expression has_shrunk(const Progress& part) const {
    Expression alone = kWorstStart * part.extent.largest() < part.extent.change;
    if (!system_.is_coupled()) return alone;
    const Expression left = norm([](const Progress& each) {
      return larger(each.extent.high - each.mean, each.mean - each.extent.low);
    });
    return either(alone, kWorstStart * left < change());
  }

  // The last z is one more step, for free.
  void correct(Stages& round) {
    const auto step_of = [&](const Progress& part) {
      return value_of(part.unknown.correction) + where(is_reached_, unit_, 0) * value_of(z_[part.number]);
    };
    const Expression shared = joined(Op::add, [&](const Progress& part) {
      return part.unknown.shares_level ? part.unknown.if_solved(step_of(part)) : 0.0;
    });
    Update verdict, values, records;
    for (const Progress& part : parts_) {
      const UnknownField& unknown = part.unknown;
      const ErrorBound::Extent& own = part.extent;
      const Expression drops =
          kept(problem_, verdict,
               both(opposite(either(is_done_, part.was_dropped)), both(is_kept_, has_shrunk(part))));
      Expression step =
          unknown.shares_level ? step_of(part) - system_.shared_mean_factor * total(shared) : step_of(part);
      if (const std::optional<Expression>& is_free = unknown.mean_factor)
        step = step - where(*is_free, part.mean_of(where(*is_free, part.u() + step, 0)) - part.mean, 0);
      values.assignments.push_back(
          {unknown.field, unknown.if_solved(where(drops, part.mean, part.u() + step), part.u()).term});
      set(records, own.whole_change, larger(own.whole_change, own.change));
      set(records, part.last_change, where(drops, kHuge, own.change));
      set(records, part.was_dropped, either(part.was_dropped, drops));
      if (unknown.level) set(records, *unknown.level, where(drops, part.mean, (own.low + own.high) / 2));
    }
    append(round, {verdict, Conditional{is_kept_.term, {values, records}}});
  }

  // No residual tells of a mode that the operator hardly sees. So the answer is knocked off its place, by a
  // pattern that has a part of every mode, and the next rounds must bring it back.
  void kick(Stages& round) {
    const Expression has_answer =
        kept(problem_, add_update(round), both(hides_mode_, either(is_answer_, has_stalled_)));
    Update places, drifts, verdict, knocked, records;
    Expression is_adrift = opposite(kicks_);
    for (const Progress& part : parts_) {
      set(records, part.last_change, kHuge);
      if (!part.may_hide_mode()) continue;
      const Expression pattern = part.unknown.if_solved(0.5 + speckle(part.number));
      const Expression place = kept(problem_, places, ratio(total(pattern * part.u()), total(pattern)));
      set(drifts, part.drift, where(kicks_, size_of(place - part.last_place), 0));
      set(drifts, part.last_place, place);
      set(drifts, part.kick, where(kicks_, part.kick, part.extent.whole_change));
      is_adrift = either(is_adrift, is_astray(part));
      knocked.assignments.push_back({part.unknown.field, (part.u() + part.kick * pattern).term});
    }
    set(verdict, is_adrift_, is_adrift);
    Stages stages{places, drifts, verdict};
    const Expression goes_on = kept(problem_, add_update(stages), both(is_adrift_, kicks_ < kMostKicks));
    set(records, kicks_, kicks_ + 1);
    for (const Expression& each : {is_done_, rounds_}) set(records, each, 0);
    stages.push_back(Conditional{goes_on.term, {knocked, records}});
    round.push_back(Conditional{has_answer.term, std::move(stages)});
  }
  Expression is_astray(const Progress& part) const {
    return larger(kMostNoise * bound_.allowed(part.number, 1), bound_.rounding(part.number, 100)) <
           part.drift;
  }

  void require_answer(Stages& stages) const {
    stages.push_back(system_.requirement(
        opposite(is_out_of_passes_), ratio(z_size(), first_z_),
        fmt::format("has not converged within its limit of {}: its residual is {{:.3g}} of the first",
                    counted(equation_.limit, "iteration")),
        "if that is small, raise 'limit' or 'tolerance'; if not, the equation may have no solution"));
    const Expression has_ended = either(is_answer_, has_stalled_);
    for (const Progress& part : parts_) {
      if (!part.may_hide_mode()) continue;
      stages.push_back(system_.requirement(
          opposite(both(both(is_adrift_, is_astray(part)), has_ended)), part.drift,
          fmt::format("does not fix {}: answers that differ by {{:.3g}} satisfy it to rounding",
                      system_.name(part.unknown)),
          "give a value to the wall where a flow enters, or move off a resonance; to find a steady state "
          "that keeps its mass, take implicit steps with a moderate dt"));
    }
    // The last unknown is named unless an earlier one is at fault.
    for (const Progress& part : parts_) {
      stages.push_back(system_.requirement(
          &part == &parts_.back() ? has_ended : either(has_ended, is_settled(part)),
          part.extent.change / part.extent.range(),
          fmt::format("cannot be solved to a tolerance of {:g}: rounding moves {} by {{:.3g}} of its range",
                      equation_.tolerance, system_.name(part.unknown)),
          "raise 'tolerance', or bring the largest and the smallest of its coefficients closer together"));
    }
  }

  System& system_;
  const Preconditioner& preconditioner_;
  Problem& problem_;
  const Equation& equation_;
  ErrorBound bound_;
  std::vector<Progress> parts_;
  std::vector<int> z_;  // fields, by unknown

  // Scalars of the whole solve.
  Expression hides_mode_ = 0;
  Expression rounds_ = scalar(), kicks_ = scalar(), is_adrift_ = scalar();
  // Of a round.
  Expression unit_ = scalar(), passes_ = scalar(), best_pass_ = scalar(), last_pass_ = scalar();
  Expression first_z_ = scalar(), first_squares_ = scalar(), least_squares_ = scalar();
  Expression is_reached_ = scalar(), is_kept_ = scalar(), is_answer_ = scalar(), has_stalled_ = scalar();
  Expression is_out_of_passes_ = scalar(), is_done_ = scalar();
  Expression squares_ = scalar();  // of a pass: z . r or r . r
  Expression residual_mean_ = 0;   // for conjugate gradients; it is summed while the residual is in the cache
};

}  // namespace

Refined refine(System& system, const Preconditioner& preconditioner) {
  return Refinement(system, preconditioner).expand();
}

}  // namespace fp64sim
