// Table convolutions at the FMA rate. A block stages one plane of every input in shared memory at a time.
// A thread keeps the sums of a few planes, a run of cells and a group of outputs in registers, so that each
// value it reads feeds many FMAs. The loops over planes, rows and inputs stay rolled.
//
// Half a warp lies along y, and rows have an odd pitch: no two lanes meet in a bank. The sums then go through
// shared memory, so that the rest of the pass runs along x, with coalesced loads and stores.
//
// `Shape` has the tile's `width`, `height` and `planes`, a thread's `cells`, the `groups` that share the
// outputs, and where the `results` start in shared memory.
template <class Pass, class Tables, class Shape>
struct ConvolutionTile {
  static constexpr int kGroupThreads = Shape::width / Shape::cells * Shape::height;
  static constexpr int kThreads = kGroupThreads * Shape::groups;
  static constexpr int kResultPitch = Shape::width + 1;
  static constexpr int kResultsPerOutput = Shape::planes * Shape::height * kResultPitch;

  template <class C>
  struct Staging {
    static constexpr int columns = Shape::width + (C::nx - 1) * C::dx;
    static constexpr int rows = Shape::height + (C::ny - 1) * C::dy;
    static constexpr int pitch = columns | 1;
  };

  struct Cell : MemoryCell<Pass> {
    const double* results;

    template <int convolution, int output_of_pass>
    FP64SIM_INLINE double convolved() const {
      return results[output_of_pass * kResultsPerOutput];
    }
  };

  const PassArguments<Pass>& arguments;
  Index corner[3];

  // Where the tile overhangs the box it reads the last cells again, for sums that nobody uses.
  template <class C>
  FP64SIM_INLINE void stage(int plane) const {
    using S = Staging<C>;
    // Unrolled whole, this also lets the compiler hold the weights in uniform registers.
    constexpr int kPlaces = (S::rows * S::columns + kThreads - 1) / kThreads;
    constexpr int kInputsAtOnce = least(C::inputs, 12);
    constexpr int kPlacesAtOnce = kPlaces * C::inputs <= 64 ? kPlaces : 12 / kInputsAtOnce;
    const Index* extent = arguments.frame.extent;
    const Index z = least<Index>(corner[0] + plane * C::dz, extent[0] - 1 + (C::nz - 1) * C::dz);
    const int last_row = least<Index>(Shape::height, extent[1] - corner[1]) - 1 + (C::ny - 1) * C::dy;
    const int last_column = least<Index>(Shape::width, extent[2] - corner[2]) - 1 + (C::nx - 1) * C::dx;
#pragma unroll kPlacesAtOnce
    for (int first = 0; first < S::rows * S::columns; first += kThreads) {
      const int place = first + threadIdx.x, row = place / S::columns, column = place % S::columns;
      const MemoryCell<Pass> cell{
          arguments, {z, corner[1] + least(row, last_row), corner[2] + least(column, last_column)}};
#pragma unroll kInputsAtOnce
      for (int input = 0; input < C::inputs; ++input) {
        const double value = *cell.address(C::buffer, C::input(input));
        if (row < S::rows) shared_arena[(input * S::rows + row) * S::pitch + column] = value;
      }
    }
  }

  template <class C, int outputs>
  static FP64SIM_INLINE void add_row(const double* values, int weight, int weights_per_plane, int plane,
                                     double (&sums)[Shape::planes][outputs][Shape::cells]) {
    double window[Shape::cells + (C::nx - 1) * C::dx];
#pragma unroll
    for (int i = 0; i < Shape::cells + (C::nx - 1) * C::dx; ++i) window[i] = values[i];
#pragma unroll
    for (int z = 0; z < Shape::planes; ++z) {
      if (Shape::planes > 1 && (plane < z || plane - z >= C::nz)) continue;
#pragma unroll
      for (int x = 0; x < C::nx; ++x) {
#pragma unroll
        for (int output = 0; output < outputs; ++output) {
          const double w = Tables::weight(weight + (plane - z) * weights_per_plane + x * C::outputs + output);
#pragma unroll
          for (int cell = 0; cell < Shape::cells; ++cell) {
            sums[z][output][cell] = op::fma(w, window[cell + x * C::dx], sums[z][output][cell]);
          }
        }
      }
    }
  }

  template <class C>
  FP64SIM_INLINE void convolve() const {
    using S = Staging<C>;
    constexpr int kOutputs = (C::outputs + Shape::groups - 1) / Shape::groups;
    constexpr int kWeightsPerRow = C::nx * C::outputs;
    const int y = threadIdx.x % Shape::height;
    const int x = threadIdx.x % kGroupThreads / Shape::height * Shape::cells;
    const int first_output = Shape::groups == 1 ? 0 : threadIdx.x / kGroupThreads * kOutputs;

    double sums[Shape::planes][kOutputs][Shape::cells] = {};
#pragma unroll 1
    for (int plane = 0; plane < C::nz + Shape::planes - 1; ++plane) {
      stage<C>(plane);
      __syncthreads();
#pragma unroll 1
      for (int row = 0; row < C::ny; ++row) {
#pragma unroll 1
        for (int input = 0; input < C::inputs; ++input) {
          add_row<C, kOutputs>(shared_arena + (input * S::rows + y + row * C::dy) * S::pitch + x,
                               C::first_weight + (row * C::inputs + input) * kWeightsPerRow + first_output,
                               C::ny * C::inputs * kWeightsPerRow, plane, sums);
        }
      }
      __syncthreads();
    }

#pragma unroll
    for (int output = 0; output < kOutputs; ++output) {
      if (first_output + output >= C::outputs) break;
      double* results =
          shared_arena + Shape::results + (C::first_output + first_output + output) * kResultsPerOutput;
#pragma unroll
      for (int i = 0; i < Shape::planes * Shape::cells; ++i) {
        const int z = i / Shape::cells, cell = i % Shape::cells;
        results[(z * Shape::height + y) * kResultPitch + x + cell] = sums[z][output][cell];
      }
    }
  }

  template <class... Convolutions>
  FP64SIM_INLINE void run(List<Convolutions...>) const {
    (convolve<Convolutions>(), ...);
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < Shape::planes * Shape::height * Shape::width; i += kThreads) {
      const int row = i / Shape::width, x = i % Shape::width;
      Cell cell{
          {arguments, {corner[0] + row / Shape::height, corner[1] + row % Shape::height, corner[2] + x}},
          shared_arena + Shape::results + row * kResultPitch + x};
      if (cell.is_in_box()) Pass::body(cell);
    }
  }
};

template <class Pass, class Tables, class Shape>
FP64SIM_INLINE void run_convolutions(const PassArguments<Pass>& arguments) {
  if (has_stopped(arguments.scalars)) return;
  const Tile tile = tile_number(arguments.frame, blockIdx.x);
  ConvolutionTile<Pass, Tables, Shape>{
      arguments, {Index{tile.z} * Shape::planes, Index{tile.y} * Shape::height, Index{tile.x} * Shape::width}}
      .run(typename Tables::Convolutions());
}
