#include "engine/transform/calculus/walls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/calculus/ghosts.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace calculus {
namespace {

// Moves shifts and kernels down to the reads that cross such a wall, since each offset has its own ghosts.
class WallWriter {
 public:
  explicit WallWriter(WallSetting& setting) : problem_(setting.problem), ghosts_(setting) {}

  TermPtr written_out(const TermPtr& term, const Index3& shift = {}) {
    const std::pair key(term, shift);
    if (const auto known = done_.find(key); known != done_.end()) return known->second;
    TermPtr result = by_kind(term, shift).term;
    return done_[key] = std::move(result);
  }

 private:
  bool crosses_wall(const Term& whole, const Offsets& used_at) const {
    bool crosses = false;
    for_each_read(problem_, whole, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
      for (int axis = 0; axis < 3; ++axis) {
        const auto& [low, high] = problem_.fields[read.field].faces[axis];
        crosses |= low.reads_fields() && offsets.lowest[axis] + std::min<Index>(used_at.lowest[axis], 0) < 0;
        crosses |=
            high.reads_fields() && offsets.highest[axis] + std::max<Index>(used_at.highest[axis], 0) > 0;
      }
    });
    return crosses;
  }

  Expression by_kind(const TermPtr& term, const Index3& shift) {
    if (!crosses_wall(*term, Offsets().moved(shift))) return shifted(term, shift);
    if (const auto* read = std::get_if<term::FieldRead>(&term->node)) return of_read(term, *read, shift);
    if (shift != Index3{}) ghosts_.spend(term->where);
    if (const auto* moved = std::get_if<term::Shifted>(&term->node))
      return written_out(term->operands[0], shift + moved->shift);
    const auto* kernel = std::get_if<term::Convolved>(&term->node);
    if (kernel != nullptr && !is_adjoint(kernel->stencil)) {
      return through(kernel->stencil, *term, [&](int input, const Index3& offset) {
        return channel(written_out(term->operands[0], shift + offset), input);
      });
    }
    const bool takes_shift = !term->is<term::Reduction, term::Convolved>();
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = written_out(operand, takes_shift ? shift : Index3{});
    const TermPtr result = algebra::make_term(term->node, std::move(operands), term->channels, term->where);
    return takes_shift ? result : shifted(result, shift);
  }

  // It reads no ghosts. Only the test of stability leaves one in.
  bool is_adjoint(int stencil) const { return problem_.stencils[stencil].adjoint_of.has_value(); }

  Expression of_read(const TermPtr& term, const term::FieldRead& read, const Index3& shift) {
    const Expression plain = shifted(term, shift);
    if (read.stencil && is_adjoint(*read.stencil)) return plain;
    require_boundary_rules(problem_, *plain.term);
    const auto lacking = [&](int input, const Index3& offset) {
      const term::ChannelRead& own = read.reads[input];
      return ghosts_.lacking({read.field, read.level, own.channel}, own.shift + shift + offset, term->where);
    };
    if (read.stencil) return plus(plain, through(*read.stencil, *term, lacking));
    std::vector<Expression> channels;
    channels.reserve(term->channels);
    for (int input = 0; input < term->channels; ++input) channels.push_back(lacking(input, {}));
    return plus(plain, stacked(channels));
  }

  template <class ValueAt>
  Expression through(int number, const Term& term, const ValueAt& value_at) {
    const Stencil& stencil = problem_.stencils[number];
    if (stencil.varies != Stencil::Varies::no) {
      throw ConfigError(
          term.where,
          fmt::format("a gradient cannot be taken for the weights of {}, or for a param in them, "
                      "since it reaches across a wall whose value reads fields",
                      in_quotes(stencil.name)),
          "write a factor outside the kernel, as in alpha * lap(u), or write its taps as shifts "
          "with params for weights");
    }
    std::vector<Expression> outputs;
    for (int output = 0; output < term.channels; ++output) {
      std::vector<Expression> addends;
      for (Index place = 0; place < product(stencil.shape) * stencil.inputs; ++place) {
        const Index3 tap = cell_at(place / stencil.inputs, stencil.shape);
        const ChannelPair pair{static_cast<int>(place % stencil.inputs), stencil.mixes_channels ? output : 0};
        const double weight = stencil.weight(tap, pair);
        if (weight == 0) continue;
        ghosts_.spend(term.where);
        addends.push_back(
            times(weight, value_at(stencil.mixes_channels ? pair.input : output, stencil.offset(tap))));
      }
      outputs.push_back(sum_of(addends));
    }
    return stacked(outputs);
  }

  const Problem& problem_;
  Ghosts ghosts_;
  std::map<std::pair<TermPtr, Index3>, TermPtr> done_;
};

}  // namespace
}  // namespace calculus

void write_out_walls(Problem& problem, Monitors& monitors) {
  using namespace calculus;
  if (std::ranges::none_of(problem.fields, has_wall_that_reads_fields)) return;
  Materials materials(problem, monitors);
  WallSetting setting{problem, materials, reaches_of_fields(problem, nullptr)};
  const std::vector<Index3> reaches_with_monitors = reaches_of_fields(problem, &monitors);
  for_each_group(problem, monitors, [&](const std::vector<TermPtr*>& terms) {
    WallWriter writer(setting);
    for (TermPtr* term : terms) *term = writer.written_out(*term);
  });
  materials.finish();
  // An extrapolation reads ghosts only in the cells that do not use it, so any rule will do.
  for (const auto& [field, axis] : setting.extrapolated) {
    for (Face& face : problem.fields[field].faces[axis]) {
      if (face.rule == Rule::none && reaches_with_monitors[field][axis] == 0) face.rule = Rule::reflect;
    }
  }
  for (Field& field : problem.fields) {
    for (auto& sides : field.faces) {
      for (Face& face : sides) face = face.reads_fields() ? without_values(face) : face;
    }
  }
}

}  // namespace fp64sim
