// An expression with every name resolved: defines substituted, channels counted. Terms are immutable and
// shared, so that a few dozen may stand for a tree of 2^40. Make them with term_builder.hpp, and walk them
// with term_walk.hpp.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"
#include "engine/expr/op.hpp"

namespace fp64sim {

class LookupTable;
struct Term;
using TermPtr = std::shared_ptr<const Term>;

enum class ReductionKind { sum, mean, min, max };

// Nodes have an order, so that equal terms can be found and shared.
namespace term {

struct Constant {
  std::vector<double> values;                                     // one per channel; `ic` is one of these
  std::strong_ordering operator<=>(const Constant& other) const;  // by the bits
  bool operator==(const Constant& other) const { return std::is_eq(*this <=> other); }
};

struct Param {  // until the pass `fold` puts its value in its place
  std::string name;
  Constant value;
  bool is_varied = false;  // it follows from an input of the gradient, so its value must not shape a term
  auto operator<=>(const Param&) const = default;
};

struct Coordinate {  // z, y or x: the cell's centre
  int axis;
  auto operator<=>(const Coordinate&) const = default;
};
struct CellIndex {  // iz, iy or ix
  int axis;
  auto operator<=>(const CellIndex&) const = default;
};
struct Time {
  auto operator<=>(const Time&) const = default;
};
struct StepNumber {
  auto operator<=>(const StepNumber&) const = default;
};
struct TimeStep {  // a `dt` that varies; any other is a constant
  auto operator<=>(const TimeStep&) const = default;
};
struct ScalarRead {
  int scalar;
  auto operator<=>(const ScalarRead&) const = default;
};

struct ChannelRead {
  int channel;
  Index3 shift;
  auto operator<=>(const ChannelRead&) const = default;
};

// A field, or a kernel applied to one. The term has as many channels as `reads`,
// unless the stencil mixes channels: then `reads` are its inputs and the term has its outputs.
struct FieldRead {
  int field;
  int level;  // k in u[t-k]
  std::vector<ChannelRead> reads;
  std::optional<int> stencil;
  auto operator<=>(const FieldRead&) const = default;
};

// The next three stand on any operand but a plain read of a field, which takes them in itself.

struct Shifted {  // the one operand, with the shift put into each of its fields, positions and indices
  Index3 shift;
  auto operator<=>(const Shifted&) const = default;
};
struct Convolved {  // the weighted sum of the one operand, shifted to each tap
  int stencil;
  auto operator<=>(const Convolved&) const = default;
};
struct Picked {  // channels of the one operand
  std::vector<int> channels;
  auto operator<=>(const Picked&) const = default;
};

struct Differential {  // of the one operand, until the pass `calculus` writes it out as shifts
  enum class Kind { grad, div, curl };
  Kind kind;
  auto operator<=>(const Differential&) const = default;
};

struct Apply {  // the operands are the arguments; one of a single channel stretches to the others' count
  Op op;
  std::shared_ptr<const LookupTable> table{};  // of Op::table and Op::table_slope, which have one operand
  auto operator<=>(const Apply&) const = default;

  double operator()(double a, double b = 0, double c = 0) const;  // its result for these numbers
};

struct Stack {  // each operand, of one channel, gives one channel
  auto operator<=>(const Stack&) const = default;
};
struct ChannelSum {  // of the one operand
  auto operator<=>(const ChannelSum&) const = default;
};

struct Reduction {  // of the one operand, over all cells and channels
  ReductionKind kind;
  auto operator<=>(const Reduction&) const = default;
};

struct Random {  // the one operand is the seed
  bool normal;
  std::vector<int> channels;  // the value of `ic` in each of the term's channels
  auto operator<=>(const Random&) const = default;
};

struct MonitorValue {  // in `stop_when` and in later monitors
  int monitor;
  auto operator<=>(const MonitorValue&) const = default;
};

}  // namespace term

struct Term {
  using Node = std::variant<term::Constant, term::Coordinate, term::CellIndex, term::Time, term::StepNumber,
                            term::TimeStep, term::ScalarRead, term::FieldRead, term::Shifted, term::Convolved,
                            term::Picked, term::Apply, term::Stack, term::ChannelSum, term::Reduction,
                            term::Random, term::MonitorValue, term::Param, term::Differential>;
  Node node;
  std::vector<TermPtr> operands;
  int channels = 1;
  Position where;

  // The builder works these out.
  std::vector<double> folded{};  // of arithmetic on numbers and params
  int depth = 1;
  std::uint32_t kinds = 0;  // a bit for each kind of node in it; all that has a value counts as a Constant

  // By channel, if it is made of numbers and params alone; else null.
  const std::vector<double>* value() const;

  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(node) || ...);
  }
  template <class... Kinds>
  bool contains() const {
    return (kinds & bits_of<Kinds...>()) != 0;
  }
  template <class... Kinds>
  bool contains_only() const {
    return (kinds & ~bits_of<Kinds...>()) == 0;
  }

  template <class... Kinds>
  static constexpr std::uint32_t bits_of() {
    return (bit_among<Kinds>(static_cast<const Node*>(nullptr)) | ...);
  }

 private:
  template <class Kind, class... All>
  static constexpr std::uint32_t bit_among(const std::variant<All...>*) {
    std::uint32_t bit = 1;
    (void)((std::is_same_v<Kind, All> || (bit *= 2, false)) || ...);
    return bit;
  }
};

}  // namespace fp64sim
