// Turns Syntax into Terms: looks names up, substitutes defines and counts channels.
#pragma once

#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "engine/frontend/names.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_builder.hpp"

namespace fp64sim {

// Where an expression stands, which decides what it may read.
enum class Context { constant, profile, init, boundary, source, stage, monitor, stop_when };

// Equal terms from one resolver are one object.
class Resolver {
 public:
  Resolver(Names& names, Context context) : names_(names), context_(context) {}

  // Gives a name a meaning that hides any other: a profile's offsets, or the monitors in `stop_when`.
  void bind(const std::string& name, TermPtr term) { bound_[name] = std::move(term); }

  // Lets a name stand for a monitor's value, unless it has another meaning.
  void offer(const std::string& name, int monitor) { offered_[name] = monitor; }

  // For one of `profiles`: the position along this axis may stand outside a reduction.
  void keep_axis(int axis) { kept_axis_ = axis; }

  // Refuses the mistakes that a define would have wherever it was used, and whatever its arguments were.
  void check_define(Symbol& define);

  // `channels` are the values of `ic`: those being set.
  TermPtr resolve(const Syntax& syntax, std::vector<int> channels = {0});
  Constants constants(const Syntax& syntax);     // all finite
  Constants with_formula(const Syntax& syntax);  // the same, for a caller that takes a gradient through it

 private:
  struct Value {
    TermPtr term;
    bool reproducible = true;
    bool reads_ic = false;
    bool reads_clock = false;  // or a scalar or a reduction: what has no past
    // These three leave out what stands inside a reduction.
    bool reads_fields = false;
    bool is_random = false;
    Offsets shifts{};  // of all its parts, kernels aside
  };
  // The define, whether it stands inside a reduction, and `ic` if it matters.
  using ExpansionKey = std::tuple<const Symbol*, bool, std::vector<int>>;
  using Node = Term::Node;
  enum class Needs { time, position, cells, channel, reduction };
  struct Indices;

  // resolver.cpp
  void go_deeper(const Position& where);
  Value visit(const Syntax& syntax);
  Value by_kind(const Syntax& syntax);
  Value named(const Syntax& syntax);
  Value variable(const Syntax& syntax);
  Value changing(Node node, const Syntax& syntax);
  Value varying_dt(const Syntax& syntax);
  Value stacked(const Syntax& list);
  Value applied(Op op, const std::vector<Value>& operands, const Position& where);
  Value make(Node node, const std::vector<Value>& operands, int channels, const Position& where);
  Value constant(std::vector<double> values, const Position& where);
  void spend(Index nodes, const Position& where);
  void require(Needs needs, const Syntax& syntax) const;
  [[noreturn]] void fail(const Position& where, std::string_view cause, std::string_view hint = {}) const;

  // resolver_defines.cpp
  Value expand(Symbol& define, const Position& use);
  Value expand_call(Symbol& define, const Syntax& call);
  Syntax substituted(const Syntax& body, const std::vector<std::string>& parameters,
                     const std::vector<Syntax>& given);
  void check_cycles(Symbol& define, const Position& use);
  void check_names(const Symbol& define, const Syntax& part) const;

  // resolver_calls.cpp
  Value called(const Syntax& call);
  std::vector<Value> arguments(const Syntax& call, std::size_t count);
  Value reduced(const Syntax& call, ReductionKind kind);
  Value extreme(const Syntax& call, Op op);
  Value channel_sum(const Syntax& call);
  Value iterations(const Syntax& call);
  Value misfit(const Syntax& call);
  Value random(const Syntax& call);
  static bool is_function(std::string_view name);
  [[noreturn]] void unknown(const Syntax& syntax) const;

  // resolver_tables.cpp
  Value looked_up(Symbol& table, const Syntax& call);
  void require_within_tables(const Term& constant) const;

  // resolver_vectors.cpp
  Value differentiated(const Syntax& call, term::Differential::Kind kind);
  int channels_of_differential(const Syntax& call, term::Differential::Kind kind, int given) const;
  std::vector<Value> two_vectors(const Syntax& call);
  Value dot(const Syntax& call);
  Value cross(const Syntax& call);

  // resolver_reads.cpp
  Value whole_field(const Symbol& symbol, const Syntax& syntax);
  Value indexed(const Syntax& syntax);
  Indices indices(std::span<const Syntax> given);
  Value moved(const Value& base, const Indices& indices, const Syntax& syntax);
  Value shifted(Value base, const Indices& indices, const Syntax& syntax);
  TermPtr earlier(const TermPtr& term, const Indices& indices);
  std::vector<Index3> shifts_of(const Indices& indices, std::size_t channels) const;
  int level_of(int level, const Indices& indices) const;
  std::vector<int> picked(const Indices& indices, int channels, const Syntax& syntax) const;
  Value channels_of(const Value& base, const std::vector<int>& chosen, const Position& where);
  void require_in_reach(const Offsets& shifts, const Indices& indices) const;
  Value convolved(const Symbol& kernel, const Syntax& call);

  Names& names_;
  Context context_;
  std::vector<int> channels_{0};
  bool in_reduction_ = false;
  std::optional<int> kept_axis_;
  std::map<std::string, TermPtr, std::less<>> bound_;
  std::map<std::string, int, std::less<>> offered_;
  TermBuilder terms_;
  std::map<ExpansionKey, Value> expansions_;
  std::vector<std::pair<const Symbol*, int>> expanding_;  // with the line of the use
};

std::optional<bool> truth_of(std::string_view name);  // of `true` and `false`, as YAML spells them
std::vector<int> all_channels(int count);

}  // namespace fp64sim
