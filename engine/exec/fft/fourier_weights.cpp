#include "engine/exec/fft/fourier_weights.hpp"

#include <numbers>
#include <utility>

#include "engine/expr/op.hpp"

namespace fp64sim {
namespace {

// Where a tap goes along one axis.
struct Landing {
  Index offset = 0;
  double sign = 0;
};

// In each of the FFT's blocks, as far as this rank holds that cell.
std::vector<Landing> landings_in_blocks(const FourierShape& shape, int number, Index tap,
                                        const Layout& layout) {
  const FourierAxis& axis = shape.axes[number];
  if (tap < axis.first_tap || tap > axis.last_tap) return {};
  const Index distance = axis.margin + axis.origin - tap;
  const Index index = wrap(distance, axis.length);
  const Index half = shape.complex_block()[number];
  const bool changes_sign = number == shape.packed && (distance - index) / axis.length % 2 != 0;
  std::vector<Landing> all;
  for (Index cell = index % half; cell < layout.block.hi[number]; cell += half) {
    if (cell < layout.block.lo[number]) continue;
    all.push_back(
        {index / half * layout.channel + (cell - layout.block.lo[number]) * layout.strides()[number],
         changes_sign ? -1.0 : 1.0});
  }
  return all;
}

class WeightPlacer {
 public:
  WeightPlacer(const FourierShape& shape, const Layout& layout, double* values)
      : shape_(shape), layout_(layout), values_(values) {
    for (const int axis : shape.transformed_axes())
      cells_ *= static_cast<double>(shape.complex_block()[axis]);
  }

  // Along an axis that is not transformed, every cell has the same weights.
  std::vector<Landing> landings(int axis, Index tap) const {
    if (shape_.axes[axis].is_transformed) return landings_in_blocks(shape_, axis, tap, layout_);
    std::vector<Landing> all(layout_.block.extent()[axis]);
    for (Index i = 0; i < std::ssize(all); ++i) all[i] = {i * layout_.strides()[axis], 1};
    return all;
  }

  void add(std::span<const Landing> planes, std::span<const Landing> rows, std::span<const Landing> cells,
           double weight) const {
    for (const Landing& z : planes) {
      for (const Landing& y : rows) {
        for (const Landing& x : cells)
          values_[z.offset + y.offset + x.offset] += z.sign * y.sign * x.sign * weight / cells_;
      }
    }
  }

 private:
  const FourierShape& shape_;
  const Layout& layout_;
  double* values_;
  double cells_ = 1;
};

void place_list(const TapList& list, const WeightArgument* revised, const ChannelPair& pair,
                const Index3& shift, const WeightPlacer& placer) {
  const int output = pair.output - list.first_output;
  if (output < 0 || output >= list.outputs) return;
  for (Index i = 0; i < std::ssize(list.taps); ++i) {
    if (list.taps[i].input != pair.input) continue;
    const Index3 tap = list.taps[i].offset + shift;
    placer.add(placer.landings(kZ, tap[kZ]), placer.landings(kY, tap[kY]), placer.landings(kX, tap[kX]),
               revised != nullptr ? revised->at(list.places[i])[output * revised->strides.back()]
                                  : list.weights[i * list.outputs + output]);
  }
}

}  // namespace

// The angle is brought into the first eighth of a turn in whole numbers, where its rounding matters least.
std::complex<double> root_of_unity(Index j, Index turn) {
  const Index quarter = std::abs(turn);
  const Index rest = 4 * j % quarter;
  const bool is_steep = 2 * rest > quarter;
  const double angle = std::numbers::pi / 2 * static_cast<double>(is_steep ? quarter - rest : rest) /
                       static_cast<double>(quarter);
  double cosine = apply(is_steep ? Op::sin : Op::cos, angle);
  double sine = apply(is_steep ? Op::cos : Op::sin, angle);
  for (Index quarters = 4 * j / quarter % 4; quarters > 0; --quarters) cosine = -std::exchange(sine, cosine);
  return {cosine, turn < 0 ? -sine : sine};
}

std::vector<double> roots_of_unity(Index count, Index turn) {
  std::vector<double> roots;
  roots.reserve(2 * count);
  for (Index j = 0; j < count; ++j) {
    const std::complex<double> root = root_of_unity(j, turn);
    roots.insert(roots.end(), {root.real(), root.imag()});
  }
  return roots;
}

void place_weights(const Stencil& stencil, const FftConvolution& fft, const ChannelPair& pair,
                   const Layout& layout, double* values) {
  const WeightPlacer placer(fft.shape, layout, values);
  const Index3& shift = fft.shifts[pair.input];
  const WeightArgument* revised =
      stencil.argument && stencil.argument->revision > 0 ? stencil.argument.get() : nullptr;
  for (const TapList& list : stencil.lists) place_list(list, revised, pair, shift, placer);
  if (!stencil.lists.empty()) return;

  std::array<std::vector<std::vector<Landing>>, 3> landings;
  for (const int axis : {kZ, kY, kX}) {
    for (Index i = 0; i < stencil.shape[axis]; ++i)
      landings[axis].push_back(placer.landings(axis, (stencil.offset({i, i, i}) + shift)[axis]));
  }
  for (Index z = 0; z < stencil.shape[kZ]; ++z) {
    for (Index y = 0; y < stencil.shape[kY] && !landings[kZ][z].empty(); ++y) {
      for (Index x = 0; x < stencil.shape[kX] && !landings[kY][y].empty(); ++x) {
        placer.add(landings[kZ][z], landings[kY][y], landings[kX][x],
                   revised != nullptr ? *revised->at(weight_place({z, y, x}, pair.input, pair.output))
                                      : stencil.weight({z, y, x}, pair));
      }
    }
  }
}

}  // namespace fp64sim
