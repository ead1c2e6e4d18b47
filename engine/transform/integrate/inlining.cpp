#include "engine/transform/integrate/inlining.hpp"

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim::integrate {
namespace {

class Inliner {
 public:
  explicit Inliner(const std::vector<Unknown>& unknowns) {
    for (const Unknown& unknown : unknowns) unknowns_.insert({unknown.is_scalar, unknown.number});
  }

  void pass_over(const Stage& stage) {
    std::map<Name, TermPtr> added;
    if (const auto* update = std::get_if<Update>(&stage); update != nullptr && !update->box) {
      for (const auto& [field, value] : update->assignments) added[{false, field}] = inlined(value);
      for (const auto& [scalar, value] : update->scalars) added[{true, scalar}] = inlined(value);
    }
    std::erase_if(formulas_, [&](const auto& entry) {
      return (entry.first.first ? writes_scalar : writes)({&stage, 1}, entry.first.second);
    });
    for (const auto& [name, formula] : added) {
      if (!unknowns_.contains(name) && formula->depth < limits::kTermDepth / 2 && reads_unknown(*formula))
        formulas_[name] = formula;
    }
  }

  TermPtr inlined(const TermPtr& whole) const {
    return algebra::replaced(whole, [&](const TermPtr& part) -> TermPtr {
      const std::optional<Name> name = name_of(*part);
      if (!name || !formulas_.contains(*name)) return nullptr;
      const auto* read = std::get_if<term::FieldRead>(&part->node);
      return read != nullptr ? as_read(formulas_.at(*name), *read, part->channels) : formulas_.at(*name);
    });
  }

 private:
  using Name = std::pair<bool, int>;  // whether it is a scalar, and its number

  static std::optional<Name> name_of(const Term& term) {
    if (const auto* read = std::get_if<term::ScalarRead>(&term.node)) return Name{true, read->scalar};
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return read != nullptr && read->level == 0 ? std::optional(Name{false, read->field}) : std::nullopt;
  }

  bool reads_unknown(const Term& whole) const {
    return any_part(whole, [&](const Term& part) {
      const std::optional<Name> name = name_of(part);
      return name && unknowns_.contains(*name);
    });
  }

  static TermPtr as_read(const TermPtr& formula, const term::FieldRead& read, int channels) {
    std::vector<Expression> inputs;
    for (const auto& [channel, shift] : read.reads) {
      const Expression own = in_channel(formula, channel);
      inputs.push_back(shift == Index3{} ? own : algebra::make_term(term::Shifted{shift}, {own.term}));
    }
    const TermPtr input = stacked(inputs).term;
    return read.stencil ? algebra::make_term(term::Convolved{*read.stencil}, {input}, channels) : input;
  }

  std::set<Name> unknowns_;
  std::map<Name, TermPtr> formulas_;
};

bool has_boundary_rules(const Problem& problem, const Term& term) try {
  require_boundary_rules(problem, term);
  return true;
} catch (const ConfigError&) {
  return false;
}

}  // namespace

std::vector<Expression> inlined_derivatives(const Problem& problem, const std::vector<Unknown>& unknowns,
                                            const Stages& before) {
  Inliner inliner(unknowns);
  for (const Stage& stage : before) inliner.pass_over(stage);
  std::vector<Expression> derivatives;
  for (const Unknown& unknown : unknowns) {
    require_boundary_rules(problem, *unknown.derivative.term);
    const Expression inlined = inliner.inlined(unknown.derivative.term);
    derivatives.push_back(has_boundary_rules(problem, *inlined.term) ? inlined : unknown.derivative);
  }
  return derivatives;
}

}  // namespace fp64sim::integrate
