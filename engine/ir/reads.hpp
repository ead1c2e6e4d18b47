// Where a term reads its fields, through all the shifts and kernels above each read.
#pragma once

#include <functional>
#include <optional>
#include <span>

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

// Once for each distinct read, with the offsets of all its uses.
void for_each_read(const Problem& problem, const Term& term, const ReadVisitor& visit);

bool reads_level(std::span<const TermPtr> terms, int field, int level);
bool reads_scalar(const TermPtr& term, int scalar);  // a null term does not

std::optional<int> stencil_of(const Term& term);  // that this node applies

}  // namespace fp64sim
