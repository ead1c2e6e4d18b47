// Terms to scalar arithmetic, channel by channel.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "engine/plan/graph.hpp"

namespace fp64sim {

using Values = std::vector<Value>;

// One channel stretches to many.
inline Value channel_of(const Values& values, int channel) {
  return values[values.size() == 1 ? 0 : channel];
}

class TermLowering {
 public:
  // What the terms' leaves mean here. The front end lets no term use what its place does not offer.
  struct Scope {
    std::function<Values(const term::FieldRead&)> read;
    std::function<Value(ReductionKind, const TermPtr& operand)> reduce;
    std::function<Value(int axis)> index;  // the cell's, wrapped, unless this is set
    bool starting = false;                 // in `init` or `setup`, which have random numbers of their own
  };

  TermLowering(Graph& graph, const Grid& grid, Scope scope)
      : graph_(graph), grid_(grid), scope_(std::move(scope)) {}

  const Values& lower(const TermPtr& term);
  Value cell_number();  // in array order, over the whole grid

 private:
  Values compute(const Term& term);
  Values arithmetic(const Term& term, Op op);
  Values random(const Term& term, const term::Random& random);
  Value index(int axis);

  Graph& graph_;
  const Grid& grid_;
  Scope scope_;
  std::unordered_map<const Term*, Values> known_;
};

}  // namespace fp64sim
