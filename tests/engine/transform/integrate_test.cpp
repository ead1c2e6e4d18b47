#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "engine/transform/integrate/elimination.hpp"
#include "tests/engine/transform/written.hpp"

namespace fp64sim::integrate {
namespace {

using testing::HasSubstr;

std::vector<LinearRow> dense_rows(const std::vector<std::vector<double>>& augmented) {
  std::vector<LinearRow> rows;
  for (const std::vector<double>& numbers : augmented) {
    LinearRow& row = rows.emplace_back(LinearRow{{}, numbers.back()});
    for (int column = 0; column + 1 < std::ssize(numbers); ++column)
      row.entries.emplace(Column{column, {}}, numbers[column]);
  }
  return rows;
}

std::vector<Equation> equations_after_integrators(Written& written) {
  std::vector<Equation> found;
  for_each_stage(written.after("integrators").problem().step, [&](Stage& stage) {
    if (const auto* equation = std::get_if<Equation>(&stage)) found.push_back(*equation);
  });
  return found;
}

TEST(Elimination, PivotsPastZerosOnTheDiagonal) {
  const Elimination system =
      eliminate_in_cells(dense_rows({{0, 2, 1, 7}, {4, 0, 1, 7}, {1, 1, 0, 3}})).value();
  EXPECT_TRUE(system.remaining.empty());
  for (const int unknown : {0, 1, 2})
    EXPECT_DOUBLE_EQ(system.eliminated.at(unknown).right.number().value(), unknown + 1);
}

TEST(Elimination, LeavesWhatIsReadAtANeighbour) {
  // u - 2 v = 1, and v - 3 u[x+1] = 5.
  const Column u{0, {}}, next_u{0, {0, 0, 1}}, v{1, {}};
  const Elimination system =
      eliminate_in_cells({{{{u, 1}, {v, -2}}, 1}, {{{v, 1}, {next_u, -3}}, 5}}).value();
  EXPECT_EQ(system.remaining.size(), 1U);
  EXPECT_EQ(system.remaining.at(0).entries.at(next_u).number(), -6.0);
  EXPECT_EQ(system.remaining.at(0).right.number(), 11.0);
  EXPECT_EQ(system.eliminated.at(1).entries.at(next_u).number(), -3.0);
}

TEST(Elimination, HasALimitOnlyForUnknownsThatReadEachOther) {
  const auto all_coupled = [](std::size_t count) {
    return dense_rows(std::vector(count, std::vector<double>(count + 1, 1)));
  };
  EXPECT_TRUE(eliminate_in_cells(all_coupled(32)));
  EXPECT_FALSE(eliminate_in_cells(all_coupled(33)));
  std::vector<LinearRow> star(100);
  for (int gate = 0; gate < 100; ++gate) {
    star[0].entries.emplace(Column{gate, {}}, 1);
    star[gate].entries.insert({{{gate, {}}, 3}, {{0, {}}, 1}});
  }
  EXPECT_TRUE(eliminate_in_cells(star));
}

TEST(Stiff, NeedsNoSolveForReactions) {
  Written written("fields: {a: 1, b: 0}\nstep: {integrate: {a: -a * b, b: a - b^2}, method: stiff}");
  EXPECT_TRUE(equations_after_integrators(written).empty());
}

TEST(Stiff, SolvesOnlyForWhatDiffuses) {
  Written written("fields: {a: 1, b: 0}\nstep: {integrate: {a: -a * b, b: lap(b) + a}, method: stiff}");
  const std::vector<Equation> equations = equations_after_integrators(written);
  ASSERT_EQ(equations.size(), 1U);
  ASSERT_EQ(equations[0].parts.size(), 1U);
  EXPECT_EQ(written.problem().fields[equations[0].parts[0].unknown].name, "b's implicit step");
}

TEST(Integrators, TakeScalarsAlong) {
  Written written("scalars: {q: 0}\nfields: {u: x}\nstep: {integrate: {u: q, q: mean(u)}, method: euler}");
  EXPECT_THAT(written.step(), HasSubstr("dq/dt = mean(u)"));
  EXPECT_EQ(written.after("integrators").step(), "u = u + 0.5 * q\n  and q = q + 0.5 * mean(u)\n");
}

}  // namespace
}  // namespace fp64sim::integrate
