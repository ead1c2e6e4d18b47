// Small stencils, one step or several in a sweep. A block marches a tile along z; kernels/cuda/pipeline.hpp
// says what happens at each plane. A thread owns a patch of `rows` by two cells, and keeps what each of them
// will need again in a shift register. Neighbours in other patches come through shared memory, which is
// double-buffered: there is one barrier for each plane, however many steps are fused.
//
// Tiles overlap by a rim. What a thread computes there from beyond the tile is rubbish, and is never written.
//
// `Shape` has `threads_x`, `threads_y`, `rows`, `rim_y`, `rim_x`, the `slots` of a shift register, the shared
// `planes` and their `padding`, the numbers of `buffers` and `uniforms`, and the planes to `warm_up` and
// `drain`.
template <class Shape>
struct StreamArguments {
  gpu::Frame frame;
  gpu::March march;
  double* buffers[Shape::buffers + 1];
  double uniforms[Shape::uniforms + 1];
};

template <class Shape>
struct Patch {
  static constexpr int kThreads = Shape::threads_x * Shape::threads_y;
  static constexpr int kCells = 2 * Shape::rows;
  static constexpr int kWidth = 2 * Shape::threads_x, kHeight = Shape::rows * Shape::threads_y;
  // A shared plane is laid out [cell of the patch][thread], so a warp reads neighbouring words.
  static constexpr int kSharedHalf = Shape::planes * kCells * kThreads + 2 * Shape::padding;

  const StreamArguments<Shape>& arguments;
  int y, x;                  // of the first cell, from the box's first
  int z_begin, z_end;        // the planes to write
  int z;                     // the march's position
  int offsets[Shape::rows];  // of each row's pair in a plane, or of the nearest one that can be read
  unsigned written = 0;      // a bit for each cell that this thread writes
  unsigned inner = 0;        // and for each that is not beyond a wall
  int shared_read, shared_write;
  double slots[kCells][Shape::slots] = {};

  FP64SIM_INLINE explicit Patch(const StreamArguments<Shape>& launch) : arguments(launch) {
    const gpu::Frame& frame = arguments.frame;
    const gpu::March& march = arguments.march;
    const Tile tile = tile_number(frame, blockIdx.x);
    const int y_in_tile = threadIdx.x / Shape::threads_x * Shape::rows;
    const int x_in_tile = threadIdx.x % Shape::threads_x * 2;
    y = int(tile.y) * (kHeight - 2 * Shape::rim_y) - Shape::rim_y + y_in_tile;
    x = int(tile.x) * (kWidth - 2 * Shape::rim_x) - Shape::rim_x - march.shift + x_in_tile;
    z_begin = tile.z * march.chunk;
    z_end = least<int>(z_begin + march.chunk, frame.extent[0]);
    shared_read = Shape::padding + threadIdx.x;
    shared_write = shared_read + kSharedHalf;
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      const int row = cell / 2, column = cell % 2;
      offsets[row] = readable(1, y + row) * int(frame.stride[1]) + readable(2, x);
      const bool is_own = within(y_in_tile + row, Shape::rim_y, kHeight - Shape::rim_y) &&
                          within(x_in_tile + column, Shape::rim_x, kWidth - Shape::rim_x);
      const bool is_in_box = within(y + row, 0, frame.extent[1]) && within(x + column, 0, frame.extent[2]);
      written |= unsigned{is_own && is_in_box} << cell;
      inner |= unsigned{is_inner(1, y + row) && is_inner(2, x + column)} << cell;
    }
  }

  static FP64SIM_INLINE bool within(int i, int lo, int hi) { return lo <= i && i < hi; }

  FP64SIM_INLINE bool is_inner(int axis, int i) const {
    return within(i, arguments.march.inner_lo[axis], arguments.march.inner_hi[axis]);
  }

  FP64SIM_INLINE int readable(int axis, int i) const {
    return least(most(i, arguments.march.first_readable[axis]), arguments.march.last_readable[axis]);
  }

  FP64SIM_INLINE double* plane_of(int buffer, int channel, int plane) const {
    return arguments.buffers[buffer] +
           (channel * arguments.frame.channel + plane * arguments.frame.stride[0]);
  }

  template <class Level>
  struct Cell {
    using Value = double;

    Patch& patch;
    int number;
    unsigned inner;

    template <int index>
    FP64SIM_INLINE double uniform() const {
      return patch.arguments.uniforms[Level::first_uniform + index];
    }

    FP64SIM_INLINE Index global(int axis) const {
      const int place[3] = {patch.z - Level::lag, patch.y + number / 2, patch.x + number % 2};
      return patch.arguments.frame.lo[axis] + place[axis];
    }

    template <int axis>
    FP64SIM_INLINE double cell_index() const {
      return global(axis);
    }

    template <int axis>
    FP64SIM_INLINE double wrapped_index() const {
      return wrap_index(global(axis), patch.arguments.frame.shape[axis]);
    }

    template <int plane, int slot, int, int dy, int dx>
    FP64SIM_INLINE double load() const {
      constexpr int kBias = 64;  // patches, to divide only numbers that are not negative
      const int row = number / 2 + dy + kBias * Shape::rows, column = number % 2 + dx + kBias * 2;
      const int cell = row % Shape::rows * 2 + column % 2;
      const int patches_y = row / Shape::rows - kBias, patches_x = column / 2 - kBias;
      if (patches_y == 0 && patches_x == 0) return patch.slots[cell][slot];
      return shared_arena[patch.shared_read + (plane * kCells + cell) * kThreads +
                          patches_y * Shape::threads_x + patches_x];
    }

    template <int, int has_walls, int slot>
    FP64SIM_INLINE void store(double value) const {
      patch.slots[number][slot] = !has_walls || (inner >> number & 1) != 0 ? value : 0.0;
    }
  };

  // What is fetched is first used a plane later, which hides the wait for memory.
  template <int slot, int buffer, int channel, int lag, bool only_if_written>
  FP64SIM_INLINE void fetch() {
    if (only_if_written && (written == 0 || !within(z - lag, z_begin, z_end))) return;
    const double* plane = plane_of(buffer, channel, readable(0, z - lag));
#pragma unroll
    for (int row = 0; row < Shape::rows; ++row) {
      const double2 pair = *reinterpret_cast<const double2*>(plane + offsets[row]);
      slots[2 * row][slot] = pair.x;
      slots[2 * row + 1][slot] = pair.y;
    }
  }

  template <class Level>
  FP64SIM_INLINE void compute() {
    const unsigned inner_in_plane = is_inner(0, z - Level::lag) ? inner : 0;
#pragma unroll
    for (int number = 0; number < kCells; ++number) {
      Cell<Level> cell{*this, number, inner_in_plane};
      Level::body(cell);
    }
  }

  template <int slot, int buffer, int channel, int lag>
  FP64SIM_INLINE void write() const {
    double* plane = plane_of(buffer, channel, z - lag);
    const unsigned cells = within(z - lag, z_begin, z_end) ? written : 0;
#pragma unroll
    for (int row = 0; row < Shape::rows; ++row) {
      const double2 pair{slots[2 * row][slot], slots[2 * row + 1][slot]};
      if ((cells & cells >> 1) >> 2 * row & 1) *reinterpret_cast<double2*>(plane + offsets[row]) = pair;
    }
    if (((cells ^ cells >> 1) & 0x55555555) == 0) return;  // no edge of the box cuts a pair
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      if (cells >> cell & 1) plane[offsets[cell / 2] + cell % 2] = slots[cell][slot];
    }
  }

  template <int plane, int slot>
  FP64SIM_INLINE void publish() const {
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      shared_arena[shared_write + (plane * kCells + cell) * kThreads] = slots[cell][slot];
    }
  }

  FP64SIM_INLINE void advance() {
    if (Shape::planes > 0) __syncthreads();
    const int read = shared_read;
    shared_read = shared_write;
    shared_write = read;
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
#pragma unroll
      for (int slot = Shape::slots - 1; slot > 0; --slot) slots[cell][slot] = slots[cell][slot - 1];
    }
  }
};

template <class Shape>
FP64SIM_INLINE void run_stream(const StreamArguments<Shape>& arguments) {
  Patch<Shape> patch(arguments);
#pragma unroll 1
  for (patch.z = patch.z_begin - Shape::warm_up; patch.z < patch.z_end + Shape::drain;) {
#pragma unroll
    for (int i = 0; i < gpu::kMovesPerRound; ++i, ++patch.z) {
      Shape::move(patch);
      patch.advance();
    }
  }
}
