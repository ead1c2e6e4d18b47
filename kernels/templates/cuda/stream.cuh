// Small stencils, one stage or several steps in a launch. A block marches a tile along z, and
// kernels/cuda/stream/pipeline.hpp says what happens at each plane. A thread owns a patch of `rows` by two
// cells, and keeps what each of them will need again in a shift register. Neighbours in other patches come
// through shared memory, which is double-buffered: there is one barrier for each plane, however many steps
// are fused.
//
// Tiles overlap by a rim. What a thread computes there from beyond the tile is rubbish, and is never written.
// In a 2D grid the host swaps z and y, so that a tile is a stretch of one row and marches along y.
//
// Most moves are far from the ends of the march and from any source or probe, and test for none of them. The
// others are `careful`. A long move is always careful, so that its code is there only once.
// stream.cpp prints `Shape`, and says what its numbers mean.
template <class Shape>
struct StreamArguments {
  gpu::Frame frame;
  gpu::Scalars scalars;
  gpu::March march;
  double* arrays[Shape::arrays];
  double uniforms[Shape::uniforms + 1];  // the sources' amounts are the last
  gpu::Points points[Shape::points + 1];
};

template <class Shape>
struct Patch {
  static constexpr int kThreads = Shape::threads_x * Shape::threads_y;
  static constexpr int kCells = 2 * Shape::rows;
  static constexpr int kWidth = 2 * Shape::threads_x, kHeight = Shape::rows * Shape::threads_y;
  // Shared memory holds the block's totals, the lists of ghosts, the ring, then two halves of planes. A plane
  // is laid out [cell of the patch][thread], so a warp reads neighbouring words.
  static constexpr int kGhosts = Shape::accumulations * Shape::copies_of_totals * gpu::kTotalWords;
  static constexpr int kRing = kGhosts + gpu::kListedGhostWords * Shape::listed_ghosts;
  static constexpr int kRingPlane = Shape::ring_fetches * kCells * kThreads;
  static constexpr int kPlanes = kRing + gpu::kMovesPerRound * kRingPlane + Shape::padding;
  static constexpr int kSharedHalf = Shape::planes * kCells * kThreads + 2 * Shape::padding;
  static constexpr int kAhead = Shape::ring_fetches > 0 ? gpu::kMovesPerRound - 1 : 0;

  const StreamArguments<Shape>& arguments;
  total::Gathering<Shape::accumulations, Shape::copies_of_totals> gathering;
  double derived_uniforms[Shape::derived + 1];
  int tile_y, tile_x;    // of the tile's first cell, from the box's first
  int z_begin, z_end;    // the planes to write
  int z;                 // the march's position
  int points_begin = 0;  // the planes in which the tile has sources or probes
  int points_end = 0;
  int offsets[Shape::rows];  // of each row's first cell in a plane, or of the nearest one that can be read
  int to_second_column;
  unsigned written = 0;  // a bit for each cell that this thread writes
  bool is_at_wall;       // the tile has ghosts
  bool is_cut;           // a wall runs through the patch
  int shared_read, shared_write;
  double slots[kCells][Shape::slots] = {};

  FP64SIM_INLINE explicit Patch(const StreamArguments<Shape>& launch)
      : arguments(launch), gathering(launch.scalars.totals, threadIdx.x, kThreads) {
    const gpu::Frame& frame = arguments.frame;
    const Tile tile = tile_number(frame, blockIdx.x);
    tile_y = int(tile.y) * Shape::own_y - Shape::rim_y;
    tile_x = int(tile.x) * Shape::own_x - Shape::rim_x - arguments.march.shift;
    z_begin = tile.z * arguments.march.chunk;
    z_end = least<int>(z_begin + arguments.march.chunk, frame.extent[0]);
    shared_read = kPlanes + threadIdx.x;
    shared_write = shared_read + kSharedHalf;
    is_at_wall = (Shape::has_walls(1) && (wall(1, 0) > tile_y || wall(1, 1) < tile_y + kHeight)) ||
                 (Shape::has_walls(2) && (wall(2, 0) > tile_x || wall(2, 1) < tile_x + kWidth));
    is_cut = (Shape::has_walls(1) &&
              (within(wall(1, 0) - y(), 1, Shape::rows) || within(wall(1, 1) - y(), 1, Shape::rows))) ||
             (Shape::has_walls(2) && (wall(2, 0) == x() + 1 || wall(2, 1) == x() + 1));
    to_second_column = readable(2, x() + 1) - readable(2, x());
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      const int row = y() + cell / 2, column = x() + cell % 2;
      offsets[cell / 2] = readable(1, row) * int(frame.stride[1]) + readable(2, x());
      const bool is_own = within(row - tile_y - Shape::rim_y, 0, Shape::own_y) &&
                          within(column - tile_x - Shape::rim_x, 0, Shape::own_x);
      written |= unsigned{is_own && within(row, 0, frame.extent[1]) && within(column, 0, frame.extent[2])}
                 << cell;
    }
#pragma unroll
    for (int i = 0; i < Shape::derived; ++i)
      derived_uniforms[i] = arguments.scalars.derived ? arguments.scalars.derived[i]
                                                      : arguments.uniforms[Shape::first_derived + i];
    find_planes_with_points();
  }

  static FP64SIM_INLINE bool within(int i, int lo, int hi) { return lo <= i && i < hi; }
  static FP64SIM_INLINE int modulo(int i, int period) { return (i % period + period) % period; }

  // All places count from the box's first cell. These two are the patch's first.
  FP64SIM_INLINE int y() const { return tile_y + threadIdx.x / Shape::threads_x * Shape::rows; }
  FP64SIM_INLINE int x() const { return tile_x + threadIdx.x % Shape::threads_x * 2; }

  // The grid's first cell, or the one past its last.
  FP64SIM_INLINE int wall(int axis, int side) const {
    return side * int(arguments.frame.shape[axis]) - int(arguments.frame.lo[axis]);
  }

  FP64SIM_INLINE int wrapped(int axis, int i) const {
    if (!Shape::wraps(axis) || within(i, wall(axis, 0), wall(axis, 1))) return i;
    return wall(axis, 0) + modulo(i - wall(axis, 0), arguments.frame.shape[axis]);
  }

  FP64SIM_INLINE int readable(int axis, int i) const {
    if (Shape::wraps(axis)) return wrapped(axis, i);
    return least(most(i, arguments.march.first_readable[axis]), arguments.march.last_readable[axis]);
  }

  FP64SIM_INLINE double* plane_of(int array, int channel, int plane) const {
    return arguments.arrays[array] + (channel * arguments.frame.channel + plane * arguments.frame.stride[0]);
  }

  FP64SIM_INLINE bool is_written(int lag) const { return within(z - lag, z_begin, z_end); }

  // Whether any move of the next round has to be careful.
  FP64SIM_INLINE bool needs_care() const {
    const int first = z - Shape::most_lag, end = z + gpu::kMovesPerRound + kAhead - Shape::least_lag;
    return first < arguments.march.quiet_begin || end > arguments.march.quiet_end ||
           (Shape::points > 0 && first < points_end && end > points_begin);
  }

  // What a level or a rule may ask about its cell.
  struct Place {
    const StreamArguments<Shape>& arguments;
    int place[3];

    template <int index>
    FP64SIM_INLINE double uniform() const {
      return arguments.uniforms[index];
    }

    template <int axis>
    FP64SIM_INLINE double cell_index() const {
      return int(arguments.frame.lo[axis]) + place[axis];
    }

    template <int axis>
    FP64SIM_INLINE double wrapped_index() const {
      const int index = int(arguments.frame.lo[axis]) + place[axis], length = arguments.frame.shape[axis];
      return within(index, 0, length) ? index : modulo(index, length);
    }
  };

  struct Cell : Place {
    Patch& patch;
    int number;
    int lag;

    template <int index>
    FP64SIM_INLINE double derived() const {
      return patch.derived_uniforms[index];
    }

    template <int slot, int dy, int dx, int plane>
    FP64SIM_INLINE double read() const {
      constexpr int kBias = 64;  // patches, to divide only numbers that are not negative
      const int row = number / 2 + dy + kBias * Shape::rows, column = number % 2 + dx + kBias * 2;
      const int cell = row % Shape::rows * 2 + column % 2;
      const int patches_y = row / Shape::rows - kBias, patches_x = column / 2 - kBias;
      if constexpr (slot >= 0) {
        if (patches_y == 0 && patches_x == 0) return patch.slots[cell][slot];
      }
      return shared_arena[patch.shared_read + (plane * kCells + cell) * kThreads +
                          patches_y * Shape::threads_x + patches_x];
    }

    template <int slot>
    FP64SIM_INLINE void push(double value) const {
      patch.slots[number][slot] = value;
    }

    template <int total, Reduce how>
    FP64SIM_INLINE void accumulate(double value) const {
      if ((patch.written >> number & 1) != 0 && patch.is_written(lag))
        patch.gathering.shares[total].template add<how>(value, patch.gathering.words(total));
    }
  };

  template <class Level>
  FP64SIM_INLINE void compute() {
#pragma unroll
    for (int number = 0; number < kCells; ++number) {
      Cell cell{{arguments, {z - Level::lag, y() + number / 2, x() + number % 2}}, *this, number, Level::lag};
      Level::body(cell);
    }
  }

  FP64SIM_INLINE double* in_ring(int phase, int fetch, int row) const {
    return shared_arena + kRing + phase * kRingPlane +
           ((fetch * Shape::rows + row) * kThreads + threadIdx.x) * 2;
  }

  // Without a ring, what is fetched goes to its slot and is first used a move later. With one, it is fetched
  // two moves before it enters its queue, and the wait for one plane is no wait for the next. A long move
  // uses it at once.
  template <int slot, int lag, int array, int channel, int number, bool only_if_written, bool careful>
  FP64SIM_INLINE void fetch(int phase) {
    if (only_if_written && (written == 0 || !is_written(lag - kAhead))) return;
    const double* plane =
        plane_of(array, channel, careful ? readable(0, z + kAhead - lag) : z + kAhead - lag);
#pragma unroll
    for (int row = 0; row < Shape::rows; ++row) {
      const double* pair = plane + offsets[row];
      if constexpr (Shape::ring_fetches > 0) {
        start_copy(in_ring((phase + kAhead) % gpu::kMovesPerRound, number, row), pair);
      } else if constexpr (Shape::pairs_are_aligned) {
        take_pair<slot>(row, pair);
      } else {
        slots[2 * row][slot] = pair[0];
        slots[2 * row + 1][slot] = pair[to_second_column];
      }
    }
  }

  template <int slot>
  FP64SIM_INLINE void take_pair(int row, const double* from) {
    const double2 pair = *reinterpret_cast<const double2*>(from);
    slots[2 * row][slot] = pair.x;
    slots[2 * row + 1][slot] = pair.y;
  }

  FP64SIM_INLINE void wait_for_ring() const {
    if constexpr (Shape::ring_fetches > 0) wait_for_copies<kAhead>();
  }

  // A thread takes only what it has copied itself, so this needs no barrier.
  template <int slot, int number>
  FP64SIM_INLINE void receive(int phase) {
#pragma unroll
    for (int row = 0; row < Shape::rows && Shape::ring_fetches > 0; ++row)
      take_pair<slot>(row, in_ring(phase, number, row));
  }

  template <int slot, int lag, int array, int channel>
  FP64SIM_INLINE void write() const {
    double* plane = plane_of(array, channel, z - lag);
    const unsigned cells = is_written(lag) ? written : 0;
    if constexpr (Shape::pairs_are_aligned) {
#pragma unroll
      for (int row = 0; row < Shape::rows; ++row) {
        const double2 pair{slots[2 * row][slot], slots[2 * row + 1][slot]};
        if ((cells & cells >> 1) >> 2 * row & 1) *reinterpret_cast<double2*>(plane + offsets[row]) = pair;
      }
      if (((cells ^ cells >> 1) & 0x55555555) == 0) return;  // no edge of the box cuts a pair
    }
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
      const int column = cell % 2 * (Shape::pairs_are_aligned ? 1 : to_second_column);
      if (cells >> cell & 1) plane[offsets[cell / 2] + column] = slots[cell][slot];
    }
  }

  template <int slot, int plane>
  FP64SIM_INLINE void show() const {
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell)
      shared_arena[shared_write + (plane * kCells + cell) * kThreads] = slots[cell][slot];
  }

  template <int slot, int plane>
  FP64SIM_INLINE void take_back() {
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell)
      slots[cell][slot] = shared_arena[shared_write + (plane * kCells + cell) * kThreads];
  }

  FP64SIM_INLINE void advance() {
    const int read = shared_read;
    shared_read = shared_write;
    shared_write = read;
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell) {
#pragma unroll
      for (int slot = Shape::slots - 1; slot > 0; --slot) slots[cell][slot] = slots[cell][slot - 1];
    }
    ++z;
  }

  // In stream_walls.cuh:
  template <int slot, int lag, class Along>
  FP64SIM_INLINE void fill_planes();
  template <int first, class Rows, class Columns>
  FP64SIM_INLINE void list_ghosts() const;
  template <int first, int count, class... Planes>
  FP64SIM_INLINE void fill_shared() const;

  // In stream_points.cuh:
  FP64SIM_INLINE void find_planes_with_points();
  template <int slot, int lag, class Visit>
  FP64SIM_INLINE void for_each_point(int first, int count, Visit visit);
  template <int slot, int lag, int first, int count>
  FP64SIM_INLINE void inject();
  template <int slot, int lag, int first, int count>
  FP64SIM_INLINE void sample();
};

template <class Shape, class Move>
FP64SIM_INLINE void run_stream(const StreamArguments<Shape>& arguments) {
  if (has_stopped(arguments.scalars)) return;
  Patch<Shape> patch(arguments);
  if (patch.is_at_wall) Move::list_ghosts(patch);
#pragma unroll 1
  for (patch.z = patch.z_begin - Shape::warm_up; patch.z < patch.z_end + Shape::drain;) {
    if (Shape::moves_per_round == 1 || patch.needs_care()) {
#pragma unroll 1
      for (int phase = 0; phase < Shape::moves_per_round; ++phase) {
        Move::template make<true>(patch, phase);
        patch.advance();
      }
      continue;
    }
    if constexpr (Shape::moves_per_round > 1) {
#pragma unroll
      for (int phase = 0; phase < Shape::moves_per_round; ++phase) {
        Move::template make<false>(patch, phase);
        patch.advance();
      }
    }
  }
  if constexpr (Shape::ring_fetches > 0) wait_for_copies<0>();
  if constexpr (Shape::accumulations > 0) patch.gathering.finish();
}
