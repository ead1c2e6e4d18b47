// A multi-channel convolution on the FP64 tensor cores. One mma takes 16 cells of a row through 4 taps into 8
// sums each. It is reported to round like a chain of FMAs in the taps' order, which the search checks.
//
// A block marches a tile along z, with one plane of every input in shared memory. That plane feeds all the
// output planes that it reaches, so a cell has nz × outputs sums: 27 for nine channels, which fill 32 columns
// far better than 9 would fill 16. The sums stay where they are, and the weights go round: output plane p has
// the columns of place p % nz. No sum is ever given a weight of 0 that the table does not have.
//
// `Shape` has the `rows` of a warp, the `warps` along y, the `groups` of warps that share the columns, and
// the `input_pitch` in shared memory.
template <class Pass, class Tables, class Shape, class C>
struct MmaTile {
  static constexpr int kWidth = 16, kHeight = Shape::rows * Shape::warps;
  static constexpr int kThreads = 32 * Shape::warps * Shape::groups;
  static constexpr int kStagedColumns = kWidth + (C::nx - 1) * C::dx;
  static constexpr int kStagedCells = (kHeight + (C::ny - 1) * C::dy) * kStagedColumns;
  static constexpr int kTaps = C::ny * C::inputs * C::nx, kRounds = (kTaps + 3) / 4;
  static constexpr int kSums = C::nz * C::outputs,
                       kBlocks = ((kSums + 7) / 8 + Shape::groups - 1) / Shape::groups;
  // Shared memory holds the inputs, a plane of results, then where each tap is.
  static constexpr int kResults = C::inputs * Shape::input_pitch;
  static constexpr int kResultPitch = kWidth + 1, kResultsPerOutput = kHeight * kResultPitch;

  struct Cell : MemoryCell<Pass> {
    const double* results;

    template <int convolution, int output>
    FP64SIM_INLINE double convolved() const {
      return results[output * kResultsPerOutput];
    }
  };

  const PassArguments<Pass>& arguments;
  Index corner[3];
  double sums[Shape::rows][kBlocks][4] = {};

  // A lane has two cells of a row, 8 apart, and one tap; one weight; and two neighbouring sums of each cell.
  static FP64SIM_INLINE int own_cell() { return threadIdx.x % 32 / 4; }
  static FP64SIM_INLINE int own_tap() { return threadIdx.x % 4; }
  static FP64SIM_INLINE int first_row() { return threadIdx.x / 32 % Shape::warps * Shape::rows; }
  static FP64SIM_INLINE int first_column() { return threadIdx.x / (32 * Shape::warps) * kBlocks * 8; }
  static FP64SIM_INLINE int* tap_places() {
    return reinterpret_cast<int*>(shared_arena + kResults + C::outputs * kResultsPerOutput);
  }

  FP64SIM_INLINE void find_taps() const {
    for (int i = threadIdx.x; i < 4 * kRounds; i += kThreads) {
      const int tap = least(i, kTaps - 1), x = tap % C::nx, input = tap / C::nx % C::inputs;
      tap_places()[i] =
          input * Shape::input_pitch + tap / (C::nx * C::inputs) * C::dy * kStagedColumns + x * C::dx;
    }
  }

  // Where the tile overhangs the box it reads the last cells again, for sums that nobody uses.
  FP64SIM_INLINE void stage(int plane) const {
    constexpr int kInputsAtOnce = least(C::inputs, 9);
    const Index* extent = arguments.frame.extent;
    const int last_row = least<Index>(kHeight, extent[1] - corner[1]) - 1 + (C::ny - 1) * C::dy;
    const int last_column = least<Index>(kWidth, extent[2] - corner[2]) - 1 + (C::nx - 1) * C::dx;
#pragma unroll 1
    for (int place = opaque(threadIdx.x); place < kStagedCells; place += kThreads) {
      const MemoryCell<Pass> cell{arguments,
                                  {corner[0] + plane, corner[1] + least(place / kStagedColumns, last_row),
                                   corner[2] + least(place % kStagedColumns, last_column)}};
#pragma unroll kInputsAtOnce
      for (int input = 0; input < C::inputs; ++input)
        shared_arena[input * Shape::input_pitch + place] = *cell.address(C::buffer, C::input(input));
    }
  }

  // The taps that fill up the last round are +0 times -0, which changes no sum, not even a -0.
  template <bool is_last>
  FP64SIM_INLINE void add_round(int round, const int (&first_weights)[kBlocks]) {
    const int tap = 4 * round + own_tap();
    const bool is_real = !is_last || tap < kTaps;
    const double* values = shared_arena + tap_places()[tap] + first_row() * kStagedColumns + own_cell();
    double weights[kBlocks];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block)
      weights[block] = is_real ? Tables::weight(first_weights[block] + tap * C::outputs) : -0.0;
#pragma unroll
    for (int row = 0; row < Shape::rows; ++row) {
      const double first = is_real ? values[row * kStagedColumns] : 0.0;
      const double second = is_real ? values[row * kStagedColumns + 8] : 0.0;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block)
        multiply_add_16x8x4(sums[row][block], first, second, weights[block]);
    }
  }

  FP64SIM_INLINE void add_plane(int plane) {
    int first_weights[kBlocks];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const int column = least(first_column() + 8 * block + own_cell(), kSums - 1);
      const int z = (plane + C::nz - column / C::outputs) % C::nz;
      first_weights[block] = z * kTaps * C::outputs + column % C::outputs;
    }
#pragma unroll 1
    for (int round = 0; round < kTaps / 4; ++round) add_round<false>(round, first_weights);
    if constexpr (kTaps % 4 != 0) add_round<true>(kRounds - 1, first_weights);
  }

  // The sums of this place are complete. They start again from +0, for the plane nz further on.
  FP64SIM_INLINE void hand_over(int place) {
    const int first_output = first_column() + 2 * own_tap() - place * C::outputs;
    double* results = shared_arena + kResults + first_row() * kResultPitch + own_cell();
#pragma unroll
    for (int i = 0; i < 4 * kBlocks; ++i) {
      const int output = first_output + i / 4 * 8 + i % 2;
      if (output < 0 || output >= C::outputs) continue;
#pragma unroll
      for (int row = 0; row < Shape::rows; ++row) {
        results[output * kResultsPerOutput + row * kResultPitch + i % 4 / 2 * 8] = sums[row][i / 4][i % 4];
        sums[row][i / 4][i % 4] = 0;
      }
    }
  }

  FP64SIM_INLINE void finish_plane(int plane) const {
#pragma unroll 1
    for (int i = opaque(threadIdx.x); i < kHeight * kWidth; i += kThreads) {
      Cell cell{{arguments, {corner[0] + plane, corner[1] + i / kWidth, corner[2] + i % kWidth}},
                shared_arena + kResults + i / kWidth * kResultPitch + i % kWidth};
      if (cell.is_in_box()) Pass::body(cell);
    }
  }

  FP64SIM_INLINE void run(int planes) {
    find_taps();
#pragma unroll 1
    for (int plane = 0; plane < planes + C::nz - 1; ++plane) {
      stage(plane);
      __syncthreads();
      add_plane(plane);
      hand_over((plane + 1) % C::nz);
      __syncthreads();
      if (plane >= C::nz - 1) finish_plane(plane - (C::nz - 1));
    }
  }
};

template <class Pass, class Tables, class Shape>
FP64SIM_INLINE void run_mma(const PassArguments<Pass>& arguments) {
  using Marching = MmaTile<Pass, Tables, Shape, typename Pass::Convolution0>;
  if (has_stopped(arguments.scalars)) return;
  const gpu::Frame& frame = arguments.frame;
  const Tile tile = tile_number(frame, blockIdx.x);
  const Index first = frame.extent[0] * tile.z / frame.tiles[0],
              end = frame.extent[0] * (tile.z + 1) / frame.tiles[0];
  Marching{arguments, {first, Index{tile.y} * Marching::kHeight, Index{tile.x} * Marching::kWidth}}.run(
      end - first);
}
