// The one place where terms are made. Equal terms from one builder are one object, which has the position of
// the first. So a builder serves one stage or one pass, and an error points into the stage that has it.
//
// Arithmetic on numbers becomes a number. Arithmetic on params stays as it is written, but knows its value.
#pragma once

#include <set>
#include <vector>

#include "engine/ir/term.hpp"

namespace fp64sim {

class TermBuilder {
 public:
  // Without a position, it takes that of its first operand that has one.
  TermPtr make(Term::Node node, std::vector<TermPtr> operands = {}, int channels = 1, Position where = {});

 private:
  struct Order {
    bool operator()(const TermPtr& a, const TermPtr& b) const;
  };
  std::set<TermPtr, Order> made_;
};

}  // namespace fp64sim
