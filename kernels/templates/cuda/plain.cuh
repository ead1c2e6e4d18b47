// The plain kernel, which can run any pass: a thread takes a cell and reads its neighbours through the cache.

template <class Pass>
struct PassArguments {
  gpu::Frame frame;
  gpu::Scalars scalars;
  double* buffers[Pass::buffers + 1];  // one more of each, since an array cannot be empty
  double uniforms[Pass::uniforms + 1];
};

// A convolution, with where its weights start in the module's table and its outputs among the pass's.
template <class Convolution, int weights_start, int outputs_start>
struct Placed : Convolution {
  static constexpr int first_weight = weights_start, first_output = outputs_start;
};

// A cell that reads and writes device memory. `place` counts from the box's first cell.
template <class Pass>
struct MemoryCell {
  using Value = double;

  const PassArguments<Pass>& arguments;
  Index place[3];

  FP64SIM_INLINE bool is_in_box() const {
    const gpu::Frame& frame = arguments.frame;
    return place[0] < frame.extent[0] && place[1] < frame.extent[1] && place[2] < frame.extent[2];
  }

  FP64SIM_INLINE double* address(int buffer, Tap tap) const {
    const gpu::Frame& frame = arguments.frame;
    const Index here = place[0] * frame.stride[0] + place[1] * frame.stride[1] + place[2];
    return arguments.buffers[buffer] + here +
           (tap.channel * frame.channel + tap.z * frame.stride[0] + tap.y * frame.stride[1] + tap.x);
  }

  template <int number>
  FP64SIM_INLINE double uniform() const {
    const bool is_on_device = number < Pass::derived && arguments.scalars.derived != nullptr;
    return is_on_device ? arguments.scalars.derived[number] : arguments.uniforms[number];
  }

  template <int axis>
  FP64SIM_INLINE double cell_index() const {
    return arguments.frame.lo[axis] + place[axis];
  }

  template <int axis>
  FP64SIM_INLINE double wrapped_index() const {
    return wrap_index(arguments.frame.lo[axis] + place[axis], arguments.frame.shape[axis]);
  }

  template <int buffer, int channel, int z, int y, int x>
  FP64SIM_INLINE double load() const {
    const double* value = address(buffer, {channel, z, y, x});
    if constexpr (Pass::wall_axis >= 0) {
      constexpr int axis = Pass::wall_axis;
      const Index ghost = arguments.frame.lo[axis] + place[axis];
      const Index source = source_index<Pass::fold>(ghost, arguments.frame.shape[axis]);
      value += (source - ghost) * arguments.frame.stride[axis];
    }
    return *value;
  }

  template <int number, int buffer, int channel>
  FP64SIM_INLINE void store(double value) const {
    *address(buffer, {channel, 0, 0, 0}) = value;
  }
};

// `Tables` has the pass's Placed `Convolutions`, the number of all their `outputs`, and `weight(i)`.
template <class Pass, class Tables, class Gathering>
struct PlainCell : MemoryCell<Pass> {
  Gathering& gathering;
  double sums[Tables::outputs + 1];

  template <class C>
  FP64SIM_INLINE void convolve() {
    constexpr int kUnrolled = C::outputs <= 32 ? C::outputs : 1;  // more would not fit in registers
    double* results = sums + C::first_output;
#pragma unroll kUnrolled
    for (int output = 0; output < C::outputs; ++output) results[output] = 0;
    int weight = C::first_weight;
#pragma unroll 1
    for (int row = 0; row < C::nz * C::ny; ++row) {
#pragma unroll 1
      for (int input = 0; input < C::inputs; ++input) {
        Tap tap = C::input(input);
        tap.z += row / C::ny * C::dz;
        tap.y += row % C::ny * C::dy;
        const double* values = this->address(C::buffer, tap);
#pragma unroll 4
        for (int x = 0; x < C::nx; ++x) {
          const double value = values[x * C::dx];
#pragma unroll kUnrolled
          for (int output = 0; output < C::outputs; ++output) {
            results[output] = op::fma(Tables::weight(weight++), value, results[output]);
          }
        }
      }
    }
  }

  template <class... Convolutions>
  FP64SIM_INLINE void convolve_all(List<Convolutions...>) {
    (convolve<Convolutions>(), ...);
  }

  template <int convolution, int output_of_pass>
  FP64SIM_INLINE double convolved() const {
    return sums[output_of_pass];
  }

  template <int number, Reduce how>
  FP64SIM_INLINE void accumulate(double value) {
    gathering.shares[number].template add<how>(value, gathering.words(number));
  }
};

// A block has the shape of a tile, which the host fits to the box. For totals, a few blocks take the tiles
// in turn, so that few have to merge their results.
//
// Along a kept axis a block stays in one layer of tiles, so that each thread adds to one index alone. Across
// z or y a tile is one cell thick, and its threads share their totals. Across x each thread has its own.
template <class Pass, class Tables, int copies_of_totals>
FP64SIM_INLINE void run_plain(const PassArguments<Pass>& arguments) {
  using Gathering = total::Gathering<Pass::accumulations, copies_of_totals>;
  constexpr int kept = Pass::kept_axis;
  if (has_stopped(arguments.scalars)) return;
  const gpu::Frame& frame = arguments.frame;
  Word* totals = arguments.scalars.totals;
  Index totals_apart = 1;
  if constexpr (kept >= 0) {
    const Index layer = blockIdx.x % frame.tiles[kept];
    totals += (frame.lo[kept] + (kept == 2 ? layer * blockDim.x + threadIdx.x : layer)) * gpu::kTotalWords;
    totals_apart = frame.shape[kept];
  }
  Gathering gathering(totals, (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x,
                      blockDim.z * blockDim.y * blockDim.x, totals_apart);
  const auto run_tile = [&](Tile tile) {
    PlainCell<Pass, Tables, Gathering> cell{
        {arguments,
         {Index{tile.z} * blockDim.z + threadIdx.z, Index{tile.y} * blockDim.y + threadIdx.y,
          Index{tile.x} * blockDim.x + threadIdx.x}},
        gathering};
    if (!cell.is_in_box()) return;
    cell.convolve_all(typename Tables::Convolutions());
    Pass::body(cell);
  };
  if constexpr (Pass::accumulations == 0) {
    run_tile(tile_number(frame, blockIdx.x));
  } else {
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < frame.all_tiles; number += gridDim.x) {
      if constexpr (kept < 0) {
        run_tile(tile_number(frame, number));
      } else {  // the blocks are a multiple of the layers
        const unsigned layer = number % frame.tiles[kept], rest = number / frame.tiles[kept];
        const unsigned inner = rest % frame.tiles[kept == 2 ? 1 : 2],
                       outer = rest / frame.tiles[kept == 2 ? 1 : 2];
        run_tile(kept == 0 ? Tile{layer, outer, inner}
                           : (kept == 1 ? Tile{outer, layer, inner} : Tile{outer, inner, layer}));
      }
    }
    gathering.finish();
  }
}
