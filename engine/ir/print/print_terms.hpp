// Terms as text for people, spelled as in a config wherever a config can say them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/expr/grammar.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim {

// A hidden field's name is no name in a config, so it stands in braces: {u's start}.
std::string field_text(const Problem& problem, int field);
std::string kernel_text(const Problem& problem, int kernel);
std::string scalar_text(const Problem& problem, int scalar);  // a temporary one is $3
std::string_view rule_text(Rule rule);
std::string numbers_to_text(std::span<const double> numbers);

// Prints the terms of one stage. What they use several times gets a name, so the text is as short as they
// are.
class TermPrinter {
 public:
  TermPrinter(const Problem& problem, const Monitors& monitors, std::span<const TermPtr> terms);

  const std::vector<std::string>& definitions() const { return definitions_; }  // such as "%1 = a + b"
  std::string text(const TermPtr& term) const { return print(*term).text; }

 private:
  struct Printed {
    std::string text;
    grammar::Level level = grammar::kAtom;
  };

  Printed print(const Term& term) const;
  Printed by_kind(const Term& term) const;
  Printed operation(const Term& term, Op op) const;
  std::string field_read(const term::FieldRead& read) const;
  std::string operand(const Term& term, std::size_t which, int least_level) const;
  std::string operands(const Term& term) const;

  const Problem& problem_;
  const Monitors& monitors_;
  std::unordered_map<const Term*, std::string> names_;
  std::vector<std::string> definitions_;
};

}  // namespace fp64sim
