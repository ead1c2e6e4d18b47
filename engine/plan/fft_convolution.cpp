#include "engine/plan/fft_convolution.hpp"

#include <algorithm>

#include "engine/analysis/method.hpp"
#include "engine/plan/lower/walls.hpp"

namespace fp64sim {
namespace {

// Walls are filled along z, then y, then x, so a later wall's value also reaches the ghosts of this axis.
bool stays_zero(const Field& field, int axis, int side) {
  const auto has_value = [](const std::array<Face, 2>& faces) { return faces[0].value || faces[1].value; };
  return field.faces[axis][side].rule == Rule::zero &&
         std::none_of(field.faces.begin() + axis + 1, field.faces.end(), has_value);
}

// The length must keep every cell that is read apart from the images of those that are not 0.
void fit_length(FourierAxis& axis, Index cells, std::array<bool, 2> is_zero) {
  const Index furthest = cells + axis.margin - 1;
  for (Index* tap : {&axis.first_tap, &axis.last_tap}) {
    if (is_zero[0]) *tap = std::max(*tap, -furthest);
    if (is_zero[1]) *tap = std::min(*tap, furthest);
  }
  const Index first_read = axis.first_tap - axis.margin;
  const Index end_of_reads = cells + axis.margin + axis.last_tap;
  axis.begin = is_zero[0] ? std::max<Index>(first_read, 0) : first_read;
  axis.end = is_zero[1] ? std::min(end_of_reads, cells) : end_of_reads;
  axis.origin = axis.is_transformed ? axis.begin : -axis.margin;
  axis.length = std::max({end_of_reads - axis.begin, axis.end - first_read, cells + 2 * axis.margin});
}

}  // namespace

Index3 FourierShape::complex_block() const {
  Index3 shape{axes[kZ].length, axes[kY].length, axes[kX].length};
  shape[packed] /= 2;
  return shape;
}

Index3 FourierShape::complex_shape() const {
  Index3 shape = complex_block();
  for (int axis = 0; axis < 3; ++axis) shape[axis] *= axes[axis].blocks;
  return shape;
}

std::vector<int> FourierShape::transformed_axes() const {
  std::vector<int> order;
  for (const int axis : {kX, kY, kZ}) {
    if (axes[axis].is_transformed) order.push_back(axis);
  }
  return order;
}

FourierShape fourier_shape(const Index3& grid, const Field& field, const Stencil& stencil,
                           const std::vector<Index3>& shifts, const Index3& margin) {
  FourierShape shape;
  for (const int number : {kX, kY, kZ}) {
    FourierAxis& axis = shape.axes[number];
    const auto [least, most] =
        std::ranges::minmax(shifts, {}, [&](const Index3& shift) { return shift[number]; });
    axis.first_tap = stencil.offset({})[number] + least[number];
    axis.last_tap = stencil.offset(stencil.shape - Index3{1, 1, 1})[number] + most[number];
    axis.margin = margin[number];
    if (axis.first_tap != 0 || axis.last_tap != 0) axis.is_transformed = true, shape.packed = number;
  }
  shape.axes[shape.packed].is_transformed = true;

  for (const int number : {kZ, kY, kX}) {
    FourierAxis& axis = shape.axes[number];
    const Index cells = grid[number];
    const Rule rule = field.faces[number][0].rule;
    const bool wraps_rightly =
        rule == Rule::periodic && number != shape.packed && axis.margin == 0 && fft_length(cells) == cells;
    // Without a rule, nobody uses the results that reach beyond the grid.
    if (wraps_rightly || rule == Rule::none) {
      axis.end = axis.length = cells;
    } else {
      fit_length(axis, cells, {stays_zero(field, number, 0), stays_zero(field, number, 1)});
    }
    if (stencil.fft_block[number] > 0) {
      axis.step = stencil.fft_block[number];
      axis.length = axis.step + axis.last_tap;
      axis.blocks = (cells - axis.last_tap) / axis.step;
    }
    if (number == shape.packed) {
      axis.length = 2 * fft_length(ceil_div(axis.length, 2));
    } else if (axis.is_transformed) {
      axis.length = fft_length(axis.length);
    }
  }
  return shape;
}

std::optional<Index> source_of(Index cell, Index length, const std::array<Face, 2>& faces) {
  if (cell >= 0 && cell < length) return cell;
  const Rule rule = faces[cell < 0 ? 0 : 1].rule;
  if (rule == Rule::zero || rule == Rule::none) return std::nullopt;
  return rule == Rule::periodic ? wrap(cell, length) : Wall{0, fold_of(rule)}.source_index(cell, length);
}

}  // namespace fp64sim
