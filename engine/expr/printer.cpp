#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "engine/expr/grammar.hpp"
#include "engine/expr/syntax.hpp"

namespace fp64sim {
namespace {

using namespace grammar;

const Spelling& spelling(const Syntax::Operator& written) {
  return *std::find_if(std::begin(kOperators), std::end(kOperators),
                       [&](const Spelling& each) { return each.op == written.op; });
}

Level level_of(const Syntax& syntax) {
  return syntax.operators.empty() ? kAtom : spelling(syntax.operators.front()).level;
}

std::string operand_text(const Syntax& operand, int loosest) {
  const std::string text = canonical_text(operand);
  return level_of(operand) < loosest ? "(" + text + ")" : text;
}

std::string chain_text(const Syntax& chain) {
  const Level level = level_of(chain);
  const bool groups_left = level != kPower && level != kComparison;
  std::string text = operand_text(chain.operands[0], groups_left ? level : level + 1);
  for (std::size_t i = 1; i < chain.operands.size(); ++i) {
    text += level == kPower ? "^" : fmt::format(" {} ", spelling(chain.operators[i - 1]).text);
    text += operand_text(chain.operands[i], level == kPower ? kSign : level + 1);
  }
  return text;
}

std::string operands_text(const Syntax& syntax) {
  std::vector<std::string> parts;
  parts.reserve(syntax.operands.size());
  const bool has_base = syntax.kind == Syntax::Kind::indexed;
  for (const Syntax& operand : std::span(syntax.operands).subspan(has_base ? 1 : 0))
    parts.push_back(canonical_text(operand));
  if (has_base || syntax.kind == Syntax::Kind::index) std::sort(parts.begin(), parts.end());
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return text;
}

}  // namespace

std::string canonical_text(double number) { return fmt::format("{}", number); }

std::string canonical_text(const Syntax& syntax) {
  switch (syntax.kind) {
    case Syntax::Kind::number:
      return canonical_text(syntax.number);
    case Syntax::Kind::name:
      return syntax.name;
    case Syntax::Kind::call:
      return syntax.name + "(" + operands_text(syntax) + ")";
    case Syntax::Kind::unary:
      return (level_of(syntax) == kNot ? "not " : "-") + operand_text(syntax.operands[0], level_of(syntax));
    case Syntax::Kind::chain:
      return chain_text(syntax);
    case Syntax::Kind::indexed:
      return "(" + canonical_text(syntax.operands[0]) + ")[" + operands_text(syntax) + "]";
    case Syntax::Kind::index:
    case Syntax::Kind::list:
      break;
  }
  return syntax.name + "[" + operands_text(syntax) + "]";
}

}  // namespace fp64sim
