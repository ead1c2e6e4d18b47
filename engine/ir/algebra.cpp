#include "engine/ir/algebra.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim::algebra {
namespace {

thread_local TermBuilder* shared_builder = nullptr;

template <class Work>
TermPtr with_builder(const Work& work) {
  TermBuilder own;
  return work(shared_builder != nullptr ? *shared_builder : own);
}

}  // namespace

SharedTerms::SharedTerms() : outer_(std::exchange(shared_builder, &builder_)) {}
SharedTerms::~SharedTerms() { shared_builder = outer_; }

Expression::Expression(double number) : term(make_term(term::Constant{{number}})) {}

std::optional<double> Expression::number() const {
  if (term->value() == nullptr || term->channels != 1) return std::nullopt;
  return term->value()->front();
}

TermPtr make_term(Term::Node node, std::vector<TermPtr> operands, int channels, Position where) {
  return with_builder([&](TermBuilder& builder) {
    return builder.make(std::move(node), std::move(operands), channels, std::move(where));
  });
}

Expression whole_field(const Problem& problem, int field, int level, Position where) {
  term::FieldRead read{field, level, {}, std::nullopt};
  const int channels = problem.fields[field].channels;
  for (int channel = 0; channel < channels; ++channel) read.reads.push_back({channel, {}});
  return make_term(std::move(read), {}, channels, std::move(where));
}

Expression applied(Op op, const std::vector<Expression>& operands) {
  if (reads_table(op)) throw InternalError("an operation has lost its table");
  return applied(term::Apply{op}, operands);
}

Expression applied(const term::Apply& operation, const std::vector<Expression>& operands) {
  std::vector<TermPtr> terms;
  int channels = 1;
  for (const Expression& operand : operands) {
    channels = std::max(channels, operand.term->channels);
    terms.push_back(operand.term);
  }
  if (operation.op == Op::where && operands[0].number()) {
    const Expression& chosen = operands[operands[0].number() != 0.0 ? 1 : 2];
    if (chosen.term->channels == channels) return chosen;
  }
  return make_term(operation, std::move(terms), channels);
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

TermPtr replaced(const TermPtr& term, const TermRewriter::Replacement& replacement) {
  return with_builder([&](TermBuilder& builder) { return TermRewriter(replacement).rewrite(term, builder); });
}

}  // namespace fp64sim::algebra
