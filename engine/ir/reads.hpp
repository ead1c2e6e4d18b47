// Where a term reads its fields, through all the shifts and kernels above each read.
#pragma once

#include <functional>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// The least and the greatest offset from the cell, along each axis.
struct Offsets {
  Index3 lowest{};
  Index3 highest{};

  static Offsets of(const std::vector<term::ChannelRead>& reads);
  Offsets joined(const Offsets& other) const;
  Offsets moved(const Index3& shift) const { return {lowest + shift, highest + shift}; }
  Offsets through(const Stencil& stencil) const;
  Index3 reach() const { return max_each(Index3{} - lowest, highest); }
};

using ReadVisitor =
    std::function<void(const Term& term, const term::FieldRead& read, const Offsets& offsets)>;

void for_each_read(const Problem& problem, const Term& term, const ReadVisitor& visit);

// One channel of a term, written so that only Apply stands between it and each read of `field`, as far as
// that can be done: a reduction, a seed or a kernel that mixes channels is left as it is. The reads have one
// channel, and may have a stencil. A part that does not read the field stays whole, under Shifted and Picked.
// Null if the result would pass limits::kNodes or limits::kTermDepth. It is equal to the term but for
// rounding.
TermPtr expanded_reads(const Problem& problem, const TermPtr& term, int field, int channel = 0);

}  // namespace fp64sim
