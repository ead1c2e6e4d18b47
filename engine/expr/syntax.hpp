// An expression as the user wrote it, before any name has a meaning.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/error.hpp"
#include "engine/expr/op.hpp"

namespace fp64sim {

struct Syntax {
  enum class Kind {
    number,
    name,
    call,     // name(operands)
    index,    // name[operands]
    indexed,  // the first operand, which is no name, with the others as its indices
    unary,
    chain,  // operators of one precedence, from the left; flat, so that a long sum is not a deep tree
    list,   // one operand for each channel; YAML writes these, not the grammar
  };
  struct Operator {
    Op op;
    Position where;
  };

  Kind kind = Kind::number;
  Position where{};
  double number = 0;
  std::string name{};
  std::vector<Syntax> operands{};
  std::vector<Operator> operators{};
};

// `locate` gives the position of a byte of the text, or of its end. Throws ConfigError.
Syntax parse_expression(std::string_view text, const std::function<Position(std::size_t)>& locate);

// One spelling for all that differ only in spaces, needless brackets, the order of indices and how numbers
// are written. Run folders store it, so it must never change.
std::string canonical_text(const Syntax& syntax);
std::string canonical_text(double number);

// The same as `operand[indices]` parses to.
Syntax with_indices(Syntax operand, std::vector<Syntax> indices);

bool is_name(std::string_view text);  // letters, digits and _; no digit first; not `and`, `or` or `not`

}  // namespace fp64sim
