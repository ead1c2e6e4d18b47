// The operators' spellings and precedence, for the parser and the printer.
#pragma once

#include <string_view>

#include "engine/expr/op.hpp"

namespace fp64sim::grammar {

enum Level { kOr, kAnd, kNot, kComparison, kSum, kProduct, kSign, kPower, kAtom };

struct Spelling {
  std::string_view text;
  Op op;
  Level level;
};

// The first spelling of an operator is the canonical one.
inline constexpr Spelling kOperators[] = {
    {"or", Op::logical_or, kOr},
    {"and", Op::logical_and, kAnd},
    {"not", Op::logical_not, kNot},
    {"<", Op::less, kComparison},
    {"<=", Op::less_equal, kComparison},
    {">", Op::greater, kComparison},
    {">=", Op::greater_equal, kComparison},
    {"==", Op::equal, kComparison},
    {"!=", Op::not_equal, kComparison},
    {"+", Op::add, kSum},
    {"-", Op::subtract, kSum},
    {"*", Op::multiply, kProduct},
    {"/", Op::divide, kProduct},
    {"-", Op::negate, kSign},
    {"^", Op::pow, kPower},
    {"**", Op::pow, kPower},
};

}  // namespace fp64sim::grammar
