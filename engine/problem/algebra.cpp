#include "engine/problem/algebra.hpp"

#include <algorithm>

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
  return make_term(term::Apply{op}, std::move(terms), channels);
}

}  // namespace fp64sim::algebra
