// The arithmetic of one stage while it is being lowered. Equal subexpressions are one node, and this is
// the one place that turns a product and a sum into an FMA.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

class Graph {
 public:
  Value constant(double value);
  Value scalar(int index);
  Value result(int index);  // a scalar that the stage's own reductions set
  Value cell_index(int axis);
  Value wrapped_index(int axis);
  Value load(const Access& access);  // here, buffers are slots
  std::vector<Value> convolve(const Convolution& convolution);

  // Exactly this operation.
  Value plain(Op op, Value a, Value b = 0, Value c = 0);
  // The same to rounding, but cheaper where that is possible.
  Value apply(Op op, Value a, Value b = 0, Value c = 0);
  Value multiply_add(Value a, Value b, Value c);
  // Only a backend uses the address. The host has the table itself.
  Value look_up(const term::Apply& lookup, Value argument, Value address);

  Value with_operands(Value value, const std::array<Value, 3>& operands);  // the very same operation

  std::size_t size() const { return nodes_.size(); }
  const Instruction& node(Value value) const { return nodes_[value]; }
  const LookupTable* table_of(Value value) const;  // null unless it is a lookup
  std::vector<Value> in_order_of_use(const std::vector<Value>& roots, bool stop_at_uniforms) const;

  std::optional<double> constant_of(Value value) const;
  bool varies(Value value) const { return dependences_[value] == Dependence::cell; }
  bool stays_on_host(Value value) const { return dependences_[value] <= Dependence::clock; }

  // The value with `replace` applied to what varies in it. A product keeps its two factors apart, so that a
  // sum rounds the new value as it would the old one.
  Value with_parts(Value value, const std::function<Value(Value)>& replace);

  struct Extract {
    Pass pass;
    std::vector<int> slots;
    Uniforms uniforms;
  };
  // The pass that computes these. Whatever is the same in every cell becomes one of its uniforms.
  Extract extract(std::vector<Store> stores, std::vector<Accumulation> accumulations = {}) const;
  HostCode host_code(const std::vector<Value>& results) const;

 private:
  enum class Dependence : std::uint8_t { none, clock, reduction, cell };  // the last that applies

  Value intern(const Instruction& instruction);
  bool is(Value value, Op op) const;
  Value sum(Op op, Value a, Value b);
  Value multiply(Value a, Value b);
  Value power(Value base, Value exponent);
  Graph with_numbers_apart(const std::vector<Value*>& outputs) const;
  Extract extract_as_it_is(std::vector<Store> stores, std::vector<Accumulation> accumulations) const;
  std::vector<Value> uniforms_among(const std::vector<Value>& values) const;

  std::vector<Instruction> nodes_;
  std::vector<Dependence> dependences_;
  std::map<Instruction, Value> known_;
  std::vector<Convolution> convolutions_;
  std::vector<std::shared_ptr<const LookupTable>> tables_;
};

}  // namespace fp64sim
