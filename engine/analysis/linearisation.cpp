#include "engine/analysis/linearisation.hpp"

#include <algorithm>
#include <unordered_map>

#include "engine/analysis/single_reads.hpp"
#include "engine/ir/derivatives.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;
using Row = std::map<term::FieldRead, Expression>;

class Lineariser {
 public:
  Lineariser(const Problem& problem, const Variables& variables) : problem_(problem), variables_(variables) {}

  std::optional<Linearisation> run(const TermPtr& term) {
    result_.coefficients = row_of(term);
    if (is_too_large_) return std::nullopt;
    return std::move(result_);
  }

 private:
  // Empty for a term that reads no variable, or only through steps such as `floor`.
  const Row& row_of(const TermPtr& term) {
    if (const auto known = rows_.find(term); known != rows_.end()) return known->second;
    Row row;
    if (!has_given_up() && reads_variable(term)) {
      if (const auto* read = std::get_if<term::FieldRead>(&term->node);
          read != nullptr && term->channels == 1) {
        row = of_read(*read);
      } else if (term->is<term::Apply>()) {
        row = of_operation(term);
      } else {
        note_nonlinear(term);
        result_.is_whole = false;
      }
    }
    return rows_[term] = std::move(row);
  }

  bool reads_variable(const TermPtr& term) {
    if (const auto* read = std::get_if<term::FieldRead>(&term->node))
      return variables_.fields.contains(read->field) && read->level == 0;
    if (const auto known = readers_.find(term); known != readers_.end()) return known->second;
    return readers_[term] =
               std::ranges::any_of(term->operands, [&](const TermPtr& each) { return reads_variable(each); });
  }

  // The chain rule. An operation is linear in an operand if its derivative is not flat, and reads no
  // variable.
  Row of_operation(const TermPtr& term) {
    for (const TermPtr& operand : term->operands) row_of(operand);
    Row row;
    for (int which = 0; which < std::ssize(term->operands); ++which) {
      if (!reads_variable(term->operands[which])) continue;
      const std::optional<Expression> factor = times_derivative(term, which, 1);
      if (!factor || reads_variable(factor->term) || jumps(term)) note_nonlinear(term);
      if (!factor || has_given_up()) continue;
      for (const auto& [read, change] : row_of(term->operands[which]))
        add(row, read, times_derivative(term, which, change).value());
    }
    return row;
  }

  // The slope of mod(u, 1) is 1 everywhere, yet it is not linear.
  static bool jumps(const TermPtr& term) { return std::get<term::Apply>(term->node).op == Op::mod; }

  Row of_read(const term::FieldRead& read) {
    const auto at = [&](int input, const Index3& offset) {
      const auto& [channel, shift] = read.reads[input];
      return term::FieldRead{
          read.field, read.level, {{channel, within_thin_axes(read.field, shift + offset)}}, {}};
    };
    if (!read.stencil) return {{at(0, {}), 1.0}};
    const Stencil& stencil = problem_.stencils[*read.stencil];
    Row row{{at(0, Index3{} - read.reads[0].shift), 0.0}};
    for (Index number = 0; number < product(stencil.shape) && !is_too_large_; ++number) {
      const Index3 tap = cell_at(number, stencil.shape);
      for (int input = 0; input < std::ssize(read.reads); ++input) {
        if (const double weight = stencil.weight(tap, {input, 0}); weight != 0)
          add(row, at(input, stencil.offset(tap)), weight);
      }
    }
    return row;
  }

  // Along an axis of one cell, most rules make every neighbour the cell itself.
  Index3 within_thin_axes(int field, Index3 offset) const {
    for (int axis = 0; axis < 3; ++axis) {
      const Rule rule = problem_.fields[field].faces[axis][offset[axis] > 0 ? 1 : 0].rule;
      const bool copies = rule == Rule::periodic || rule == Rule::reflect || rule == Rule::mirror ||
                          rule == Rule::nearest || rule == Rule::neumann;
      if (problem_.grid.shape[axis] == 1 && copies) offset[axis] = 0;
    }
    return offset;
  }

  void add(Row& row, const term::FieldRead& read, const Expression& value) {
    const auto [entry, is_new] = row.emplace(read, value);
    if (!is_new) entry->second = entry->second + value;
    is_too_large_ |= row.size() > variables_.most_reads;
  }

  bool has_given_up() const { return is_too_large_ || (variables_.only_linear && result_.nonlinear); }

  void note_nonlinear(const TermPtr& term) {
    if (!result_.nonlinear) result_.nonlinear = term;
  }

  const Problem& problem_;
  const Variables& variables_;
  std::unordered_map<TermPtr, Row> rows_;
  std::unordered_map<TermPtr, bool> readers_;
  Linearisation result_;
  bool is_too_large_ = false;
};

}  // namespace

std::optional<Linearisation> linearise(const Problem& problem, const TermPtr& term,
                                       const Variables& variables, int channel) {
  const TermPtr expanded = with_single_reads(problem, term, variables.fields, channel);
  return expanded ? Lineariser(problem, variables).run(expanded) : std::nullopt;
}

}  // namespace fp64sim
