// What Newton's method asks of one channel of an equation F(u) = 0, each as a term of one channel.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/ir/algebra.hpp"

namespace fp64sim::newton {

// By unknown, a hidden field that has its channels.
using StandIns = std::map<int, int>;

bool reads_any(const Term& term, const std::set<int>& fields);  // at level 0

// Writes out the kernels that read the fields, as weighted differences from the cell. Then an offset adds no
// rounding.
TermPtr with_kernels_in_differences(const Problem& problem, const TermPtr& whole,
                                    const std::set<int>& fields);

class RowTerms {
 public:
  // Throws ConfigError if a part of the imbalance has no derivative that a solve can use.
  RowTerms(const Problem& problem, const TermPtr& imbalance, int channel, std::set<int> unknowns);

  // F. Differences of the unknowns in `lowered` are taken from those fields.
  algebra::Expression value(const StandIns& lowered) const;

  // J d, for the steps d. None if F is flat but for jumps. A costly slope that belongs to the cell alone,
  // such as that of exp(u), is read from where `store` puts it.
  using Store = std::function<algebra::Expression(const algebra::Expression&)>;
  std::optional<algebra::Expression> tangent(const StandIns& steps, const Store& store);

  // Epsilon times this bounds the rounding of F, that of the unknowns included.
  algebra::Expression rounding();

  // 0 in a cell where F does not involve the unknowns, whatever their values, as under a mask.
  algebra::Expression involves_unknowns();

  // Whether F has a pole on the straight way from `bases` to the unknowns, as u / (k + u) has at -k. Beyond
  // it lie roots that mean nothing. Only linear divisors are looked at.
  algebra::Expression crosses_pole(const StandIns& bases);

 private:
  template <class Result>
  using Known = std::unordered_map<TermPtr, Result>;

  bool varies(const TermPtr& term) const { return readers_.contains(term.get()); }
  bool is_linear(const TermPtr& term) const;
  std::optional<algebra::Expression> change_of(const TermPtr& term, const StandIns& steps,
                                               const Store& store);
  algebra::Expression rounding_of(const TermPtr& term);
  algebra::Expression involvement_of(const TermPtr& term);
  algebra::Expression crossing_of(const TermPtr& term, const StandIns& bases);
  algebra::Expression has_pole(const TermPtr& above, const TermPtr& below, const StandIns& bases) const;

  const Problem& problem_;
  std::set<int> unknowns_;
  TermPtr row_;                      // with only term::Apply above its reads of the unknowns
  std::set<const Term*> readers_;    // its parts that read them
  std::set<const Term*> far_parts_;  // and that do so in other cells
  std::array<Known<std::optional<algebra::Expression>>, 2> changes_;  // without and with stored slopes
  Known<TermPtr> roundings_, involvements_, crossings_;
};

}  // namespace fp64sim::newton
