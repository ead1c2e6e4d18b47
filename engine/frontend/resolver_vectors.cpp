// The functions of vectors. `dot` and `cross` are shorthand. What `grad`, `div` and `curl` come to depends on
// which fields the step changes, so they stay as they are written until the pass `calculus`.
#include <fmt/core.h>

#include <string>
#include <vector>

#include "engine/core/wording.hpp"
#include "engine/frontend/resolver.hpp"
#include "engine/ir/vectors.hpp"

namespace fp64sim {

Resolver::Value Resolver::differentiated(const Syntax& call, term::Differential::Kind kind) {
  require(Needs::cells, call);
  const std::vector<Value> operand = arguments(call, 1);
  if (context_ == Context::init && operand[0].reads_fields) {
    fail(call.where, "a starting value reads other fields only at its own cell, as they start",
         "compute it in a stage under 'setup'");
  }
  if (operand[0].is_random) {
    fail(call.where, fmt::format("{} cannot be applied to random numbers", in_quotes(call.name)),
         "draw them into a field in an earlier stage, and read that");
  }
  const int channels = channels_of_differential(call, kind, operand[0].term->channels);
  return make(term::Differential{kind}, operand, channels, call.where);
}

int Resolver::channels_of_differential(const Syntax& call, term::Differential::Kind kind, int given) const {
  using Kind = term::Differential::Kind;
  const auto axes = static_cast<int>(vector_axes(names_.problem().grid).size());
  const std::string name = in_quotes(call.name);
  if (axes == 0) fail(call.where, fmt::format("the grid has only one cell, so {} has no axis to take", name));
  if (kind == Kind::grad) {
    if (given == 1) return axes;
    fail(call.where, fmt::format("'grad' takes one channel, but its argument has {}", given),
         "take each channel in turn, as in grad(u[0])");
  }
  if (given == 3) return kind == Kind::curl ? 3 : 1;
  if (given == axes && (kind == Kind::div || axes == 2)) return 1;
  const bool takes_fewer = axes == 2 || (axes == 1 && kind == Kind::div);
  fail(call.where,
       fmt::format("on this grid {} takes a vector of {}3 channels, but its argument has {}", name,
                   takes_fewer ? fmt::format("{} or ", axes) : "", given),
       "a vector has a channel for each axis with more than one cell, in the order x, y, z; to make one of "
       "separate fields, list them in a define, as in velocity: [u, v]");
}

std::vector<Resolver::Value> Resolver::two_vectors(const Syntax& call) {
  std::vector<Value> vectors = arguments(call, 2);
  const int first = vectors[0].term->channels, second = vectors[1].term->channels;
  if (first != second) {
    fail(
        call.where,
        fmt::format("{} takes two vectors of one length, but these have {} and {} channels",
                    in_quotes(call.name), first, second),
        "list the channels that are meant in a define; 'grad' has one for each axis with more than one cell");
  }
  return vectors;
}

Resolver::Value Resolver::dot(const Syntax& call) {
  const Value products = applied(Op::multiply, two_vectors(call), call.where);
  if (products.term->channels == 1 || context_ == Context::profile) return products;
  return make(term::ChannelSum{}, {products}, 1, call.where);
}

Resolver::Value Resolver::cross(const Syntax& call) {
  const std::vector<Value> vectors = two_vectors(call);
  const int channels = vectors[0].term->channels;
  if (context_ == Context::profile)
    fail(call.where, "a profile is the same for all channels, so it cannot use 'cross'");
  if (channels != 2 && channels != 3)
    fail(call.where, fmt::format("'cross' takes vectors of 2 or 3 channels, not {}", channels));
  const auto product = [&](int i, int j) {
    return applied(Op::multiply,
                   {channels_of(vectors[0], {i}, call.where), channels_of(vectors[1], {j}, call.where)},
                   call.where);
  };
  const auto wedge = [&](int i, int j) {
    return applied(Op::subtract, {product(i, j), product(j, i)}, call.where);
  };
  if (channels == 2) return wedge(0, 1);
  return make(term::Stack{}, {wedge(1, 2), wedge(2, 0), wedge(0, 1)}, 3, call.where);
}

}  // namespace fp64sim
