// Terms to scalar arithmetic, channel by channel.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/plan/lower/graph.hpp"

namespace fp64sim {

using Values = std::vector<Value>;

// One channel stretches to many.
inline Value channel_of(const Values& values, int channel) {
  return values[values.size() == 1 ? 0 : channel];
}

// Where a term is evaluated.
struct Site {
  Index3 shift{};
  bool in_intermediate = false;  // whose cells may lie outside the grid
  auto operator<=>(const Site&) const = default;

  Site moved(const Index3& by) const { return {shift + by, in_intermediate}; }
};

class TermLowering {
 public:
  // What the terms' leaves mean here. The front end lets no term use what its place does not offer.
  struct Scope {
    std::function<Values(const term::FieldRead&)> read{};
    std::function<Value(ReductionKind, const TermPtr& operand)> reduce{};
    std::function<Values(int stencil, const TermPtr& operand, const Site&)> convolve{};
    std::function<std::optional<Values>(const TermPtr&, const Index3& shift)>
        stored{};  // if in an intermediate
    std::function<Value(int axis, bool in_intermediate)> index{};
    bool starting = false;  // in `init` or `setup`, which have random numbers of their own
  };

  // It adds to the plan's tables.
  TermLowering(Graph& graph, Plan& plan, Scope scope)
      : graph_(graph), plan_(plan), problem_(plan.problem), grid_(problem_.grid), scope_(std::move(scope)) {}

  const Values& lower(const TermPtr& term, const Site& site = {});
  Values to_store(const Term& term) { return compute(term, {{}, true}); }  // in an intermediate
  Value cell_number();  // in array order, over the whole grid

 private:
  Values compute(const Term& term, const Site& site);
  Values arithmetic(const Term& term, Op op, const Site& site);
  Values look_up(const Term& term, const term::Apply& lookup, const Site& site);
  Value address_of(const std::shared_ptr<const LookupTable>& table);
  Values random(const Term& term, const term::Random& random);
  Value index(int axis, const Site& site = {});

  Graph& graph_;
  Plan& plan_;
  const Problem& problem_;
  const Grid& grid_;
  Scope scope_;
  std::map<std::pair<const Term*, Site>, Values> known_;
};

}  // namespace fp64sim
