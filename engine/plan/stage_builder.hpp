// Builds one Compute, with the intermediates that its separable kernels need.
#pragma once

#include <map>
#include <vector>

#include "engine/plan/lower_terms.hpp"
#include "engine/plan/tap_sums.hpp"

namespace fp64sim {

// Adds the pass to the plan, unless it has an equal one.
Call add_call(Plan& plan, Graph::Extract extract);

class StageBuilder {
 public:
  // `sums` has the tap sums of each of the problem's stencils.
  StageBuilder(Plan& plan, const std::vector<std::vector<TapSum>>& sums, bool starting);
  StageBuilder(const StageBuilder&) = delete;
  StageBuilder& operator=(const StageBuilder&) = delete;

  Graph& graph() { return graph_; }
  TermLowering& terms() { return terms_; }

  // The total of `values` over all cells lands in the returned scalar, once the finished stage has run.
  int accumulate(Accumulation::Kind kind, const Values& values);

  // The stage that must run before this one, if its terms had reductions.
  std::optional<Compute> finish_reductions();
  Compute finish(std::vector<Store> stores = {});

 private:
  Values read(const term::FieldRead& read);
  Value reduce(ReductionKind kind, const TermPtr& operand);
  int take_intermediate(int channels);

  Plan& plan_;
  const std::vector<std::vector<TapSum>>& sums_;
  bool starting_;
  Graph graph_;
  TermLowering terms_;
  Compute compute_;
  std::vector<Accumulation> accumulations_;
  std::unique_ptr<StageBuilder> reductions_;
  std::vector<int> busy_intermediates_;
  std::map<std::pair<int, std::vector<Access>>, Values> applied_stencils_;
};

}  // namespace fp64sim
