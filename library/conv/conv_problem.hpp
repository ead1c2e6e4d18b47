// A convolution layer as a problem on its coarse grid (conv_axis.hpp): one step of `output = weights(input) +
// bias`. The fields hold the arrays' phases, as a CellMap deals them out.
#pragma once

#include "engine/ir/problem.hpp"
#include "library/conv/conv_axis.hpp"

namespace fp64sim {

struct ConvLayer {
  std::vector<ConvAxis> axes;  // z, y, x
  int inputs = 1;              // the arrays' channels
  int outputs = 1;
  int groups = 1;
  bool is_transposed = false;
  Rule boundary = Rule::zero;
  std::vector<double> bias{};  // for each output. Without one it is -0, which leaves every bit as it is

  Index3 cells() const { return {axes[kZ].cells(), axes[kY].cells(), axes[kX].cells()}; }
  Index3 input_shape() const { return {axes[kZ].input(), axes[kY].input(), axes[kX].input()}; }
  Index3 output_shape() const { return {axes[kZ].output(), axes[kY].output(), axes[kX].output()}; }
  // The index of the input that stands for one in the padding, or none if that holds 0.
  std::optional<Index> source_of(int axis, Index index) const;
};

struct ConvProblem {
  static constexpr int kInput = 0, kOutput = 1;  // the fields

  // The weights are [z][y][x][in / groups][out]; for a transposed layer flipped, and [in][out / groups].
  ConvProblem(const ConvLayer& layer, Stencil weights);
  void use_fft(const ConvLayer& layer, const Index3& blocks);  // as in Stencil::fft_block
  // The coarse cells of the output that the grid gives, from its first on.
  void set_tile(const Index3& cells);

  const Stencil& stencil() const { return problem.stencils.front(); }
  bool is_by_fft() const { return stencil().method == Method::fft; }

  Problem problem;
  Index3 first_input{};        // the coarse cell of the input that the grid's first cell holds
  Index3 tile_unit{1, 1, 1};   // tiles whose shapes and corners are multiples of this all give the same bits
  bool seeks_factors = false;  // the method depends on whether the weights are an outer product
};

}  // namespace fp64sim
