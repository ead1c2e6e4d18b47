// A layer: each thread keeps the sums of a few cells for one panel of outputs. Blocks that run side by side
// take the same cells, so they find each other's loads in the cache.

struct GpuLayerArguments {
  gpu::Frame frame;
  gpu::Scalars scalars;
  fp64sim::LayerArguments layer;
};

FP64SIM_INLINE Index cells_of(const fp64sim::LayerArguments& layer) {
  return layer.extent[0] * layer.extent[1] * layer.extent[2];
}

// Cells count through the box in storage order. Those past its end are the last one again.
FP64SIM_INLINE Index offset_of(const fp64sim::LayerArguments& layer, Index number) {
  const Index cell = least(number, cells_of(layer) - 1), row = cell / layer.extent[2];
  return row / layer.extent[1] * layer.plane + row % layer.extent[1] * layer.row + cell % layer.extent[2];
}

template <int width, int kCells>
FP64SIM_INLINE void run_panel(const fp64sim::LayerArguments& layer, const fp64sim::Panel& panel,
                              Index first_cell) {
  const Index cells = cells_of(layer);
  Index offsets[kCells];
#pragma unroll
  for (int c = 0; c < kCells; ++c) offsets[c] = offset_of(layer, first_cell + c * blockDim.x);
  double sums[width][kCells] = {};
#pragma unroll
  for (int c = 0; c < kCells; ++c) sums[0][c] = panel.start;
  const double* weights = layer.weights + panel.first_weight;
#pragma unroll 2
  for (Index tap = 0; tap < panel.taps; ++tap, weights += width) {
    const double* values = layer.input + layer.taps[panel.first_tap + tap];
#pragma unroll
    for (int c = 0; c < kCells; ++c) {
      const double value = values[offsets[c]];
#pragma unroll
      for (int o = 0; o < width; ++o) sums[o][c] = op::fma(weights[o], value, sums[o][c]);
    }
  }
#pragma unroll
  for (int i = 0; i < width * kCells; ++i) {
    const int o = i / kCells, c = i % kCells;
    if (o < panel.outputs && first_cell + c * blockDim.x < cells)
      layer.output[(panel.first_output + o) * layer.channel + offsets[c]] =
          op::add(sums[o][c], layer.biases[panel.first_output + o]);
  }
}

// A panel has `kPanel` outputs or one, and a thread has `kCells` cells.
template <int kPanel, int kCells>
FP64SIM_INLINE void run_layer(const GpuLayerArguments& arguments) {
  if (has_stopped(arguments.scalars)) return;
  const fp64sim::LayerArguments& layer = arguments.layer;
  const fp64sim::Panel panel = layer.panels[blockIdx.x % layer.panel_count];
  const Index first_cell = blockIdx.x / layer.panel_count * kCells * blockDim.x + threadIdx.x;
  panel.width == 1 ? run_panel<1, kCells>(layer, panel, first_cell)
                   : run_panel<kPanel, kCells>(layer, panel, first_cell);
}
