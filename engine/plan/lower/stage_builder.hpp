// Builds one Compute, with the intermediates that its kernels and shifts need.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "engine/plan/lower/sharing.hpp"
#include "engine/plan/lower/tap_sums.hpp"
#include "engine/plan/lower/terms.hpp"

namespace fp64sim {

// Adds the pass to the plan, unless it has an equal one.
Call add_call(Plan& plan, Graph::Extract extract);

class Hoister;

class StageBuilder {
 public:
  // `sums` has the tap sums of each of the problem's stencils. Without a hoister, nothing is hoisted.
  StageBuilder(Plan& plan, const std::vector<std::vector<TapSum>>& sums, bool starting,
               Hoister* hoister = nullptr);
  StageBuilder(const StageBuilder&) = delete;
  StageBuilder& operator=(const StageBuilder&) = delete;

  Graph& graph() { return graph_; }
  TermLowering& terms() { return terms_; }

  // Comes first, for a profile. Reductions then keep the axis. Outside them, the scalar `index` is the cell's
  // index along it.
  void keep_axis(int axis, int index) { kept_ = {axis, index}; }

  // Comes before these terms are lowered, so that their costly shared parts are computed only once.
  void expect(std::span<const TermPtr> terms);

  // Says that the stage stores this term and nothing else, so a wide table in it needs no intermediate.
  void store_only(const Term& term) { only_read_ = std::get_if<term::FieldRead>(&term.node); }

  // Says that the stage stores to fields again and again, so its pass may be worth splitting into boxes.
  void allow_parts() { allows_parts_ = true; }

  // Comes once the terms are lowered, and before anything looks at what these stores read.
  void hoist_from(std::vector<Store>& stores);

  // The least `cell * channels + channel` at which one of these is not finite or is `sought`, or infinity.
  Value first_non_finite(int slot, const std::vector<int>& channels, std::optional<Value> sought = {});

  // The total of `values` over all cells lands in the returned scalar, once the finished stage has run.
  int accumulate(Accumulation::Kind kind, const Values& values);

  // The stage that must run before this one, if its terms had reductions.
  std::optional<Compute> finish_reductions();
  // A stage that leaves the term in an intermediate, on each block and a margin round it. Gives the slot too.
  std::pair<Compute, int> finish_with_margin(const TermPtr& term, const Index3& margin);
  Compute finish(std::vector<Store> stores = {}, const std::optional<Box>& box = {},
                 std::optional<int> kept_axis = {});

 private:
  // A term that is computed into an intermediate.
  struct Stored {
    Values values;
    std::vector<Access> places;
    std::map<Value, Access> place_of;
  };

  struct KeptAxis {
    int axis;
    int index;
  };

  StageBuilder& reductions();
  const TapSum* unrolled(int stencil) const;
  const Stored& store(const TermPtr& term, Sharing::Form form);
  std::optional<Values> read_stored(const TermPtr& term, const Index3& shift);
  Values convolve(int stencil, const TermPtr& operand, const Site& site);
  Value index(int axis, bool in_intermediate);
  Values read(const term::FieldRead& read);
  Values load(const std::vector<Access>& places);
  Values hoisted(const Values& values, bool in_intermediate);
  std::vector<Access> set_aside(const Values& values);
  Values summed(const std::vector<TapSum>& sums, std::vector<Access> inputs, bool is_stored_as_it_is);
  Values convolved_by_fft(int stencil, const std::vector<Access>& inputs);
  void finish_fft(int number, const Index3& margin);
  Value reduce(ReductionKind kind, const TermPtr& operand);
  int take_intermediate(int channels);

  Plan& plan_;
  const std::vector<std::vector<TapSum>>& sums_;
  bool starting_;
  Hoister* hoister_;
  Graph graph_;
  TermLowering terms_;
  Sharing sharing_;
  std::map<const Term*, Stored> stored_;
  Compute compute_;
  Index3 margin_{};
  std::vector<Accumulation> accumulations_;
  std::unique_ptr<StageBuilder> reductions_;
  std::optional<KeptAxis> kept_;
  const term::FieldRead* only_read_ = nullptr;
  bool allows_parts_ = false;
  std::vector<int> busy_intermediates_;
  std::map<std::pair<int, std::vector<Access>>, Values> applied_stencils_;
};

}  // namespace fp64sim
