// A pass is what happens at one cell: straight-line code that fixes the order of every rounding.
// It names buffers and uniforms by their place in the launch's arguments, so equal passes share a kernel.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/expr/op.hpp"
#include "engine/ir/weight_argument.hpp"

namespace fp64sim {

using Value = int;  // the result of the instruction at this place in the code

// A channel of one of the launch's buffers, `offset` away from the cell.
struct Access {
  int buffer = 0;
  int channel = 0;
  Index3 offset{};
  auto operator<=>(const Access&) const = default;
};

struct Instruction {
  enum class Kind : std::uint8_t {
    constant,       // the double with these `bits`
    uniform,        // the launch's uniform number `index`
    cell_index,     // the global index along axis `index`; in a ghost cell, negative or past the end
    wrapped_index,  // the same, modulo the grid's length
    load,           // `access`
    convolved,      // output `access.channel` of the pass's convolution number `index`
    apply,          // `op` of `operands`
  };
  Kind kind = Kind::constant;
  Op op = Op::add;
  std::array<Value, 3> operands{};
  int index = 0;
  Access access{};
  std::uint64_t bits = 0;
  auto operator<=>(const Instruction&) const = default;
  bool is_index() const { return kind == Kind::cell_index || kind == Kind::wrapped_index; }
};

// Weights that stay a loop over a table. Each output is one chain from `start`, which takes
// `sum = fma(weight, value, sum)` for every entry, zeros too, in the table's order.
struct Table {
  Index3 shape{};
  Index3 dilation{};
  int inputs = 1;
  int outputs = 1;
  std::vector<double> weights;  // [z][y][input][x][output]
  bool is_list = false;         // of taps anywhere: it has one cell, and an input for each tap
  double start = 0;             // a list of one output may have -0, which leaves the first product as it is
  std::shared_ptr<const WeightArgument> argument{};
  std::vector<WeightPlace> places{};  // in the argument: of each entry's first output

  Index revision() const { return argument ? argument->revision : 0; }
  // An entry's weights as they are now, `output_stride` apart.
  const double* weights_of(Index entry) const {
    return revision() > 0 ? argument->at(places[entry]) : &weights[entry * outputs];
  }
  Index output_stride() const { return revision() > 0 ? argument->strides.back() : 1; }
};

struct Convolution {
  std::shared_ptr<const Table> table;
  std::vector<Access> inputs;                       // for each input, its tap (0, 0, 0); all in one buffer
  bool operator==(const Convolution& other) const;  // by the bits of the weights
};

// All of a cell's loads come before its stores. A pass may store to a buffer that it reads at offset 0 only.
struct Store {
  int buffer = 0;
  int channel = 0;
  Value value = 0;
  bool operator==(const Store&) const = default;
};

// Adds `values` of every cell to one of the launch's totals (engine/parallel/total.hpp).
struct Accumulation {
  enum class Kind : std::uint8_t { sum, min, max };
  Kind kind = Kind::sum;
  std::vector<Value> values;
  bool operator==(const Accumulation&) const = default;
};

// A wall pass fills ghost cells. Its loads have offset 0 and read not the ghost at index i along `axis`,
// but the cell at `source_index(i, length of the axis)`.
struct Wall {
  enum class Fold : std::uint8_t { reflect, mirror, nearest };
  int axis = 0;
  Fold fold = Fold::reflect;

  Index source_index(Index i, Index length) const;
  bool operator==(const Wall&) const = default;
};

// Uniforms are the values that are the same in every cell. They reach a kernel at run time, params and
// weights too, so one kernel serves all their values.
struct Pass {
  int buffers = 0;
  int uniforms = 0;
  std::vector<Instruction> code;
  std::vector<Convolution> convolutions;
  std::vector<Store> stores;
  std::vector<Accumulation> accumulations;  // a pass has these or stores, not both
  std::optional<Wall> wall;
  int derived_uniforms = 0;     // the first ones, which follow from reductions and may be on the device
  bool has_own_layout = false;  // it runs on other arrays than the fields, with their storage order
  // If set, each accumulation has a total for each of the grid's indices along this axis, side by side.
  std::optional<int> kept_axis{};
  bool runs_in_parts = false;  // on a host, which so needs no kernel for it (`Call::parts`)
  bool operator==(const Pass&) const = default;
};

// How a pass uses one of its buffers.
struct Footprint {
  bool read = false;
  bool written = false;
  Index3 reach{};         // the largest distance read, along each axis
  bool diagonal = false;  // some read is off the cell along two axes or more
  int channels = 0;       // up to the last one used
};

std::vector<Footprint> footprints(const Pass& pass);

std::span<const Value> operands_of(const Instruction& instruction);

}  // namespace fp64sim
