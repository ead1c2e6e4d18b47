#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <vector>

#include "engine/expr/lookup_table.hpp"
#include "engine/ir/derivatives.hpp"
#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string with_table_checks(const std::string& step, const std::string& outside = "error") {
  return Written("tables: {k: {points: [[1, 5], [3, 6]], outside: " + outside +
                 "}}\nfields: {u: 2}\nstep: " + step)
      .after("tables")
      .step();
}

TEST(TableChecks, ReduceOnlyWhatDiffersByCell) {
  EXPECT_THAT(with_table_checks("{u: k(u)}"), HasSubstr("min(where(u < 1, u, 1))"));
  EXPECT_THAT(with_table_checks("{u: k(t)}"), testing::AllOf(HasSubstr("require"), Not(HasSubstr("min("))));
  EXPECT_EQ(with_table_checks("{u: k(x)}"), "u = k(x)\n");
  EXPECT_EQ(with_table_checks("{u: k(u)}", "hold"), "u = k(u)\n");
}

TEST(TableChecks, FollowTheBranchThatIsTaken) {
  EXPECT_THAT(with_table_checks("{u: 'where(x < 4, 0, k(u))'}"), HasSubstr("not x < 4"));
}

// Short tables are scanned, and long ones have buckets.
TEST(TableSlopes, MatchCentralDifferences) {
  using Outside = LookupTable::Outside;
  for (const int rows : {3, 40}) {
    std::vector<double> points;
    for (int row = 0; row < rows; ++row)
      points.insert(points.end(), {0.25 * row * row, 2 + std::sin(row % (rows - 1))});
    for (const Outside outside : {Outside::error, Outside::hold, Outside::periodic}) {
      const auto table = std::make_shared<const LookupTable>("k", points, outside);
      for (double x = -3; x < table->last() + 3; x += 0.125) {
        const TermPtr argument = algebra::make_term(term::Param{"x", {{x}}});
        const TermPtr value = algebra::applied(term::Apply{Op::table, table}, {argument}).term;
        const double difference = (table->at(Op::table, x + 1e-6) - table->at(Op::table, x - 1e-6)) / 2e-6;
        EXPECT_NEAR(times_derivative(value, 0, 1).value().number().value(), difference, 1e-5) << x;
      }
    }
  }
}

}  // namespace
}  // namespace fp64sim
