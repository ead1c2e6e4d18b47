#include "engine/plan/print_arithmetic.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace fp64sim {
namespace {

constexpr std::size_t kLongestOperand = 40;

enum class Binding : std::uint8_t {
  disjunction,
  conjunction,
  negation,
  comparison,
  sum,
  product,
  sign,
  atom
};

struct Phrase {
  std::string text;
  Binding binding = Binding::atom;
};

struct Notation {
  Op op;
  std::string_view symbol;
  Binding binding;
};

constexpr std::array kNotations{
    Notation{Op::logical_or, "or", Binding::disjunction},
    Notation{Op::logical_and, "and", Binding::conjunction},
    Notation{Op::logical_not, "not ", Binding::negation},
    Notation{Op::less, "<", Binding::comparison},
    Notation{Op::less_equal, "<=", Binding::comparison},
    Notation{Op::greater, ">", Binding::comparison},
    Notation{Op::greater_equal, ">=", Binding::comparison},
    Notation{Op::equal, "==", Binding::comparison},
    Notation{Op::not_equal, "!=", Binding::comparison},
    Notation{Op::add, "+", Binding::sum},
    Notation{Op::subtract, "-", Binding::sum},
    Notation{Op::multiply, "*", Binding::product},
    Notation{Op::divide, "/", Binding::product},
    Notation{Op::negate, "-", Binding::sign},
};

// a + (b + c) keeps its brackets, since it rounds otherwise than a + b + c.
Phrase phrase_for(Op op, const std::vector<Phrase>& operands) {
  if (op == Op::element) return {fmt::format("{}[{}]", operands[1].text, operands[0].text)};
  const auto notation = std::ranges::find(kNotations, op, &Notation::op);
  if (notation == kNotations.end()) {
    std::vector<std::string_view> arguments;
    for (const Phrase& operand : operands) arguments.emplace_back(operand.text);
    return {fmt::format("{}({})", info(op).name, fmt::join(arguments, ", "))};
  }
  const Binding binding = notation->binding;
  const auto bracketed = [&](const Phrase& operand, bool may_chain) {
    const bool is_tight = operand.binding > binding || (may_chain && operand.binding == binding);
    return is_tight ? operand.text : "(" + operand.text + ")";
  };
  const std::string last = bracketed(operands.back(), false);
  if (operands.size() == 1) return {fmt::format("{}{}", notation->symbol, last), binding};
  const std::string first = bracketed(operands.front(), binding != Binding::comparison);
  return {fmt::format("{} {} {}", first, notation->symbol, last), binding};
}

}  // namespace

std::string ArithmeticPrinter::named(const std::string& text) {
  std::string name = fmt::format("%{}", ++names_);
  add_line_(fmt::format("{} = {}", name, text));
  return name;
}

std::vector<std::string> ArithmeticPrinter::print(
    std::span<const Instruction> code, std::span<const Value> results,
    const std::function<std::string(const Instruction&)>& name_of, std::span<const LookupTablePtr> tables) {
  std::vector<int> uses(code.size());
  for (const Value result : results) ++uses[result];
  for (const Instruction& each : code) {
    for (const Value operand : operands_of(each)) ++uses[operand];
  }

  std::vector<Phrase> phrases;
  for (const Instruction& each : code) {
    if (each.kind == Instruction::Kind::constant) {
      phrases.push_back({fmt::format("{}", std::bit_cast<double>(each.bits))});
    } else if (each.is_index()) {
      phrases.push_back({fmt::format("i{}", kAxisNames[each.index])});
    } else if (each.kind != Instruction::Kind::apply) {
      phrases.push_back({name_of(each)});
    } else {
      std::vector<Phrase> operands;
      for (const Value operand : operands_of(each)) {
        if (phrases[operand].text.size() > kLongestOperand) phrases[operand] = {named(phrases[operand].text)};
        operands.push_back(phrases[operand]);
      }
      Phrase phrase = phrase_for(each.op, operands);
      if (reads_table(each.op) && !tables.empty()) {
        const std::string_view prime = each.op == Op::table ? "" : "'";
        phrase.text = fmt::format("{}{}({})", tables[each.index]->name(), prime, operands[0].text);
      }
      const bool is_shared = uses[phrases.size()] > 1 && each.op != Op::element;
      phrases.push_back(is_shared ? Phrase{named(phrase.text)} : phrase);
    }
  }

  std::vector<std::string> texts;
  for (const Value result : results) texts.push_back(phrases[result].text);
  return texts;
}

}  // namespace fp64sim
