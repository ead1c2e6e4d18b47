// Recursive descent, one level of precedence at a time.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/expr/grammar.hpp"
#include "engine/expr/syntax.hpp"

namespace fp64sim {
namespace {

using namespace grammar;
using Kind = Syntax::Kind;

bool is_plain_number(const Syntax& syntax) {
  return syntax.kind == Syntax::Kind::unary ? is_plain_number(syntax.operands[0])
                                            : syntax.kind == Syntax::Kind::number;
}

struct Comma {  // between two arguments
  std::size_t offset;
  bool has_space;
  bool joins_digits;  // so that it could be a decimal point
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) { return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }
bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

// What people bring from other languages.
constexpr std::pair<std::string_view, std::string_view> kHabits[] = {
    {"&", "write 'and'"},
    {"|", "write 'or', or abs(...)"},
    {"!", "write 'not'"},
    {"~", "write 'not', or != to compare"},
    {"%", "write mod(a, b)"},
    {"=", "write == to compare"},
    {"?", "write where(condition, a, b)"},
    {"if", "write where(condition, a, b)"},
    {".", "functions have no prefix, and operators no dot: write sin(x) * y"},
    {";", "an expression needs no ; at its end"},
    {"#", "a comment needs a space before its #, and cannot stand inside quotes or a block of text"},
    {":", "a key needs a space after its colon, and the same indent as the keys beside it"},
    {"[", "several channels are a YAML list, without quotes round it; indices follow a name or a bracket"},
};

class Parser {
 public:
  Parser(std::string_view text, const std::function<Position(std::size_t)>& locate)
      : text_(text), locate_(locate) {
    advance();
  }

  Syntax whole() {
    Syntax result = parse(kOr);
    if (!token_.empty()) unexpected_after_value();
    return result;
  }

 private:
  char at(std::size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }
  bool token_is_number() const { return is_digit(at(start_)) || (at(start_) == '.' && token_.size() > 1); }
  Position here() const { return locate_(start_); }

  std::size_t token_end() const {
    std::size_t end = start_;
    const auto skip = [&](bool (*belongs)(char)) {
      while (belongs(at(end))) ++end;
    };
    if (is_digit(at(end)) || (at(end) == '.' && is_digit(at(end + 1)))) {
      skip(is_digit);
      if (at(end) == '.') ++end;
      skip(is_digit);
      const std::size_t exponent = end + (at(end + 1) == '+' || at(end + 1) == '-' ? 2 : 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_digit(at(exponent))) end = exponent;
      skip(is_digit);
      return end;
    }
    skip(is_name_part);
    if (end > start_) return end;
    const std::string_view pair = text_.substr(start_, 2);
    if (pair == "**" || pair == "<=" || pair == ">=" || pair == "==" || pair == "!=") return start_ + 2;
    for (++end; !starts_character(at(end));) ++end;
    return end;
  }

  void advance() {
    previous_ = token_;
    start_ += token_.size();
    while (is_space(at(start_))) ++start_;
    token_ = text_.substr(start_, token_end() - start_);
  }

  const Spelling* operator_at(int level) const {
    for (const Spelling& each : kOperators) {
      if (each.level == level && each.text == token_) return &each;
    }
    return nullptr;
  }

  Syntax nested(int level) {
    if (++depth_ > limits::kNesting) {
      throw ConfigError(here(), fmt::format("this expression is nested more than {} deep", limits::kNesting));
    }
    Syntax result = parse(level);
    --depth_;
    return result;
  }

  Syntax parse(int level) {
    if (level == kAtom) return atom();
    if (level == kNot || level == kSign) return prefixed(level);
    Syntax first = parse(level + 1);
    if (operator_at(level) == nullptr) return first;
    Syntax chain{.kind = Kind::chain, .where = first.where};
    chain.operands.push_back(std::move(first));
    while (const Spelling* written = operator_at(level)) {
      if (level == kComparison && !chain.operators.empty()) {
        throw ConfigError(here(), "comparisons cannot be chained", "write a < b and b < c");
      }
      chain.operators.push_back({written->op, here()});
      advance();
      chain.operands.push_back(level == kPower ? nested(kSign) : parse(level + 1));
    }
    return chain;
  }

  Syntax prefixed(int level) {
    while (level == kSign && token_ == "+") advance();
    const Spelling* written = operator_at(level);
    if (written == nullptr) return parse(level + 1);
    Syntax unary{.kind = Kind::unary, .where = here()};
    unary.operators.push_back({written->op, unary.where});
    advance();
    unary.operands.push_back(nested(level));
    return unary;
  }

  Syntax atom() {
    if (++atoms_ > limits::kNodes) {
      throw ConfigError(here(), fmt::format("this expression has more than {} nodes", limits::kNodes));
    }
    if (token_is_number()) return number();
    if (token_ == "(") {
      const std::size_t opening = start_;
      advance();
      Syntax inner = nested(kOr);
      close(opening, ")");
      return indexed(std::move(inner));
    }
    if (!is_name(token_)) expected_value();
    Syntax named{.kind = Kind::name, .where = here(), .name = std::string(token_)};
    advance();
    if (token_ == "(") {
      named.kind = Kind::call;
      operands(named, ")");
    }
    return indexed(std::move(named));
  }

  Syntax indexed(Syntax operand) {
    if (token_ != "[") return operand;
    Syntax indices;
    while (token_ == "[") operands(indices, "]");  // u[t-1][2] is u[t-1, 2]
    return with_indices(std::move(operand), std::move(indices.operands));
  }

  Syntax number() {
    Syntax result{.kind = Kind::number, .where = here()};
    if (std::from_chars(token_.data(), token_.data() + token_.size(), result.number).ec != std::errc()) {
      throw ConfigError(here(), fmt::format("{} is outside the range of a double", in_quotes(token_)));
    }
    advance();
    return result;
  }

  void operands(Syntax& named, std::string_view closing) {
    const std::size_t opening = start_;
    advance();
    if (token_ != ")") named.operands.push_back(nested(kOr));
    std::vector<Comma> commas;
    while (token_ == ",") {
      Comma comma{start_, at(start_ + 1) == ' ', std::ranges::all_of(previous_, is_digit)};
      advance();
      comma.joins_digits &= start_ == comma.offset + 1 && is_digit(at(comma.offset - 1)) &&
                            is_digit(at(start_)) && token_.find('.') == std::string_view::npos;
      commas.push_back(comma);
      named.operands.push_back(nested(kOr));
    }
    if (named.name == "min" || named.name == "max") check_commas(named, commas);
    close(opening, closing);
  }

  // These take any number of arguments, so max(u, 0,5) would pass for max(u, 5).
  void check_commas(const Syntax& call, const std::vector<Comma>& commas) const {
    const std::vector<Syntax>& given = call.operands;
    const bool has_spaces = std::ranges::any_of(commas, &Comma::has_space);
    const bool only_numbers = std::ranges::all_of(given, is_plain_number);
    for (std::size_t i = 0; i < commas.size(); ++i) {
      const bool is_needless = is_plain_number(given[i]) && is_plain_number(given[i + 1]) && !only_numbers;
      if (!commas[i].joins_digits || !(has_spaces || is_needless)) continue;
      throw ConfigError(locate_(commas[i].offset), "this looks like a decimal comma",
                        "write numbers as 0.5; if it separates two arguments, put a space after it");
    }
  }

  void close(std::size_t opening, std::string_view closing) {
    if (token_.empty() || (token_ != closing && (token_ == ")" || token_ == "]"))) {
      throw ConfigError(locate_(opening), fmt::format("this '{}' is never closed", at(opening)),
                        fmt::format("add the missing '{}'", closing));
    }
    if (token_ != closing) unexpected_after_value();
    advance();
  }

  // Throws if the token has no place anywhere in an expression.
  void refuse_foreign_token() const {
    if (const auto lookalike = find_lookalike(token_)) {
      throw ConfigError(here(), lookalike->cause, lookalike->hint);
    }
    for (const auto& [token, hint] : kHabits) {
      if (token == token_) throw ConfigError(here(), fmt::format("unexpected '{}'", token), hint);
    }
    if ((at(start_) & 0x80) != 0) {
      throw ConfigError(here(), fmt::format("unexpected {}", in_quotes(token_)),
                        "names are made of the letters a to z and A to Z, digits and _");
    }
  }

  [[noreturn]] void expected_value() const {
    refuse_foreign_token();
    if (token_.empty() && previous_.empty()) throw ConfigError(here(), "this expression is empty");
    if (token_.empty()) throw ConfigError(here(), fmt::format("a value is missing after '{}'", previous_));
    throw ConfigError(here(),
                      fmt::format("expected a number, a name or '(', but found {}", in_quotes(token_)),
                      token_ == "not" ? "put brackets round it: (not ...)" : "");
  }

  [[noreturn]] void unexpected_after_value() const {
    const bool follows_digit = is_digit(at(start_ - 1));
    if (token_ == "," && follows_digit && is_digit(at(start_ + 1))) {
      throw ConfigError(here(), "this looks like a decimal comma, or one between thousands",
                        "write numbers as 0.5 and 10000; a list goes in [...]");
    }
    refuse_foreign_token();
    const std::size_t end = start_ + token_.size();
    if (const auto sign = find_lookalike(text_.substr(end)); follows_digit && sign && sign->offset == 0) {
      throw ConfigError(locate_(end), sign->cause, sign->hint);  // in an exponent
    }
    if (token_ == ")" || token_ == "]")
      throw ConfigError(here(), fmt::format("this '{}' closes nothing", token_));
    std::string hint;
    if (follows_digit && (token_ == "d" || token_ == "D" || token_ == "d0" || token_ == "D0")) {
      hint = "write an exponent with e, as in 1e-3";
    } else if (is_digit(previous_[0]) && (token_is_number() || token_[0] == '_')) {
      hint = "write a number without separators, as in 10000.5; a list goes in [...], with commas";
    } else if (token_ == ",") {
      hint = "a list goes in [...]";
    } else if (is_name(token_) || token_is_number() || token_ == "(") {
      hint = "is an operator missing? A product needs its *";
    }
    throw ConfigError(here(), fmt::format("unexpected {} after {}", in_quotes(token_), in_quotes(previous_)),
                      hint);
  }

  std::string_view text_;
  const std::function<Position(std::size_t)>& locate_;
  std::size_t start_ = 0;   // of the token
  std::string_view token_;  // empty at the end
  std::string_view previous_;
  int depth_ = 0;
  Index atoms_ = 0;
};

}  // namespace

Syntax parse_expression(std::string_view text, const std::function<Position(std::size_t)>& locate) {
  return Parser(text, locate).whole();
}

Syntax with_indices(Syntax operand, std::vector<Syntax> indices) {
  Syntax result{.kind = Kind::index, .where = operand.where, .operands = std::move(indices)};
  if (operand.kind == Kind::name) {
    result.name = std::move(operand.name);
  } else {
    result.kind = Kind::indexed;
    result.operands.insert(result.operands.begin(), std::move(operand));
  }
  return result;
}

bool is_name(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_name_part) &&
         text != "and" && text != "or" && text != "not";
}

}  // namespace fp64sim
