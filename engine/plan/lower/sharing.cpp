#include "engine/plan/lower/sharing.hpp"

#include <set>
#include <unordered_set>

namespace fp64sim {
namespace {

// For each channel. Writing a value and reading it back costs about as much.
constexpr Index kMostRepeatedOperations = 16;

// Of a term with no operations, whose shifts could otherwise double at each level of a shared term.
constexpr Index kMostRepeats = 4096;

class Finder {
 public:
  explicit Finder(const UnrolledTaps& taps_of) : taps_of_(taps_of) {}

  // From the top down, so that the largest repeated part is stored, and what is below it is then read once.
  Sharing find(std::span<const TermPtr> terms) {
    for (const TermPtr& term : terms) {
      list(*term);
      uses_[term.get()].shifts.insert(Index3{});
    }
    for (auto term = order_.rbegin(); term != order_.rend(); ++term) {
      Use& use = uses_.at(*term);
      if (!use.varies) continue;
      if (use.feeds_table || is_worth_storing(**term, std::ssize(use.shifts) - 1)) {
        sharing_.stored[*term] = use.feeds_kernel ? Sharing::Form::whole : Sharing::Form::parts;
        if (!use.feeds_table) sharing_.repeats[*term] = std::ssize(use.shifts) - 1;
        use.shifts = {Index3{}};
      }
      hand_down(**term, use.shifts);
    }
    return std::move(sharing_);
  }

 private:
  struct Use {
    bool varies = false;  // from cell to cell
    bool feeds_kernel = false;
    bool feeds_table = false;
    std::set<Index3> shifts;
  };

  // Puts each term after its operands, and says whether it varies.
  bool list(const Term& term) {
    if (const auto known = uses_.find(&term); known != uses_.end()) return known->second.varies;
    bool varies =
        term.is<term::FieldRead, term::Coordinate, term::CellIndex, term::Random, term::Convolved>();
    if (term.is<term::Reduction>()) {
      sharing_.reduced.push_back(term.operands[0]);
    } else {
      for (const TermPtr& operand : term.operands) varies = list(*operand) || varies;
    }
    order_.push_back(&term);
    return uses_[&term].varies = varies;
  }

  void hand_down(const Term& term, const std::set<Index3>& shifts) {
    std::vector<Index3> moves(1);
    if (const auto* shifted = std::get_if<term::Shifted>(&term.node)) moves = {shifted->shift};
    if (const auto* kernel = std::get_if<term::Convolved>(&term.node)) {
      const std::optional<std::vector<Index3>> taps = taps_of_(kernel->stencil);
      Use& input = uses_.at(term.operands[0].get());
      input.feeds_kernel = true;
      input.feeds_table |= !taps;
      moves = taps.value_or(moves);
    }
    for (const TermPtr& operand : term.operands) {
      std::set<Index3>& below = uses_.at(operand.get()).shifts;
      for (const Index3& shift : shifts) {
        for (const Index3& move : moves) below.insert(shift + move);
      }
    }
  }

  bool is_worth_storing(const Term& term, Index repeats) const {
    if (repeats <= 0) return false;
    if (repeats > kMostRepeats) return true;
    const Index allowed = kMostRepeatedOperations * term.channels / repeats;
    Index operations = 0;
    std::unordered_set<const Term*> seen;
    for (std::vector<const Term*> pending{&term}; !pending.empty() && operations <= allowed;) {
      const Term& part = *pending.back();
      pending.pop_back();
      if (!uses_.at(&part).varies || !seen.insert(&part).second) continue;
      operations += part.channels * operations_of(part);
      for (const TermPtr& operand : part.operands) pending.push_back(operand.get());
    }
    return operations > allowed;
  }

  // For one channel, without its operands.
  Index operations_of(const Term& term) const {
    constexpr Index kMany = kMostRepeatedOperations + 1, kOfADivision = 4;
    std::optional<int> stencil;
    if (const auto* read = std::get_if<term::FieldRead>(&term.node)) stencil = read->stencil;
    if (const auto* kernel = std::get_if<term::Convolved>(&term.node)) stencil = kernel->stencil;
    if (stencil) {
      const std::optional<std::vector<Index3>> taps = taps_of_(*stencil);
      return taps ? std::ssize(*taps) : kMany;
    }
    if (term.is<term::ChannelSum>()) return term.operands[0]->channels;
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr) return term.is<term::Coordinate, term::CellIndex>() ? 1 : 0;
    if (apply->op == Op::pow) {
      const auto* exponent = std::get_if<term::Constant>(&term.operands[1]->node);
      return exponent != nullptr && is_whole(exponent->values[0]) ? 2 : kMany;
    }
    if (apply->op == Op::divide || apply->op == Op::sqrt) return kOfADivision;
    return is_transcendental(apply->op) || apply->table ? kMany : 1;
  }

  const UnrolledTaps& taps_of_;
  std::unordered_map<const Term*, Use> uses_;
  std::vector<const Term*> order_;
  Sharing sharing_;
};

}  // namespace

Sharing find_sharing(std::span<const TermPtr> terms, const UnrolledTaps& taps_of) {
  return Finder(taps_of).find(terms);
}

}  // namespace fp64sim
