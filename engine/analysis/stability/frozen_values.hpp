// The values of terms in single cells, at one point in a list of stages. NaN stands for what cannot be known.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/core/overloaded.hpp"
#include "engine/ir/problem.hpp"

namespace fp64sim::stability {

inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// One channel of one level of a field.
struct Component {
  int field;
  int level;
  int channel;
};

using FieldValues = std::function<double(const Component& component, const Index3& cell)>;  // inside the grid

// One channel of a term, in one cell.
struct Sample {
  const Term* term;
  int channel;
  Index3 cell;

  Sample of(const Term& other) const { return {&other, other.channels == 1 ? 0 : channel, cell}; }
  bool operator==(const Sample&) const = default;

  struct Hash {
    std::size_t operator()(const Sample& sample) const;
  };
};

// Bounds the time and the stack that one question takes. What lies past them is unknown.
struct Effort {
  static constexpr Index kMostWork = 400'000;
  static constexpr int kMostDepth = 200;

  bool is_spent() const { return work > kMostWork || depth > kMostDepth; }

  Index work = 0;
  int depth = 0;
};

// A ghost cell is `factor` times this cell, plus what the wall's value gives.
struct MirrorImage {
  Index3 cell;
  double factor = 1;
  bool has_wall_value = false;
};

class FrozenValues {
 public:
  // What all points of the list have in common.
  struct Setting {
    const Problem& problem;
    FieldValues given;
    double step;
    double dt;
    // If set, an estimate will do: a reduction is taken over the cells round this one, a random number is its
    // mean, and a wall's value is left out.
    std::optional<Index3> estimate_near;
    Effort effort{};
    bool has_read_position = false;
  };

  // Of a field. With neither a term nor `is_unknown`, the setting gives its values.
  struct Definition {
    const Term* term = nullptr;
    FrozenValues* before = nullptr;
    bool is_unknown = false;
  };

  FrozenValues(Setting& setting, std::vector<Definition> definitions, std::vector<double> numbers, double now)
      : fields(std::move(definitions)), scalars(std::move(numbers)), time(now), setting_(setting) {}

  double of(const Sample& sample);
  double of(const Term& uniform) { return of({&uniform, 0, {}}); }
  double of(const Component& component, const Index3& cell);

  // Follows the field's rules along one axis, or along all, until the cell is inside the grid.
  void mirror(const Component& component, int axis, MirrorImage& image);
  MirrorImage image_of(const Component& component, const Index3& cell);

  // Set these before asking for any value.
  std::vector<Definition> fields;
  std::vector<double> scalars;
  double time;

 private:
  double compute(const Sample& sample);
  double of_operation(Op op, const Sample& sample);
  double estimate_of(ReductionKind kind, const Term& operand);

  Setting& setting_;
  std::unordered_map<Sample, double, Sample::Hash> known_;
};

// Reads, shifts, kernels and choices of channels are all weighted sums. For such a term this calls
// `on_field(component, cell, weight)` or `on_term(sample, weight)` for each addend. It returns false for any
// other term, and for a kernel that is too wide.
template <class OnField, class OnTerm>
bool for_each_addend(const Problem& problem, const Sample& sample, const OnField& on_field,
                     const OnTerm& on_term) {
  const Term& term = *sample.term;
  const int channel = sample.channel;
  const auto operand = [&](int which, const Index3& offset, double weight) {
    on_term(Sample{nullptr, which, sample.cell + offset}.of(*term.operands[0]), weight);
    return true;
  };
  const auto taps = [&](int number, const auto& add) {
    const Stencil& stencil = problem.stencils[number];
    const Index count = product(stencil.shape);
    if (count * stencil.inputs > Effort::kMostWork || !stencil.lists.empty()) return false;
    for (Index place = 0; place < count; ++place) {
      const Index3 tap = cell_at(place, stencil.shape);
      for (int input = 0; input < stencil.inputs; ++input) {
        const double weight = stencil.weight(tap, {input, stencil.mixes_channels ? channel : 0});
        if (weight != 0) add(stencil.mixes_channels ? input : channel, stencil.offset(tap), weight);
      }
    }
    return true;
  };
  return std::visit(Overloaded{
                        [&](const term::FieldRead& read) {
                          const auto add = [&](int input, const Index3& offset, double weight) {
                            const term::ChannelRead& own = read.reads[read.reads.size() == 1 ? 0 : input];
                            on_field(Component{read.field, read.level, own.channel},
                                     sample.cell + own.shift + offset, weight);
                            return true;
                          };
                          return read.stencil ? taps(*read.stencil, add) : add(channel, {}, 1);
                        },
                        [&](const term::Convolved& kernel) { return taps(kernel.stencil, operand); },
                        [&](const term::Shifted& shifted) { return operand(channel, shifted.shift, 1); },
                        [&](const term::Picked& picked) { return operand(picked.channels[channel], {}, 1); },
                        [&](const term::Stack&) {
                          on_term(sample.of(*term.operands[channel]), 1.0);
                          return true;
                        },
                        [&](const term::ChannelSum&) {
                          for (int each = 0; each < term.operands[0]->channels; ++each) operand(each, {}, 1);
                          return true;
                        },
                        [](const auto&) { return false; },
                    },
                    term.node);
}

}  // namespace fp64sim::stability
