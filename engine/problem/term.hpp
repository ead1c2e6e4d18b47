// An expression with every name resolved: params and the grid's constants folded, defines substituted,
// channels counted. Terms are immutable and may be shared, so a walk should remember the ones it has seen.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"
#include "engine/expr/op.hpp"

namespace fp64sim {

struct Term;
using TermPtr = std::shared_ptr<const Term>;

enum class ReductionKind { sum, mean, min, max };

namespace term {

struct Constant {
  std::vector<double> values;  // one per channel; `ic` is one of these
};

struct Coordinate {  // z, y or x: the cell's centre
  int axis;
};
struct CellIndex {  // iz, iy or ix
  int axis;
};
struct Time {};
struct StepNumber {};

struct ChannelRead {
  int channel;
  Index3 shift;
};

// A field, or a kernel applied to one. The term has as many channels as `reads`,
// unless the stencil mixes channels: then `reads` are its inputs and the term has its outputs.
struct FieldRead {
  int field;
  int level;  // k in u[t-k]
  std::vector<ChannelRead> reads;
  std::optional<int> stencil;
};

struct Apply {  // the operands are the arguments; one of a single channel stretches to the others' count
  Op op;
};

struct Stack {};       // each operand, of one channel, gives one channel
struct ChannelSum {};  // of the one operand

struct Reduction {  // of the one operand, over all cells and channels
  ReductionKind kind;
};

struct Random {  // the one operand is the seed
  bool normal;
  std::vector<int> channels;  // the value of `ic` in each of the term's channels
};

struct MonitorValue {  // in `stop_when` only
  int monitor;
};

}  // namespace term

struct Term {
  std::variant<term::Constant, term::Coordinate, term::CellIndex, term::Time, term::StepNumber,
               term::FieldRead, term::Apply, term::Stack, term::ChannelSum, term::Reduction, term::Random,
               term::MonitorValue>
      node;
  std::vector<TermPtr> operands;
  int channels = 1;
  Position where;
};

}  // namespace fp64sim
