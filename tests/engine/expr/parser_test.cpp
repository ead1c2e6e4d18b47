#include <gmock/gmock.h>

#include "engine/expr/syntax.hpp"

namespace fp64sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Syntax parsed(const std::string& text) {
  const auto file = std::make_shared<SourceFile>(SourceFile{"e", text});
  return parse_expression(text, [&](std::size_t offset) {
    return Position{file, 1, static_cast<int>(offset) + 1};
  });
}

double value_of(const Syntax& syntax) {
  if (syntax.kind == Syntax::Kind::number) return syntax.number;
  double value = value_of(syntax.operands[0]);
  if (syntax.kind == Syntax::Kind::unary) return fold(syntax.operators[0].op, value);
  for (std::size_t i = 0; i < syntax.operators.size(); ++i) {
    value = fold(syntax.operators[i].op, value, value_of(syntax.operands[i + 1]));
  }
  return value;
}

std::string error_of(const std::string& text) {
  try {
    parsed(text);
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Parser, FollowsPrecedenceAndGrouping) {
  const std::pair<const char*, double> cases[] = {{"1 + 2 * 3", 7},
                                                  {"8 - 4 - 2", 2},
                                                  {"8 / 4 / 2", 1},
                                                  {"2^3^2", 512},
                                                  {"-2^2", -4},
                                                  {"2^-1", 0.5},
                                                  {"2**3", 8},
                                                  {"2 * -3", -6},
                                                  {"- -+3", 3},
                                                  {"1 + 1 < 3", 1},
                                                  {"not 1 > 2", 1},
                                                  {"not 0 and 0", 0},
                                                  {"1 or 0 and 0", 1},
                                                  {"(1 < 2) == 1", 1},
                                                  {"010", 10},
                                                  {"1E-3", 0.001},
                                                  {".5 + 5. + 1e+1", 15.5}};
  for (const auto& [text, value] : cases) {
    EXPECT_EQ(value_of(parsed(text)), value) << text;
    EXPECT_EQ(value_of(parsed(canonical_text(parsed(text)))), value) << text;
  }
}

TEST(Parser, CanonicalTextKeepsOnlyWhatMatters) {
  const std::pair<const char*, const char*> cases[] = {{"((a+b))+c", "a + b + c"},
                                                       {"a+(b+c)", "a + (b + c)"},
                                                       {"(a**b)**(c)", "(a^b)^c"},
                                                       {"a^(b^(-c))", "a^b^-c"},
                                                       {"(-a)^2*-(b)", "(-a)^2 * -b"},
                                                       {"1.0e-1*010+1e21", "0.1 * 10 + 1e+21"},
                                                       {"u[x+1][t-1,2]", "u[2, t - 1, x + 1]"},
                                                       {"not(a<b)or max(b,a)", "not a < b or max(b, a)"}};
  for (const auto& [text, canonical] : cases) EXPECT_EQ(canonical_text(parsed(text)), canonical);
}

TEST(Parser, PointsAtTheMistakeAndFixesIt) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"a * (b + c", "e:1:5:", "never closed"},
      {"a + b)", "e:1:6:", "closes nothing"},
      {"2x", "e:1:2:", "needs its *"},
      {"0,5 * u", "e:1:2:", "decimal comma"},
      {"a < b < c", "e:1:7:", "a < b and b < c"},
      {"a && b", "e:1:3:", "'and'"},
      {"a % 2", "e:1:3:", "mod("},
      {"a = 1", "e:1:3:", "=="},
      {"1d-3", "e:1:2:", "1e-3"},
      {"a +", "e:1:4:", "missing after '+'"},
      {"1e999", "e:1:1:", "range"},
      {"np.sin(x)", "e:1:3:", "no prefix"},
      {"a \u2212 b", "e:1:3:", "Unicode minus"},
      {"", "e:1:1:", "empty"}};
  for (const auto& [text, place, words] : cases) {
    EXPECT_THAT(error_of(text), AllOf(HasSubstr(place), HasSubstr(words)));
  }
}

TEST(Parser, LimitsNestingButNotLength) {
  const auto nested = [](int depth) { return std::string(depth, '(') + "1" + std::string(depth, ')'); };
  EXPECT_EQ(value_of(parsed(nested(100))), 1);
  EXPECT_THAT(error_of(nested(101)), HasSubstr("100 deep"));
  EXPECT_THAT(error_of(std::string(100'000, '-') + "1"), HasSubstr("100 deep"));
  std::string sum = "1";
  for (int i = 1; i < 50'000; ++i) sum += "+1";
  EXPECT_EQ(value_of(parsed(sum)), 50'000);
}

TEST(Diagnostic, PutsTheCaretUnderTheCharacter) {
  const auto file = std::make_shared<SourceFile>(SourceFile{"f", "first\n\u00e9\u00e9\tx\n"});
  EXPECT_EQ(diagnostic({file, 2, 4}, "error", "cause", "mend"),
            "f:2:4: error: cause\n    2 | \u00e9\u00e9 x\n      |    ^\n  mend");
}

TEST(Diagnostic, ShowsAWindowOfALongLine) {
  const auto file =
      std::make_shared<SourceFile>(SourceFile{"f", std::string(500, 'a') + "X" + std::string(500, 'b')});
  EXPECT_EQ(diagnostic({file, 1, 501}, "error", "cause"),
            "f:1:501: error: cause\n    1 | ..." + std::string(50, 'a') + "X" + std::string(49, 'b') +
                "...\n      | " + std::string(53, ' ') + "^");
}

}  // namespace
}  // namespace fp64sim
