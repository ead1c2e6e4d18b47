#include "engine/ir/algebra.hpp"

#include <algorithm>
#include <map>

namespace fp64sim::algebra {

Expression::Expression(double number) : term(make_term(term::Constant{{number}})) {}

std::optional<double> Expression::number() const {
  const auto* constant = std::get_if<term::Constant>(&term->node);
  if (constant == nullptr || term->channels != 1) return std::nullopt;
  return constant->values[0];
}

TermPtr make_term(Term::Node node, std::vector<TermPtr> operands, int channels) {
  Position where;
  for (const TermPtr& operand : operands) {
    if (!where.file) where = operand->where;
  }
  return std::make_shared<const Term>(Term{std::move(node), std::move(operands), channels, where});
}

Expression whole_field(const Problem& problem, int field) {
  term::FieldRead read{field, 0, {}, std::nullopt};
  const int channels = problem.fields[field].channels;
  for (int channel = 0; channel < channels; ++channel) read.reads.push_back({channel, {}});
  return make_term(std::move(read), {}, channels);
}

Expression applied(Op op, const std::vector<Expression>& operands) {
  std::vector<TermPtr> terms;
  std::array<double, 3> numbers{};
  bool are_numbers = true;
  int channels = 1;
  for (const Expression& operand : operands) {
    are_numbers = are_numbers && operand.number();
    numbers[terms.size()] = operand.number().value_or(0);
    channels = std::max(channels, operand.term->channels);
    terms.push_back(operand.term);
  }
  if (are_numbers) return fold(op, numbers[0], numbers[1], numbers[2]);
  if (op == Op::where && operands[0].number()) {
    const Expression& chosen = operands[operands[0].number() != 0.0 ? 1 : 2];
    if (chosen.term->channels == channels) return chosen;
  }
  return make_term(term::Apply{op}, std::move(terms), channels);
}

Expression neighbour(int field, const Index3& offset) {
  return make_term(term::FieldRead{field, 0, {{0, offset}}, std::nullopt});
}

Expression reduced(ReductionKind kind, const Expression& operand) {
  return make_term(term::Reduction{kind}, {operand.term});
}

Expression has_index(int axis, const Expression& index) {
  return applied(Op::equal, {make_term(term::CellIndex{axis}), index});
}

TermPtr replaced(const TermPtr& term, const std::function<TermPtr(const TermPtr&)>& replacement) {
  std::map<const Term*, TermPtr> done;  // so that what was shared stays shared
  const auto rewrite = [&](const auto& self, const TermPtr& part) -> TermPtr {
    if (const auto known = done.find(part.get()); known != done.end()) return known->second;
    TermPtr result = replacement(part);
    if (!result) {
      Term copy = *part;
      for (TermPtr& operand : copy.operands) operand = self(self, operand);
      result = copy.operands == part->operands ? part : std::make_shared<const Term>(std::move(copy));
    }
    return done[part.get()] = result;
  };
  return rewrite(rewrite, term);
}

}  // namespace fp64sim::algebra
