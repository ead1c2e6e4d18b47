// A field or a scalar, which an integrator treats alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim::integrate {

using algebra::Expression;

// As an expression, it is the present value.
struct Variable : Expression {
  static Variable of_field(const Problem& problem, int field);
  static Variable of_scalar(const Problem& problem, int scalar);

  // A new hidden one, of the same kind and channels.
  Variable companion(Problem& problem, std::string_view role) const;
  void set(Update& stage, const Expression& value) const;
  int channels() const { return term->channels; }

  bool is_scalar = false;
  int number = 0;
  std::string name{};
};

struct Unknown : Variable {
  Expression derivative;
};

std::vector<Unknown> unknowns_of(const Problem& problem, const Integration& integration);

Expression time_step(const Problem& problem);

// A value of one channel stands for all.
Expression in_channel(const Expression& values, int channel);
Expression stacked(const std::vector<Expression>& channels);

void append(Stages& stages, const Stages& more);

}  // namespace fp64sim::integrate
