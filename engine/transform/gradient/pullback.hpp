// The chain rule, backwards through terms: from the cotangents of their values to those of what they read.
//
// A cotangent always belongs to the cell that the stage computes. A shift only changes which cells are read,
// so it is passed down to the reads, and only those are transposed. Nothing is ever needed beyond a wall.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/transform/gradient/cell_values.hpp"
#include "engine/transform/gradient/shares.hpp"

namespace fp64sim::gradient {

class Pullback {
 public:
  // The present values of the `ignored` fields get no share, though their walls do.
  explicit Pullback(Workspace& workspace, std::set<int> ignored = {});

  // Unless the term is known to be finite, a later `where` may have dropped a NaN of its, and left a
  // cotangent of 0.
  void seed(const TermPtr& term, int channel, const Expression& in_each_cell, bool is_finite = false);
  void seed_uniform(const TermPtr& term, int channel, const Expression& once);
  Shares run();
  std::map<Uniform, Addends> run_on_wall();  // for a term that reads no field: its shares in each cell

 private:
  // What is the same in all cells is kept apart, so that a kernel's transpose can often read a field as it
  // is. The value counts only where all its gates are open, and may be NaN elsewhere. So a branch that was
  // not taken adds exactly 0, at the cost of one choice however long the chain of products is.
  struct Cotangent {
    Expression scale;
    Expression value;
    std::vector<std::pair<TermPtr, bool>> gates{};  // each is open if its term's truth is this

    Expression gated() const;
    Expression whole() const { return times(scale, gated()); }
  };
  using Site = std::optional<Index3>;  // the shift; none for a value that is computed once
  using ByChannel = std::map<int, std::vector<Cotangent>>;
  using Totals = std::map<int, Cotangent>;  // by channel

  static Cotangent gated_by_itself(const Expression& scale, const Expression& value) {
    return {scale, value, {{value.term, true}}};
  }
  static Cotangent total_of(const std::vector<Cotangent>& addends);
  void add(const TermPtr& term, Site site, int channel, const Cotangent& cotangent);
  void add_uniform(const Uniform& uniform, const Site& site, const Expression& share);

  void gather(const TermPtr& term, const Index3& shift, Totals& totals);
  void pass_on(const TermPtr& term, const Site& site, const Totals& totals);
  void through_operation(const TermPtr& term, const Site& site, int channel, const Cotangent& cotangent);
  void through_reduction(const TermPtr& term, const Site& site, const Cotangent& cotangent);
  void through_walls(const TermPtr& read, const Totals& totals);
  void through_weights(const TermPtr& applied, const Totals& totals);
  void through_kernel_on_field(const term::FieldRead& read, const Totals& totals);
  void through_kernel_on_expression(const TermPtr& term, const Site& site, const Totals& totals);
  std::optional<Walls> walls_obeyed_by(const TermPtr& operand, const Offsets& read_at);
  Cotangent through_transpose(const Walls& walls, int stencil, const Index3& shift, int outputs,
                              const Totals& totals);
  bool wants_share(const term::FieldRead& read) const;

  Workspace& workspace_;
  Problem& problem_;
  Activity& activity_;
  std::set<int> ignored_;
  bool gathers_ = true;
  CellValues values_;
  std::vector<TermPtr> roots_;
  std::unordered_map<const Term*, std::pair<TermPtr, std::map<Site, ByChannel>>> cotangents_;
  std::map<term::FieldRead, std::vector<Cotangent>> reads_;  // each of one channel, with no kernel
  Shares shares_;
};

}  // namespace fp64sim::gradient
