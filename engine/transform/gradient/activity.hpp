// Which values need a cotangent: those that follow from an input, and that the objective follows from.
// A jump, such as a comparison or `floor`, passes nothing on.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/ir/problem.hpp"

namespace fp64sim::gradient {

struct Quantity {
  enum class Kind : std::uint8_t { field, scalar, param, stencil };
  Kind kind;
  int number;  // in the problem's list of that kind
  auto operator<=>(const Quantity&) const = default;

  static Quantity field(int number) { return {Kind::field, number}; }
  static Quantity scalar(int number) { return {Kind::scalar, number}; }
  static Quantity param(int number) { return {Kind::param, number}; }
  static Quantity stencil(int number) { return {Kind::stencil, number}; }
};

int number_of_param(const Problem& problem, const std::string& name);

class Activity {
 public:
  Activity(const Problem& problem, const Stages& objective);

  bool is_active(const Quantity& quantity) const { return active_.contains(quantity); }
  bool is_active(const TermPtr& term);  // null is not
  bool writes_active(const Stage& stage) const;

  // All that a term follows from. A field brings what its walls follow from.
  const std::set<Quantity>& sources_of(const TermPtr& term);
  std::set<Quantity> sources_of_walls(int field);

  const std::set<Quantity>& all() const { return active_; }

 private:
  void link(const Quantity& target, const TermPtr& value);
  void link(const Stages& stages);
  void link_starts();

  const Problem& problem_;
  std::unordered_map<TermPtr, std::set<Quantity>> sources_;
  std::map<Quantity, std::set<Quantity>> follows_from_, leads_to_;
  std::set<Quantity> active_;
};

}  // namespace fp64sim::gradient
