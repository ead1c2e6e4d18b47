#include "engine/transform/solve/difference_form.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/analysis/single_reads.hpp"
#include "engine/transform/solve/linear_operator.hpp"
#include "engine/transform/solve/magnitude.hpp"
#include "engine/transform/solve/polynomials.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

constexpr double kRowRounding = 1e-13;  // of the sizes of a row's terms; a sum below it is 0

bool is_nought(const Expression& value) { return value.number() == 0.0; }

// Leaves out what is 0 however the other operands turn out.
Expression linear_operation(Op op, const std::vector<Expression>& of) {
  if ((op == Op::add || op == Op::subtract) && is_nought(of[1])) return of[0];
  if (op == Op::add && is_nought(of[0])) return of[1];
  if (op == Op::multiply && (is_nought(of[0]) || is_nought(of[1]))) return 0;
  if (op == Op::divide && is_nought(of[0])) return 0;
  if (op == Op::where && is_nought(of[1]) && is_nought(of[2])) return 0;
  return applied(op, of);
}

Expression plus(const Expression& a, const Expression& b) { return linear_operation(Op::add, {a, b}); }

class Differencer {
 public:
  Differencer(const Problem& problem, int field, const std::function<Expression(const Index3&)>& difference,
              const std::vector<int>& coupled)
      : problem_(problem), field_(field), difference_(difference), coupled_(coupled) {}

  // None if the term does not read the field.
  const std::optional<DifferenceForm>& of(const TermPtr& term) {
    if (const auto known = forms_.find(term); known != forms_.end()) return known->second;
    std::optional<DifferenceForm> form;
    const auto* read = std::get_if<term::FieldRead>(&term->node);
    if (read != nullptr && read->field == field_ && read->level == 0) form = of_read(*read);
    if (term->is<term::Apply>() &&
        std::ranges::any_of(term->operands, [&](const TermPtr& each) { return of(each).has_value(); }))
      form = of_operation(std::get<term::Apply>(term->node).op, term->operands);
    if (form && !coupled_.empty() && is_nought(form->differences) && reads_any(*term, coupled_))
      form = {term};
    // From here on the part is as small as a flux, and what is given is added to it first.
    if (form && is_nought(polynomials_.simplified(form->row_sum)))
      form = {0, 0, plus(form->differences, form->given)};
    return forms_[term] = std::move(form);
  }

  // Terms may also cancel by their values alone, as the velocities of a flow with no divergence do.
  Expression without_rounding(const Expression& row_sum) {
    Expression sum = polynomials_.simplified(row_sum);
    if (!any_part(*sum.term, is_sum)) return sum;
    return where(size_of(sum) < kRowRounding * magnitude(problem_, sum.term, {}), 0, sum);
  }

 private:
  static bool is_sum(const Term& term) {
    const auto* apply = std::get_if<term::Apply>(&term.node);
    return apply != nullptr && (apply->op == Op::add || apply->op == Op::subtract);
  }

  Expression at(const Index3& offset) const { return offset == Index3{} ? 0.0 : difference_(offset); }

  DifferenceForm of_read(const term::FieldRead& read) const {
    if (!read.stencil) return {0, 1, at(read.reads[0].shift)};
    const Stencil& stencil = problem_.stencils[*read.stencil];
    Expression differences = 0;
    double sum = 0, size = 0;
    for (Index number = 0; number < product(stencil.shape); ++number) {
      const Index3 tap = cell_at(number, stencil.shape);
      for (int input = 0; input < std::ssize(read.reads); ++input) {
        const double weight = stencil.weight(tap, {input, 0});
        if (weight == 0) continue;
        const Expression difference = at(read.reads[input].shift + stencil.offset(tap));
        differences = plus(differences, linear_operation(Op::multiply, {weight, difference}));
        sum += weight;
        size += std::abs(weight);
      }
    }
    return {0, std::abs(sum) < kRowRounding * size ? 0 : sum, differences};
  }

  DifferenceForm of_operation(Op op, const std::vector<TermPtr>& operands) {
    std::vector<Expression> given, sums, differences;
    for (std::size_t which = 0; which < operands.size(); ++which) {
      const Expression whole = operands[which];
      const bool is_summand = op == Op::add || op == Op::subtract || (op == Op::where && which > 0);
      const DifferenceForm form =
          of(whole.term).value_or(is_summand ? DifferenceForm{whole} : DifferenceForm{whole, whole, whole});
      given.push_back(form.given);
      sums.push_back(op == Op::where && which > 0 ? polynomials_.simplified(form.row_sum) : form.row_sum);
      differences.push_back(form.differences);
    }
    return {linear_operation(op, given), linear_operation(op, sums), linear_operation(op, differences)};
  }

  const Problem& problem_;
  int field_;
  const std::function<Expression(const Index3&)>& difference_;
  const std::vector<int>& coupled_;
  Polynomials polynomials_;
  std::unordered_map<TermPtr, std::optional<DifferenceForm>> forms_;
};

}  // namespace

Expression DifferenceForm::value(const Expression& u) const {
  return plus(plus(given, linear_operation(Op::multiply, {row_sum, u})), differences);
}

DifferenceForm in_differences(const Problem& problem, const TermPtr& term, int field,
                              const std::function<Expression(const Index3&)>& difference,
                              const std::vector<int>& coupled) {
  Differencer differencer(problem, field, difference, coupled);
  DifferenceForm form = differencer.of(with_single_reads(problem, term, {field})).value();
  form.row_sum = differencer.without_rounding(form.row_sum);
  return form;
}

}  // namespace fp64sim
