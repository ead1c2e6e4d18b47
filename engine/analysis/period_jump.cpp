#include "engine/analysis/period_jump.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/ir/term_walk.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

// A smooth formula's jump is ignored below this share of its largest value, as the tail of a Gaussian is.
// One with steps gets only a share of its value there, so that a layer is seen beside any contrast.
constexpr double kTailShare = 1e-9;
constexpr double kJumpRounding = 1e-12, kPositionRounding = 1e-15;
constexpr Index kGhostSamples = 64, kInnerSamples = 16, kTimeSamples = 257;
constexpr double kMostEvaluations = 1 << 21;

// A term at one cell, and one period further on. The jump is carried apart from the values, so that a small
// term is not lost beside a large one.
struct Jump {
  double here = 0;
  double there = 0;
  double size = 0;
  double slack = 0;  // of `size`

  bool is_none() const { return std::abs(size) <= slack; }
  bool matches(const Jump& other) const {
    return std::abs(size - other.size) <= slack + other.slack + kJumpRounding * std::abs(size);
  }
};
using Jumps = std::vector<Jump>;  // along a line of cells

Jump steady(double value) { return {value, value}; }

Jump between(double here, double there, double slack) {
  const bool is_same = here == there || (std::isnan(here) && std::isnan(there));
  return {here, there, is_same ? 0 : there - here, std::isfinite(slack) ? slack : 0};
}

Jump jump_of_sum(const Jump& a, const Jump& b) {
  return {a.here + b.here, a.there + b.there, a.size + b.size,
          a.slack + b.slack + kJumpRounding * (std::abs(a.size) + std::abs(b.size))};
}

Jump jump_of_product(const Jump& a, const Jump& b) {
  const auto times = [](double change, double value) { return change == 0 ? 0 : change * value; };
  const double first = times(a.size, b.here + b.size), second = times(b.size, a.here);
  const double slack = std::abs(times(a.slack, b.here + b.size)) + std::abs(times(b.slack, a.here)) +
                       kJumpRounding * (std::abs(first) + std::abs(second));
  return {a.here * b.here, a.there * b.there, first + second, std::isfinite(slack) ? slack : 0};
}

bool compares(Op op) { return op >= Op::less && op <= Op::not_equal; }

bool makes_steps(Op op) {
  return compares(op) || op == Op::logical_not || op == Op::logical_and || op == Op::logical_or ||
         op == Op::floor || op == Op::ceil || op == Op::round || op == Op::sign || op == Op::where;
}

Jump jump_of_known(const term::Apply& apply, const Jump& a, const Jump& b) {
  const Op op = apply.op;
  const double here = apply(a.here, b.here), there = apply(a.there, b.there);
  if (makes_steps(op)) return between(here, there, 0);
  double slack = kTailShare * std::min(std::abs(here), std::abs(there));
  if (op == Op::mod) slack = kJumpRounding * (std::abs(a.here) + std::abs(a.there));
  if (op == Op::mod || op == Op::min || op == Op::max || op == Op::abs || op == Op::sin || op == Op::cos)
    slack += a.slack + b.slack;
  if (apply.table) {
    const double rounding = a.slack + kPositionRounding * (std::abs(a.here) + std::abs(a.there));
    slack += std::abs(apply(a.here + rounding) - here) + std::abs(apply(a.here - rounding) - here);
  }
  return between(here, there, slack);
}

// `value` stands for the result, of which nothing is known. Where a jump does not pass through, it gets one
// that differs from cell to cell.
Jump jump_of_unknown(Op op, const Jump& a, const Jump& b, const Jump& c, double value) {
  const auto like = [&](const Jump& one, const Jump& other) {
    return Jump{value, value + one.size, one.size, one.slack + other.slack};
  };
  const auto is_whole_turns = [&](double turn) {
    return std::abs(std::remainder(a.size, turn)) <= a.slack + kTailShare * std::abs(turn);
  };
  if (a.is_none() && b.is_none() && c.is_none()) return steady(value);
  if (op == Op::where && a.is_none() && b.matches(c)) return like(b, c);
  if ((op == Op::min || op == Op::max) && a.matches(b)) return like(a, b);
  const bool repeats = (compares(op) && a.matches(b)) ||
                       ((op == Op::sin || op == Op::cos) && is_whole_turns(2 * std::numbers::pi)) ||
                       (op == Op::tan && is_whole_turns(std::numbers::pi)) ||
                       (op == Op::mod && b.is_none() && is_whole_turns(b.here));
  return repeats ? steady(value) : between(value, 2 * value, 0);
}

// Up to `most` indices that are spread over the range, its ends included.
void add_spread(std::set<Index>& indices, const CellRange& range, Index most) {
  const Index length = range.end - range.begin, count = std::min(length, most);
  for (Index i = 0; i < count; ++i)
    indices.insert(range.begin + i * (length - 1) / std::max<Index>(count - 1, 1));
}

class JumpFinder {
 public:
  JumpFinder(const Problem& problem, int axis, const CellRange& cells, bool at_start)
      : problem_(problem),
        axis_(axis),
        length_(problem.grid.shape[axis]),
        crossing_{std::min<Index>(cells.begin, 0), std::max<Index>(cells.end - length_, 0)} {
    const TimeSpan& time = problem.time;
    if (at_start) {
      last_time_ = 0;
    } else if (!time.steps || !time.varies) {
      last_time_ = time.steps ? static_cast<double>(*time.steps) * time.dt : time.end;
    }
    std::set<Index> cells_sampled;
    add_spread(cells_sampled, {crossing_.begin, 0}, kGhostSamples);
    add_spread(cells_sampled, {0, crossing_.end}, kGhostSamples);
    add_spread(cells_sampled, {0, length_}, kInnerSamples);
    cells_.assign(cells_sampled.begin(), cells_sampled.end());
  }

  Periodicity find(const Term& whole) {
    for (const Term* part : parts_of(whole)) note_traits(*part);
    if (!parts_.at(&whole).reads_axis) return Periodicity::periodic;
    list_needed(whole);
    std::array<double, 3> counts{1, 1, 1};  // of the lines, by axis; the time takes the place of `axis_`
    double evaluations = 1;
    for (const Term* term : order_) {
      const Part& part = parts_.at(term);
      if (part.differs_by_line) evaluations += static_cast<double>(term->channels * std::ssize(cells_));
      if (part.is_known && term->is<term::Time, term::StepNumber>() && last_time_ != 0.0)
        counts[axis_] = kTimeSamples;
      if (const std::optional<int> along = axis_read_by(*term); along && along != axis_)
        counts[*along] = static_cast<double>(problem_.grid.shape[*along]);
    }
    const double all = counts[0] * counts[1] * counts[2];
    const double lines = std::min(all, std::ceil(kMostEvaluations / evaluations));
    Periodicity worst = Periodicity::periodic;
    for (Index line = 0; line < static_cast<Index>(lines) && worst != Periodicity::neither; ++line) {
      choose_line(line, counts, lines == all);
      for (const Term* term : order_) {
        if (line == 0 || parts_.at(term).differs_by_line) evaluate(*term);
      }
      for (const Jumps& jumps : parts_.at(&whole).channels) worst = std::max(worst, judge(jumps));
    }
    return worst;
  }

 private:
  struct Part {
    int number = 0;
    bool is_known = true;  // it follows from the position and the time
    bool reads_axis = false;
    bool reads_cells = false;
    bool has_steps = false;
    bool differs_by_line = false;
    bool is_listed = false;
    std::vector<Jumps> channels{};
  };

  static std::optional<int> axis_read_by(const Term& term) {
    if (const auto* centre = std::get_if<term::Coordinate>(&term.node)) return centre->axis;
    if (const auto* index = std::get_if<term::CellIndex>(&term.node)) return index->axis;
    return std::nullopt;
  }

  void note_traits(const Term& term) {
    Part part{.number = static_cast<int>(parts_.size())};
    const std::optional<int> along = axis_read_by(term);
    const bool is_clock = (term.is<term::Time>() && last_time_) ||
                          (term.is<term::StepNumber>() && last_time_ && !problem_.time.varies);
    part.is_known = term.value() != nullptr || along || is_clock ||
                    term.is<term::Apply, term::Picked, term::Stack, term::ChannelSum>();
    part.reads_axis = along == axis_;
    part.reads_cells = term.is<term::FieldRead, term::Random>();
    part.differs_by_line = is_clock || (along && along != axis_);
    for (std::size_t i = 0; i < term.operands.size() && !term.is<term::Reduction>(); ++i) {
      const Part& operand = parts_.at(term.operands[i].get());
      part.is_known &= operand.is_known;
      part.reads_axis |= operand.reads_axis;
      part.reads_cells |= operand.reads_cells;
      part.has_steps |= operand.has_steps;
      part.differs_by_line |= operand.differs_by_line;
    }
    if (const auto* apply = std::get_if<term::Apply>(&term.node))
      part.has_steps |= part.reads_axis && makes_steps(apply->op);
    if (is_given(part)) part.differs_by_line = false;
    parts_.emplace(&term, std::move(part));
  }

  // Such a part repeats, and may hold anything.
  static bool is_given(const Part& part) { return !part.is_known && !part.reads_axis; }

  void list_needed(const Term& term) {
    Part& part = parts_.at(&term);
    if (std::exchange(part.is_listed, true)) return;
    if (!is_given(part) && term.value() == nullptr) {
      for (const TermPtr& operand : term.operands) list_needed(*operand);
    }
    order_.push_back(&term);
  }

  // Where there are too many lines, they are spread by the powers of the root of x^4 = x + 1.
  void choose_line(Index line, const std::array<double, 3>& counts, bool takes_all) {
    constexpr Real3 kStrides{0.8191725133961645, 0.6710436067037893, 0.5497004779019703};
    auto rest = static_cast<double>(line);
    for (const int axis : {kZ, kY, kX}) {
      line_[axis] = std::floor(takes_all ? std::fmod(rest, counts[axis])
                                         : counts[axis] * std::fmod(0.5 + rest * kStrides[axis], 1));
      if (takes_all) rest = std::floor(rest / counts[axis]);
    }
  }

  bool crosses(std::size_t sample) const {
    return cells_[sample] >= crossing_.begin && cells_[sample] < crossing_.end;
  }

  Periodicity judge(const Jumps& jumps) const {
    bool repeats = true;
    for (std::size_t i = 0; i < jumps.size(); ++i) repeats &= !crosses(i) || jumps[i].is_none();
    if (repeats) return Periodicity::periodic;
    const bool is_even = std::ranges::all_of(jumps, [&](const Jump& jump) { return jump.matches(jumps[0]); });
    return is_even ? Periodicity::ramp : Periodicity::neither;
  }

  void evaluate(const Term& term) {
    Part& part = parts_.at(&term);
    part.channels.resize(term.channels);
    for (int channel = 0; channel < term.channels; ++channel) {
      Jumps& jumps = part.channels[channel] = by_kind(term, part, channel);
      if (!part.reads_axis || judge(jumps) != Periodicity::periodic) continue;
      // Cells that no ghost stands for do not matter, so a ramp with a bump on it is still a ramp.
      for (std::size_t i = 0; i < jumps.size(); ++i) {
        if (!crosses(i)) jumps[i].size = 0;
      }
    }
  }

  template <class Function>
  Jumps by_sample(const Function& function) const {
    Jumps jumps(cells_.size());
    for (std::size_t i = 0; i < jumps.size(); ++i) jumps[i] = function(i);
    return jumps;
  }

  Jumps everywhere(double value) const { return Jumps(cells_.size(), steady(value)); }

  // A number that has nothing to do with any other.
  static double any_value(const Part& part, int channel, std::size_t sample) {
    const bool varies = part.reads_cells || part.reads_axis;
    return 1 + apply(Op::philox, part.number, varies ? static_cast<double>(sample) : 0, channel);
  }

  const Jumps& operand_of(const Term& term, std::size_t which, int channel) const {
    const std::vector<Jumps>& channels = parts_.at(term.operands[which].get()).channels;
    return channels[channels.size() == 1 ? 0 : channel];
  }

  Jumps by_kind(const Term& term, const Part& part, int channel) const {
    if (const std::vector<double>* values = term.value()) return everywhere((*values)[channel]);
    if (is_given(part)) return by_sample([&](std::size_t i) { return steady(any_value(part, channel, i)); });
    if (const std::optional<int> along = axis_read_by(term)) return positions(*along, term);
    if (term.is<term::Time, term::StepNumber>()) {
      const double time = last_time_.value_or(0) * line_[axis_] / (kTimeSamples - 1);
      return everywhere(term.is<term::Time>() ? time : std::round(time / problem_.time.dt));
    }
    if (const auto* picked = std::get_if<term::Picked>(&term.node))
      return operand_of(term, 0, picked->channels[channel]);
    if (term.is<term::Stack>()) return operand_of(term, channel, 0);
    if (const auto* apply = std::get_if<term::Apply>(&term.node)) return operation(term, apply->op, channel);
    if (term.is<term::Shifted, term::Convolved>()) return moved(term, part, channel);
    if (!term.is<term::ChannelSum>()) return everywhere(any_value(part, channel, 0));
    return by_sample([&](std::size_t i) {
      Jump sum;
      for (int each = 0; each < term.operands[0]->channels; ++each)
        sum = jump_of_sum(sum, operand_of(term, 0, each)[i]);
      return sum;
    });
  }

  Jumps positions(int along, const Term& term) const {
    const Grid& grid = problem_.grid;
    const auto at = [&](double index) {
      return term.is<term::CellIndex>() ? index : grid.origin[along] + (index + 0.5) * grid.spacing[along];
    };
    if (along != axis_) return everywhere(at(line_[along]));
    return by_sample([&](std::size_t i) {
      const double here = at(static_cast<double>(cells_[i]));
      const double there = at(static_cast<double>(cells_[i] + length_));
      return between(here, there, kPositionRounding * (std::abs(here) + std::abs(there)));
    });
  }

  // A ramp's jump goes through the sum of the weights.
  Jumps moved(const Term& term, const Part& part, int channel) const {
    const auto* kernel = std::get_if<term::Convolved>(&term.node);
    const Stencil* stencil = kernel != nullptr ? &problem_.stencils[kernel->stencil] : nullptr;
    const bool mixes = stencil != nullptr && stencil->mixes_channels;
    Jump total;
    for (int input = 0; input < (mixes ? stencil->inputs : 1); ++input) {
      const Jumps& below = operand_of(term, 0, mixes ? input : channel);
      if (judge(below) != Periodicity::ramp) continue;
      Jump weight = steady(1);
      if (stencil != nullptr) {
        weight = steady(weight_sums(*stencil)[mixes ? input * stencil->outputs + channel : 0]);
        total.slack += kJumpRounding * sum_of_sizes(*stencil) * std::abs(below[0].size);
      }
      total = jump_of_sum(total, jump_of_product(below[0], weight));
    }
    return by_sample([&](std::size_t i) {
      const double value = any_value(part, channel, i);
      return Jump{value, value + total.size, total.size, total.slack};
    });
  }

  Jumps operation(const Term& term, Op op, int channel) const {
    const Part& part = parts_.at(&term);
    const Jumps none = everywhere(0);
    const auto operand = [&](std::size_t which) -> const Jumps& {
      return which < term.operands.size() ? operand_of(term, which, channel) : none;
    };
    const Jumps &a = operand(0), &b = operand(1), &c = operand(2);
    const Part& first = parts_.at(term.operands[0].get());
    const auto minus = [](const Jump& jump) { return Jump{-jump.here, -jump.there, -jump.size, jump.slack}; };
    if (op == Op::negate) return by_sample([&](std::size_t i) { return minus(a[i]); });
    if (op == Op::add) return by_sample([&](std::size_t i) { return jump_of_sum(a[i], b[i]); });
    if (op == Op::subtract) return by_sample([&](std::size_t i) { return jump_of_sum(a[i], minus(b[i])); });
    if (op == Op::multiply || op == Op::divide) {
      const Jumps factor = op == Op::multiply ? b : reciprocal(b, parts_.at(term.operands[1].get()), channel);
      return with_tails(part, by_sample([&](std::size_t i) { return jump_of_product(a[i], factor[i]); }));
    }
    if (op == Op::where && first.is_known) {
      return by_sample([&](std::size_t i) {
        const Jump &here = a[i].here != 0 ? b[i] : c[i], &there = a[i].there != 0 ? b[i] : c[i];
        if (&here == &there) return here;
        const double rounding = kJumpRounding * std::min(std::abs(here.here), std::abs(there.there));
        return between(here.here, there.there, here.slack + there.slack + rounding);
      });
    }
    if (part.is_known)
      return with_tails(part, by_sample([&](std::size_t i) {
                          return jump_of_known(std::get<term::Apply>(term.node), a[i], b[i]);
                        }));
    return by_sample(
        [&](std::size_t i) { return jump_of_unknown(op, a[i], b[i], c[i], any_value(part, channel, i)); });
  }

  Jumps reciprocal(const Jumps& jumps, const Part& part, int channel) const {
    return with_tails(part, by_sample([&](std::size_t i) {
                        if (part.is_known) return jump_of_known({Op::divide}, steady(1), jumps[i]);
                        return jump_of_unknown(Op::divide, jumps[i], {}, {}, 1 / any_value(part, channel, i));
                      }));
  }

  static Jumps with_tails(const Part& part, Jumps jumps) {
    if (!part.is_known || !part.reads_axis || part.has_steps) return jumps;
    double largest = 0;
    for (const Jump& jump : jumps) {
      if (std::isfinite(jump.here)) largest = std::max(largest, std::abs(jump.here));
    }
    for (Jump& jump : jumps) jump.slack = std::max(jump.slack, kTailShare * largest);
    return jumps;
  }

  const Problem& problem_;
  int axis_;
  Index length_;
  CellRange crossing_;  // the cells p for which p or p + length is a ghost that is read
  std::optional<double> last_time_;
  std::vector<Index> cells_;
  Real3 line_{};  // its indices along the other axes, and the number of its time
  std::unordered_map<const Term*, Part> parts_;
  std::vector<const Term*> order_;
};

}  // namespace

Periodicity periodicity_of(const Problem& problem, const Term& term, int axis, const CellRange& cells,
                           bool at_start) {
  if (!term.contains<term::Coordinate, term::CellIndex>()) return Periodicity::periodic;
  return JumpFinder(problem, axis, cells, at_start).find(term);
}

}  // namespace fp64sim
