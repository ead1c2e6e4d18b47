#include "engine/transform/newton/line_search.hpp"

#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim::newton {
namespace {

using namespace writing;

constexpr double kStraight = 0, kKeepingSigns = 1, kClipped = 2;
constexpr double kWorst = 1e30;      // of falls, and the longest length
constexpr double kLeastGain = 1e-6;  // in the fall
constexpr double kGoodFall = 0.5, kFairFall = 0.9;
constexpr double kWildFall = 1e3;  // beyond which lengths shrink faster
constexpr double kWorstLeap = 1e12;
constexpr Index kMostTrials = 1000;

Expression is_same(const Expression& a, const Expression& b) { return applied(Op::equal, {a, b}); }

class LineSearch {
 public:
  LineSearch(const NonlinearSystem& system, const SearchStart& start)
      : system_(system), start_(start), problem_(system.problem) {}

  Searched expand() {
    Stages stages, trial;
    begin(stages);
    move(trial);
    measure(trial);
    record(trial);
    advance(trial);
    stages.push_back(Loop{.body = std::move(trial), .count = kMostTrials, .until = is_over_.term});
    choose(stages);
    return {std::move(stages), length_, fall_};
  }

 private:
  Expression scalar() { return new_scalar(problem_); }
  Expression direction(int c) const {
    return system_.components[c].step() * (1 / larger(start_.reach[c], 1 / kHuge));
  }

  // Over the components, what their residuals have beyond rounding.
  Expression merit(const std::vector<Expression>& sizes) const {
    Expression sum = 0;
    for (int c = 0; c < system_.size(); ++c)
      sum = sum + ratio(larger(sizes[c] - start_.noise[c], 0), start_.unit[c]);
    return sum;
  }

  void begin(Stages& stages) {
    Update& update = add_update(stages);
    for (const Expression& each : {length_, best_fall_}) set(update, each, 1);
    for (const Expression& each : {path_, best_length_, best_path_, slope_length_, has_gained_})
      set(update, each, 0);
    for (const Expression& each : {least_fall_, whole_fall_, slope_fall_}) set(update, each, kWorst);
    for (int c = 0; c < system_.size(); ++c) {
      // A slope whose terms mostly cancel tells nothing.
      const Component& component = system_.components[c];
      const Expression terms = direction(c) * component.in(component.unknown.residual);
      set(update, first_slopes_[c],
          where(0.01 * total(size_of(terms)) < size_of(total(terms)), total(terms), 0));
    }
  }

  void move(Stages& stages) const {
    Expression restores = 0;
    for (const Expression& floats : start_.floats) restores = either(restores, floats);
    stages.push_back(system_.setting(&Unknown::field, [&](int c) {
      const Expression u = system_.components[c].base(), d = system_.components[c].step();
      const Expression straight = length_ * d, bound = length_ * start_.reach[c];
      const Expression shrinks = both(is_same(path_, kKeepingSigns), applied(Op::sign, {u}) * d < 0);
      const Expression step = where(is_same(path_, kClipped), smaller(larger(d, -bound), bound), straight);
      return where(system_.components[c].is_solved, where(shrinks, u / (1 - straight / u), u + step), u);
    }));
    const Update restoring = system_.setting(&Unknown::field, [&](int c) {
      const Component& component = system_.components[c];
      const Expression drift = component.mean_of(component.u() - component.in(component.unknown.start));
      return component.u() - where(both(component.is_solved, start_.floats[c]), drift, 0);
    });
    stages.push_back(Conditional{both(restores, either(path_, start_.has_left_start)).term, {restoring}});
    system_.add_lowering(stages);
  }

  void measure(Stages& stages) {
    Update sums;
    std::vector<Expression> sizes;
    Expression is_usable = 1, is_near = 1, slopes = 0, count = 0;
    for (int c = 0; c < system_.size(); ++c) {
      const Component& component = system_.components[c];
      const Expression value = where(component.crosses_pole, kUnusable, component.imbalance);
      sizes.push_back(kept(problem_, sums, size_of_imbalance(system_, component, value, stages)));
      slopes = slopes + size_of(ratio(kept(problem_, sums, total(direction(c) * value)), first_slopes_[c]));
      count = count + applied(Op::not_equal, {first_slopes_[c], 0});
      is_usable = both(is_usable, sizes[c] < kUnusable / 2);
      is_near = both(is_near, sizes[c] <= 2 * start_.unit[c] + start_.noise[c]);
    }
    stages.push_back(std::move(sums));
    Update& results = add_update(stages);
    const Expression fall = smaller(merit(sizes) / larger(merit(start_.size), 1 / kHuge), kWorst / 2);
    set(results, fall_, where(is_usable, fall, kWorst));
    set(results, has_less_slope_, both(is_usable, slopes < count * (1 - length_ / 4)));
    const Expression will_do =
        either(either(fall < kGoodFall, start_.is_last), both(start_.is_short, is_near));
    set(results, is_taken_, both(both(is_same(length_, 1), is_usable), will_do));
  }

  void record(Stages& stages) const {
    Update& update = add_update(stages);
    const Expression is_best = fall_ < best_fall_ - kLeastGain, is_straight = is_same(path_, kStraight);
    set(update, best_fall_, where(is_best, fall_, best_fall_));
    set(update, best_length_, where(is_best, length_, best_length_));
    set(update, best_path_, where(is_best, path_, best_path_));
    set(update, has_gained_, either(has_gained_, is_best));
    set(update, least_fall_, smaller(least_fall_, fall_));
    set(update, whole_fall_, where(both(is_straight, is_same(length_, 1)), fall_, whole_fall_));
    const Expression is_first =
        both(both(is_straight, length_ <= 1), both(has_less_slope_, opposite(slope_length_)));
    set(update, slope_length_, where(is_first, length_, slope_length_));
    set(update, slope_fall_, where(is_first, fall_, slope_fall_));
  }

  // Each length is tried on its paths. Then the search goes on for as long as it gains, or has found nothing.
  void advance(Stages& stages) const {
    const Expression is_last_path =
        where(1 < length_, kStraight, where(length_ < 1, kClipped, kKeepingSigns)) <= path_;
    const Expression is_no_worse = least_fall_ <= best_fall_ + kLeastGain;
    const Expression rises =
        either(1 < length_, both(both(is_same(length_, 1), start_.may_lengthen), is_no_worse));
    const Expression is_level = either(size_of(least_fall_ - 1) < kLeastGain, length_ < 1e-100);
    const Expression ends = where(rises, either(opposite(is_no_worse), kWorst < length_),
                                  where(best_length_, opposite(has_gained_), is_level));
    const Expression factor = where(rises, 2, where(least_fall_ < kWildFall, 0.5, 0.125));
    const Expression moves_on = both(is_last_path, opposite(is_taken_));
    Update& update = add_update(stages);
    set(update, is_over_, either(is_taken_, both(is_last_path, ends)));
    set(update, length_, where(moves_on, factor * length_, length_));
    set(update, path_, where(is_last_path, kStraight, path_ + 1));
    set(update, least_fall_, where(moves_on, kWorst, least_fall_));
    set(update, has_gained_, both(has_gained_, opposite(moves_on)));
  }

  // In a system, a step that meets one equation may at first upset another that held, as a current makes
  // heat. Only a leap gets past that.
  void choose(Stages& stages) const {
    const Expression is_poor = kFairFall <= best_fall_;
    const Expression by_slope = both(is_poor, slope_length_);
    const Expression leaps =
        both(both(is_poor, opposite(slope_length_)), both(start_.leaps, whole_fall_ < kWorstLeap));
    Stages again;
    Update& choice = add_update(again);
    set(choice, length_, where(by_slope, slope_length_, where(leaps, 1, best_length_)));
    set(choice, path_, where(either(by_slope, leaps), kStraight, best_path_));
    set(choice, fall_, where(by_slope, slope_fall_, where(leaps, whole_fall_, best_fall_)));
    set(choice, start_.leaps, start_.leaps - leaps);
    move(again);
    stages.push_back(Conditional{opposite(is_taken_).term, std::move(again)});
  }

  const NonlinearSystem& system_;
  const SearchStart& start_;
  Problem& problem_;

  std::vector<Expression> first_slopes_ = system_.new_scalars();
  Expression whole_fall_ = scalar(), is_over_ = scalar();
  Expression best_fall_ = scalar(), best_length_ = scalar(), best_path_ = scalar();
  Expression slope_length_ = scalar(), slope_fall_ = scalar();  // of the longest step over which d . F falls
  // Of a length.
  Expression length_ = scalar(), least_fall_ = scalar(), has_gained_ = scalar();
  // Of a trial.
  Expression path_ = scalar(), fall_ = scalar(), has_less_slope_ = scalar(), is_taken_ = scalar();
};

}  // namespace

Searched search_line(const NonlinearSystem& system, const SearchStart& start) {
  return LineSearch(system, start).expand();
}

Expression size_of_imbalance(const NonlinearSystem& system, const Component& component,
                             const Expression& imbalance, Stages& stages) {
  if (!system.equation.balances) return total(size_of(imbalance));
  const Expression mean =
      kept(system.problem, add_update(stages), component.mean_of(where(imbalance < kUnusable, imbalance, 0)));
  return total(where(component.is_solved, size_of(imbalance - mean), 0));
}

}  // namespace fp64sim::newton
