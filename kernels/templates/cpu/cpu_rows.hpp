// A layer whose panels have one output each, such as a filter. A block is a few rows of neighbouring vectors.
// Input row y is tap row y - r of output row r, so one load serves up to `rows` sums.

using fp64sim::BuiltInKernels;
using fp64sim::TapRows;

template <int rows, int width>
struct RowBlock {
  Vector sums[rows][width];

  FP64SIM_INLINE void compute(const LayerArguments& layer, const Panel& panel, const TapRows& shape,
                              const double* cells) {
    FP64SIM_UNROLLED for (int i = 0; i < rows * width; ++i) sums[i / width][i % width] =
        panel.start - Vector{};
    const Index* taps = layer.taps + panel.first_tap;
    const double* weights = layer.weights + panel.first_weight;
    const Index length = shape.length;
    if constexpr (rows == 1) {
      add<0, 1>(cells, taps, weights, length);
    } else {
      static_assert(rows == 3);
      for (Index plane = 0; plane < shape.planes; ++plane, taps += shape.rows * length) {
        const double* row = cells;
        add<0, 1>(row, taps, weights, length);
        add<0, 2>(row += layer.row, taps, weights += length, length);
        for (Index y = 2; y < shape.rows; ++y) add<0, 3>(row += layer.row, taps, weights += length, length);
        add<1, 3>(row += layer.row, taps, weights += length, length);
        add<2, 3>(row + layer.row, taps, weights + length, length);
      }
    }
  }

  template <int first_row, int end_row>
  FP64SIM_INLINE void add(const double* row, const Index* taps, const double* weights, Index length) {
    _Pragma("GCC unroll 1") for (Index tap = 0; tap < length; ++tap) {
      Vector held[rows];
      FP64SIM_UNROLLED for (int r = first_row; r < end_row; ++r) held[r] =
          weights[tap - r * length] - Vector{};
      FP64SIM_UNROLLED for (int v = 0; v < width; ++v) {
        const Vector value = load_vector(row + taps[tap] + v * kLanes);
        FP64SIM_UNROLLED for (int r = first_row; r < end_row; ++r) sums[r][v] =
            rows == 1 ? op::fma(held[r], value, sums[r][v]) : fma_in_place(held[r], value, sums[r][v]);
      }
    }
  }

  FP64SIM_INLINE void store(double* to, Index apart, double bias, Index first_row, Index cells) const {
    FP64SIM_UNROLLED for (int r = 0; r < rows; ++r, to += apart) {
      if (r < first_row) continue;
      if (cells >= width * kLanes) {
        FP64SIM_UNROLLED for (int v = 0; v < width; ++v) store_vector(to + v * kLanes, sums[r][v] + bias);
        continue;
      }
      FP64SIM_UNROLLED for (int v = 0; v < width; ++v) {
        if (cells > v * kLanes) store_some(to + v * kLanes, sums[r][v] + bias, cells - v * kLanes);
      }
    }
  }
};

// The last rows' block moves back to end with the box, and stores only those.
template <int rows, int width>
__attribute__((noinline)) void run_blocks(const LayerArguments layer, const TapRows shape, Index begin,
                                          Index end) {
  const Index across = (layer.extent[2] + width * kLanes - 1) / (width * kLanes);
  const Index down = (layer.extent[1] + rows - 1) / rows;
  Index x = begin % across * width * kLanes, y = begin / across % down * rows;
  Index z = begin / across / down % layer.extent[0];
  const Panel* panel = layer.panels + begin / across / down / layer.extent[0];
  for (Index left = end - begin; left > 0;) {
    const Index back = y + rows > layer.extent[1] ? y + rows - layer.extent[1] : 0;
    const Index offset = z * layer.plane + (y - back) * layer.row;
    double* output = layer.output + panel->first_output * layer.channel + offset;
    const double bias = layer.biases[panel->first_output];
    for (; x < layer.extent[2] && left > 0; x += width * kLanes, --left) {
      RowBlock<rows, width> block;
      block.compute(layer, *panel, shape, layer.input + offset + x);
      block.store(output + x, layer.row, bias, back, layer.extent[2] - x);
    }
    x = 0;
    if ((y += rows) >= layer.extent[1]) y = 0, ++z;
    if (z == layer.extent[0]) z = 0, ++panel;
  }
}

// Blocks count through each panel's box in storage order.
void run_rows(const LayerArguments& layer, const TapRows& shape, Index begin, Index end) {
  shape.rows > 1
      ? run_blocks<BuiltInKernels::kSharingRows, BuiltInKernels::kSharingVectors>(layer, shape, begin, end)
      : run_blocks<1, BuiltInKernels::kLoneRowVectors>(layer, shape, begin, end);
}
