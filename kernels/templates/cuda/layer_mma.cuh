// A layer on the FP64 tensor cores, as a product of matrices: cells by taps, times taps by outputs. A block
// takes 128 cells, from any rows, and one panel of `width` outputs. Each of its four warps has 32 of the
// cells. One mma is reported to round like a chain of FMAs in the taps' order, which the search checks.
//
// The taps come in slices of 16. While one slice is multiplied from shared memory, the next is on its way to
// registers, and from there it goes to a second place in shared memory. So a slice needs one barrier, and
// 16 (128 + width) loads serve 16 × 128 × width FMAs.
template <int width>
struct LayerTile {
  static constexpr int kCells = 128, kSlice = 16, kBlocks = width / 8;
  static constexpr int kPitch = kCells + 4;  // half a warp reads 4 cells of 4 taps, from different banks
  // A place holds the values by tap and cell, then the weights by block of 8 outputs, round of 4 taps and
  // lane. After both places come the cells' offsets.
  static constexpr int kWeights = kSlice * kPitch, kPlace = kWeights + kSlice * width;
  static_assert(kSlice * 8 == kCells, "each thread fetches one weight of each block");

  const fp64sim::LayerArguments& layer;
  const fp64sim::Panel& panel;
  double sums[2][kBlocks][4] = {};
  double values[kSlice] = {}, weights[kBlocks] = {};  // of the next slice

  // In an mma, a lane has two cells 8 apart and one tap; one weight; and two neighbouring sums of each cell.
  static FP64SIM_INLINE int own_cell() { return threadIdx.x / 32 * 32 + own_column(); }
  static FP64SIM_INLINE int own_column() { return threadIdx.x % 32 / 4; }
  static FP64SIM_INLINE int own_tap() { return threadIdx.x % 4; }
  static FP64SIM_INLINE Index* offsets() { return reinterpret_cast<Index*>(shared_arena + 2 * kPlace); }

  // A thread fetches all the values of one cell, and warp w the weights of round w. The taps that fill up the
  // last slice are +0 times -0, which changes no sum, not even a -0.
  FP64SIM_INLINE void fetch(const double* cell, const Index* taps, const double* table, int stride,
                            int count) {
#pragma unroll
    for (int tap = 0; tap < kSlice; ++tap) values[tap] = tap < count ? cell[taps[tap]] : 0.0;
    const int tap = threadIdx.x / 32 * 4 + own_tap();
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int output = 8 * block + own_column();
      weights[block] = tap < count && output < stride ? table[tap * stride + output] : -0.0;
    }
  }

  FP64SIM_INLINE void stage(double* place) const {
#pragma unroll
    for (int tap = 0; tap < kSlice; ++tap) place[tap * kPitch + threadIdx.x] = values[tap];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block)
      place[kWeights + block * kCells + threadIdx.x] = weights[block];
  }

  FP64SIM_INLINE void multiply(const double* place) {
#pragma unroll
    for (int round = 0; round < kSlice / 4; ++round) {
      const double* row = place + (4 * round + own_tap()) * kPitch + own_cell();
      const double cells[4] = {row[0], row[8], row[16], row[24]};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const double weight = place[kWeights + block * kCells + 32 * round + threadIdx.x % 32];
        multiply_add_16x8x4(sums[0][block], cells[0], cells[1], weight);
        multiply_add_16x8x4(sums[1][block], cells[2], cells[3], weight);
      }
    }
  }

  FP64SIM_INLINE void store(Index cells_left) const {
#pragma unroll
    for (int i = 0; i < 2 * kBlocks; ++i) {
      const int output = i / 2 * 8 + 2 * own_tap() + i % 2;
      if (output >= panel.outputs) break;
      const double bias = layer.biases[panel.first_output + output];
      double* channel = layer.output + (panel.first_output + output) * layer.channel;
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        const int cell = own_cell() + 8 * c;
        if (cell < cells_left)
          channel[offsets()[cell]] = op::add(sums[c / 2][i / 2][c % 2 * 2 + i % 2], bias);
      }
    }
  }

  FP64SIM_INLINE void run(Index first_cell) {
    const double* cell = layer.input + (offsets()[threadIdx.x] = offset_of(layer, first_cell + threadIdx.x));
    const Index* taps = layer.taps + panel.first_tap;
    const double* table = layer.weights + panel.first_weight;
    const int stride = panel.width;
    fetch(cell, taps, table, stride, least<Index>(panel.taps, kSlice));
    stage(shared_arena);
    __syncthreads();
    int place = 0;
#pragma unroll 1
    for (Index left = panel.taps; left > 0; left -= kSlice) {
      fetch(cell, taps += kSlice, table += kSlice * stride, stride, least<Index>(left - kSlice, kSlice));
      multiply(shared_arena + place);
      stage(shared_arena + (place = kPlace - place));
      __syncthreads();
    }
    store(cells_of(layer) - first_cell);
  }
};

template <int width>
FP64SIM_INLINE void run_layer_mma(const GpuLayerArguments& arguments) {
  if (has_stopped(arguments.scalars)) return;
  const fp64sim::LayerArguments& layer = arguments.layer;
  LayerTile<width>{layer, layer.panels[blockIdx.x % layer.panel_count]}.run(blockIdx.x / layer.panel_count *
                                                                            LayerTile<width>::kCells);
}
