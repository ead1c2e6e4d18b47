// The forms of kernel, and what can be done to one. Each form comes out centred as SAME padding centres it.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

enum class Stagger { none, forward, backward };

// Central differences of an even order up to 16. They leave out an axis of one cell.
Stencil laplacian(const Grid& grid, int order);
Stencil derivative(const Grid& grid, int axis, int degree, int order, Stagger stagger);

// Its derivatives of these orders are taken per unit of `spacing`.
Stencil gaussian(const Real3& sigma_in_cells, const Index3& radius, const Index3& order = {},
                 const Real3& spacing = {1, 1, 1});
Stencil box_mean(const Index3& radius);
Stencil separable(std::array<std::vector<double>, 3> lines);
Stencil dense(std::span<const Index> shape, std::vector<double> weights);  // [z, y, x] or [z, y, x, in, out]
Stencil filled(std::span<const Index> shape, double weight);
Stencil adjoint(const Stencil& stencil);  // away from the walls

Stencil::Origin own_origin(const Stencil& stencil, int number);  // each tap is where it was

// Gives each tap a new offset along the axis, or drops it. Weights that meet are added.
Stencil with_taps_moved(const Stencil& stencil, int axis,
                        const std::function<std::optional<Index>(Index offset)>& new_offset);
// Of a separable kernel: the product of only some of its lines.
Stencil factors_along(const Stencil& stencil, const std::array<bool, 3>& axes);

Index3 same_padding_center(const Stencil& stencil);
void flip(Stencil& stencil);
// False if the weights into some output nearly cancel: their sum is under a thousandth of that of their
// sizes.
bool normalize(Stencil& stencil);
void scale(Stencil& stencil, double factor);

// Whether a separable kernel of this shape keeps only its factors.
bool is_too_wide_to_multiply_out(const Index3& shape);

Index non_zero_weights(const Stencil& stencil);
std::vector<double> weight_sums(const Stencil& stencil);  // over the taps, as [input][output]
double sum_of_sizes(const Stencil& stencil);
// 1 if the weights are even about the cell along the axis, -1 if they are odd, and else 0.
int parity(const Stencil& stencil, int axis);
// Those that have a weight between them, by output and then input. Every output is in at least one.
std::vector<ChannelPair> channel_pairs(const Stencil& stencil);

// The furthest that a tap lies from the cell along each axis, when the input is read `shift` away.
Index3 reach(const Stencil& stencil, const Index3& shift = {});

}  // namespace fp64sim
