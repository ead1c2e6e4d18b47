#include "engine/transform/calculus/calculus.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/ir/vectors.hpp"
#include "engine/transform/calculus/fluxes.hpp"

namespace fp64sim {
namespace calculus {
namespace {

// For terms that are computed together.
class CalculusWriter {
 public:
  CalculusWriter(const Problem& problem, Materials& materials, const std::vector<TermPtr*>& terms)
      : problem_(problem), grid_(problem.grid), materials_(materials) {
    std::vector<const Term*> wholes;
    wholes.reserve(terms.size());
    for (const TermPtr* term : terms) wholes.push_back(term->get());
    const std::vector<const Term*> parts = parts_of(wholes);
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      if (!(*part)->is<term::Differential, term::Shifted, term::Convolved>() && !shifted_.contains(*part))
        continue;
      for (const TermPtr& operand : (*part)->operands) shifted_.insert(operand.get());
    }
  }

  TermPtr written_out(const TermPtr& term) {
    if (!term->contains<term::Differential>()) return term;
    if (const auto known = done_.find(term); known != done_.end()) return known->second;
    TermPtr result = by_kind(term).term;
    return done_[term] = std::move(result);
  }

 private:
  Expression by_kind(const TermPtr& term) {
    using Kind = term::Differential::Kind;
    if (const auto* differential = std::get_if<term::Differential>(&term->node)) {
      if (differential->kind == Kind::div) return divergence(term);
      const Expression operand = written_out(term->operands[0]);
      return differential->kind == Kind::grad ? gradient(operand) : curl(operand);
    }
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = written_out(operand);
    return algebra::make_term(term->node, std::move(operands), term->channels, term->where);
  }

  Expression slope(const Expression& value, int axis) const {
    if (grid_.shape[axis] == 1) return 0;
    return 0.5 / grid_.spacing[axis] * across_cell(value, axis);
  }

  Expression gradient(const Expression& value) const {
    std::vector<Expression> slopes;
    for (const int axis : vector_axes(grid_)) slopes.push_back(slope(value, axis));
    return stacked(slopes);
  }

  Expression curl(const Expression& vector) const {
    const std::vector<int> axes = vector_axes(grid_, vector.term->channels);
    const auto turn = [&](int i, int j) {
      return minus(slope(channel(vector, j), axes[i]), slope(channel(vector, i), axes[j]));
    };
    return axes.size() == 2 ? turn(0, 1) : stacked({turn(1, 2), turn(2, 0), turn(0, 1)});
  }

  Expression divergence(const TermPtr& term) {
    const TermPtr& flux = term->operands[0];
    const std::vector<int> axes = vector_axes(grid_, flux->channels);
    const Setting setting{problem_, materials_, [&](const TermPtr& part) { return written_out(part); },
                          shifted_.contains(term.get())};
    std::vector<Expression> outflows;
    for (int i = 0; i < std::ssize(axes); ++i) {
      if (grid_.shape[axes[i]] > 1) outflows.push_back(net_outflow(setting, flux, i, axes[i]));
    }
    return sum_of(outflows);
  }

  const Problem& problem_;
  const Grid& grid_;
  Materials& materials_;
  std::unordered_set<const Term*> shifted_;  // the parts that are read at neighbours
  std::unordered_map<TermPtr, TermPtr> done_;
};

}  // namespace
}  // namespace calculus

void write_out_calculus(Problem& problem, Monitors& monitors) {
  calculus::Materials materials(problem, monitors);
  const auto write_out = [&](const std::vector<TermPtr*>& terms) {
    const auto has_any = [](const TermPtr* term) { return (*term)->contains<term::Differential>(); };
    if (std::ranges::none_of(terms, has_any)) return;
    calculus::CalculusWriter writer(problem, materials, terms);
    for (TermPtr* term : terms) *term = writer.written_out(*term);
  };
  const auto write_out_start = [&](Initial& initial) {
    const algebra::SharedTerms shared;
    if (auto* formula = std::get_if<TermPtr>(&initial); formula != nullptr && *formula) write_out({formula});
  };
  for (Field& field : problem.fields) {
    write_out_start(field.init);
    std::ranges::for_each(field.history, write_out_start);
  }
  calculus::for_each_group(problem, monitors, write_out);
  materials.finish();
}

}  // namespace fp64sim
