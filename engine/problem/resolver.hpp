// Turns Syntax into Terms: looks names up, substitutes defines, counts channels and folds constants.
#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "engine/problem/names.hpp"

namespace fp64sim {

// Where an expression stands, which decides what it may read.
enum class Place { constant, profile, init, boundary, source, stage, monitor, stop_when };

// The terms from one resolver share their defines.
class Resolver {
 public:
  Resolver(Names& names, Place place) : names_(names), place_(place) {}

  // Gives a name a meaning that hides any other: a profile's offsets, or the monitors in `stop_when`.
  void bind(const std::string& name, TermPtr term) { bound_[name] = std::move(term); }

  // `channels` are the values of `ic`: those being set.
  TermPtr resolve(const Syntax& syntax, std::vector<int> channels = {0});
  Constants constants(const Syntax& syntax);  // all finite

 private:
  struct Value {
    TermPtr term;
    int depth = 1;
    bool reproducible = true;
    bool reads_ic = false;
  };
  struct Expansion {
    Value value;
    Index nodes;
  };
  // The define, whether it stands inside a reduction, and `ic` if it matters.
  using ExpansionKey = std::tuple<const Symbol*, bool, std::vector<int>>;
  using Node = decltype(Term::node);
  enum class Needs { time, position, cells, channel, reduction };
  struct Indices;

  // resolver.cpp
  Value visit(const Syntax& syntax);
  Value by_kind(const Syntax& syntax);
  Value named(const Syntax& syntax);
  Value variable(const Syntax& syntax);
  Value expand(Symbol& define, const Position& use);
  Value stacked(const Syntax& list);
  Value applied(Op op, const std::vector<Value>& operands, const Position& where);
  Value make(Node node, const std::vector<Value>& operands, int channels, const Position& where);
  Value constant(std::vector<double> values, const Position& where, const std::vector<Value>& from = {});
  static const std::vector<double>* values_of(const Value& value);
  void spend(Index nodes, const Position& where);
  void require(Needs needs, const Syntax& syntax) const;
  [[noreturn]] void fail(const Position& where, std::string_view cause, std::string_view hint = {}) const;

  // resolver_calls.cpp
  Value called(const Syntax& call);
  std::vector<Value> arguments(const Syntax& call, std::size_t count);
  Value reduced(const Syntax& call, ReductionKind kind);
  Value extreme(const Syntax& call, Op op);
  Value channel_sum(const Syntax& call);
  Value random(const Syntax& call);
  [[noreturn]] void unknown(const Syntax& syntax) const;

  // resolver_reads.cpp
  Value whole_field(const Symbol& symbol, const Syntax& syntax);
  Value indexed(const Syntax& syntax);
  Indices indices(const Syntax& syntax);
  Value moved(const Value& base, const Indices& indices, const Syntax& syntax);
  std::vector<int> picked(const Indices& indices, int channels, const Syntax& syntax) const;
  Value convolved(const Symbol& kernel, const Syntax& call);

  Names& names_;
  Place place_;
  std::vector<int> channels_{0};
  bool in_reduction_ = false;
  std::map<std::string, TermPtr, std::less<>> bound_;
  std::map<ExpansionKey, Expansion> expansions_;
  std::vector<std::pair<const Symbol*, int>> expanding_;  // with the line of the use
};

std::vector<int> all_channels(int count);

}  // namespace fp64sim
