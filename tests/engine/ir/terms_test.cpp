#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "engine/ir/algebra.hpp"
#include "engine/ir/derivatives.hpp"
#include "engine/ir/print/print_terms.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using algebra::make_term;
using testing::ElementsAre;

Expression param(const std::string& name, double value) { return make_term(term::Param{name, {{value}}}); }

Problem one_field() {
  Problem problem;
  problem.fields.emplace_back().name = "u";
  return problem;
}

std::string printed(const Expression& expression) {
  const Problem problem = one_field();
  const Monitors none;
  const TermPrinter printer(problem, none, {&expression.term, 1});
  std::string text;
  for (const std::string& definition : printer.definitions()) text += definition + "; ";
  return text + printer.text(expression.term);
}

TEST(TermBuilder, SharesEqualTerms) {
  const algebra::SharedTerms shared;
  const auto made = [](double weight) { return (weight * algebra::neighbour(0, {0, 0, 1}) + 1).term; };
  EXPECT_EQ(made(2), made(2));
  EXPECT_NE(made(2), made(3));
  EXPECT_NE(made(0.0), made(-0.0));
}

TEST(TermBuilder, FoldsNumbersAndKeepsParams) {
  EXPECT_EQ(printed(Expression(3) * 4 + 1), "13");
  const Expression formula = param("c", 3) * 4 + 1;
  EXPECT_EQ(printed(formula), "c * 4 + 1");
  EXPECT_EQ(formula.number(), 13);
  EXPECT_EQ((formula * algebra::value_of(0)).number(), std::nullopt);
}

TEST(TermBuilder, KnowsWhatATermContains) {
  const TermPtr term = (algebra::total(algebra::value_of(0)) * (param("c", 3) + 1)).term;
  EXPECT_TRUE(term->contains<term::FieldRead>());
  EXPECT_TRUE(term->contains<term::Param>());
  EXPECT_FALSE((term->contains<term::Time, term::Random>()));
  EXPECT_FALSE((term->contains_only<term::Apply, term::FieldRead>()));
}

TEST(TermWalks, VisitATermThatIsSharedTwoToTheFortyTimesOnce) {
  Expression sum = algebra::value_of(0);
  for (int level = 0; level < 40; ++level)
    sum = Expression(make_term(term::Shifted{{0, 0, 1}}, {sum.term})) + sum;
  EXPECT_EQ(parts_of(*sum.term).size(), 81U);

  std::vector<Index> highest;
  for_each_read(one_field(), *sum.term, [&](const Term&, const term::FieldRead&, const Offsets& at) {
    highest.push_back(at.highest[kX]);
  });
  EXPECT_THAT(highest, ElementsAre(40));

  const TermPtr of_ones = algebra::replaced(sum.term, [](const TermPtr& part) {
    return part->is<term::FieldRead>() ? Expression(1).term : nullptr;
  });
  EXPECT_EQ(Expression(of_ones).number(), 0x1p40);
  EXPECT_LT(printed(sum).size(), 2000U);
}

TEST(TermPrinter, ShowsTheOrderOfRoundingsAndWhatIsShared) {
  const Expression u = algebra::value_of(0), left = algebra::neighbour(0, {0, 2, -1});
  EXPECT_EQ(printed(u + left + 1), "u + u[x-1, y+2] + 1");
  EXPECT_EQ(printed(u + (left + 1)), "u + (u[x-1, y+2] + 1)");
  EXPECT_EQ(printed(applied(Op::pow, {-u, -2}) * -(u * u)), "(-u)^(-2) * -(u * u)");
  const Expression root = applied(Op::sqrt, {u});
  EXPECT_EQ(printed(root / root), "%1 = sqrt(u); %1 / %1");
}

TEST(Derivatives, MatchCentralDifferencesForEveryOperation) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> size(0.2, 1.3);
  constexpr double kStep = 1e-6, kChange = 3;
  for (const OpInfo& op : all_ops()) {
    if (op.op == Op::philox) continue;   // any change of a seed is a jump
    if (reads_table(op.op)) continue;    // they have tests of their own
    if (op.op == Op::element) continue;  // no term has it
    for (int trial = 0; trial < 20; ++trial) {
      const bool needs_positive = op.op == Op::sqrt || op.op == Op::log || op.op == Op::pow ||
                                  op.op == Op::log2 || op.op == Op::log10;
      std::array<double, 3> at{};
      for (double& each : at) each = size(random) * (needs_positive || random() % 2 == 0 ? 1 : -1);
      if (op.op == Op::asin || op.op == Op::acos || op.op == Op::atanh || op.op == Op::log1p) at[0] *= 0.7;
      if (op.op == Op::acosh) at[0] = 1 + std::abs(at[0]);
      std::vector<TermPtr> operands;
      operands.reserve(op.arity);
      for (int i = 0; i < op.arity; ++i) operands.push_back(param(std::to_string(i), at[i]).term);
      const TermPtr term = make_term(term::Apply{op.op}, operands);
      for (int i = 0; i < op.arity; ++i) {
        const auto moved = [&](double by) {
          std::array<double, 3> there = at;
          there[i] += by;
          return apply(op.op, there[0], there[1], there[2]);
        };
        const double expected = kChange * (moved(kStep) - moved(-kStep)) / (2 * kStep);
        EXPECT_NEAR(times_derivative(term, i, kChange).value_or(0).number().value(), expected, 1e-6)
            << op.name << " by operand " << i << " at " << at[0] << ", " << at[1];
      }
    }
  }
}

TEST(Derivatives, ShareATieAndIgnoreABranchThatIsNotTaken) {
  const auto slope = [](Op op, const std::vector<Expression>& operands, int by, double change) {
    std::vector<TermPtr> terms;
    terms.reserve(operands.size());
    for (const Expression& each : operands) terms.push_back(each.term);
    return times_derivative(make_term(term::Apply{op}, terms), by, change)->number().value();
  };
  EXPECT_EQ(slope(Op::max, {param("a", 2), 2}, 0, 1), 0.5);
  EXPECT_EQ(slope(Op::min, {param("a", 3), 2}, 0, NAN), 0);
  EXPECT_EQ(slope(Op::where, {param("a", 0), 1, 2}, 1, NAN), 0);
  EXPECT_EQ(slope(Op::pow, {param("a", 0), 0}, 0, 1), 0);
  EXPECT_EQ(slope(Op::pow, {param("a", 0), 2}, 1, 1), 0);
}

}  // namespace
}  // namespace fp64sim
