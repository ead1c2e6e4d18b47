#include "engine/analysis/linearisation.hpp"

#include <gmock/gmock.h>

#include "engine/ir/print/print_terms.hpp"
#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class Linearised {
 public:
  explicit Linearised(const std::string& expression,
                      const Variables& variables = {.fields = {0}, .most_reads = 9})
      : written_("params: {c: 2}\nfields: {u: 0, k: 1, v: {channels: 2}}\n" + doubling_defines() +
                 "step: {u: '" + expression + "'}"),
        row(linearise(written_.problem(), written_.first_value(), variables)) {}

  std::string text(const TermPtr& term) {
    return TermPrinter(written_.problem(), written_.monitors(), {}).text(term);
  }

  std::vector<std::string> coefficients() {
    std::vector<std::string> lines;
    for (const auto& [read, coefficient] : row->coefficients)
      lines.push_back(text(algebra::make_term(read)) + ": " + text(coefficient.term));
    return lines;
  }

 private:
  Written written_;

 public:
  std::optional<Linearisation> row;
};

TEST(Linearisation, GivesACoefficientForEachNeighbour) {
  Linearised flux("(k * u)[x+1] - c * lap(u) + sin(k)");
  EXPECT_THAT(flux.coefficients(),
              ElementsAre("u[x-1]: -(1 * c)", "u: -(-2 * c)", "u[x+1]: 1 * k[x+1] + -(1 * c)"));
  EXPECT_EQ(flux.row->nonlinear, nullptr);
}

TEST(Linearisation, DifferentiatesWhatIsNotLinearAndNamesIt) {
  Linearised growth("k + exp(u[x+1]) * k");
  EXPECT_THAT(growth.coefficients(), ElementsAre("u[x+1]: 1 * exp(u[x+1]) * k"));
  EXPECT_EQ(growth.text(growth.row->nonlinear), "exp(u[x+1])");
  EXPECT_TRUE(growth.row->is_whole);
}

TEST(Linearisation, TellsLinearFromNot) {
  for (const char* linear : {"u / k", "where(k, u, -u[x-1])", "u * u[t-1]", "lap(k * u)"})
    EXPECT_EQ(Linearised(linear).row->nonlinear, nullptr) << linear;
  for (const char* other :
       {"u * u", "k / u", "where(u, 1, k)", "floor(u)", "mod(u, 1)", "abs(u)", "max(u, 0)", "u^2"})
    EXPECT_NE(Linearised(other).row->nonlinear, nullptr) << other;
  EXPECT_FALSE(Linearised("u - mean(u)").row->is_whole);
}

TEST(Linearisation, TakesSeveralFieldsAndTheirChannels) {
  Linearised system("u[t-1] - channel_sum(v[x+1]) + 3 * u", {.fields = {0, 2}, .most_reads = 9});
  EXPECT_THAT(system.coefficients(), UnorderedElementsAre("v[x+1, 0]: -1", "v[x+1, 1]: -1", "u: 3"));
}

TEST(Linearisation, GivesUpPastItsLimit) { EXPECT_FALSE(Linearised("lap(lap(lap(lap(lap(u)))))").row); }

TEST(Linearisation, TakesATermThatIsSharedTwoToTheFortyTimes) {
  const Linearised doubled("d40");
  ASSERT_EQ(doubled.row->coefficients.size(), 1U);
  EXPECT_EQ(doubled.row->coefficients.begin()->second.number(), 0x1p41);
}

}  // namespace
}  // namespace fp64sim
