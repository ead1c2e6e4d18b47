// A block transforms a tile of neighbouring lines, and its threads share the butterflies of each stage.
//
// The tile is in shared memory, or in device memory if one line is too long for that. Each case is a kernel
// of its own: a pointer that could be either would make every access a generic one, with a 64-bit address.

template <class Lines>
struct FourierArguments {
  Lines lines;
  Index tile_lines;
  double* room;  // for the tiles of lines that are too long for shared memory; otherwise null
};

struct BlockTile {
  using Number = double;
  using Complex = fp64sim::fourier::Complex<double>;
  static constexpr int kElementsInFlight = 4;  // for each thread, of two loads or more

  double* values;
  Index imaginary, step;
  Index first;  // of its first line, in each array
  unsigned count;
  Index stride, apart;
  Index row, column;  // of its first line, in their plane

  static FP64SIM_INLINE double fma(double a, double b, double c) { return op::fma(a, b, c); }
  static FP64SIM_INLINE double splat(double value) { return value; }
  FP64SIM_INLINE double* at(Index element, int line) const { return values + element * step + line; }
  FP64SIM_INLINE double* part(Index number, int line) const {
    return at(number >> 1, line) + (number & 1) * imaginary;
  }
  FP64SIM_INLINE double along_row(const double* table, int line) const { return table[column + line]; }
  FP64SIM_INLINE Index place(Index element, int line) const {
    return first + element * stride + line * apart;
  }

  template <class Work>
  FP64SIM_INLINE void each(Index outer, Index inner, Work work) const {
    const auto width = static_cast<unsigned>(inner), tasks = static_cast<unsigned>(outer) * width * count;
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < tasks; task += blockDim.x)
      work(task / count / width, task / count % width, task % count);
    __syncthreads();
  }

  // Neighbouring threads take neighbours in device memory, whether those are lines or elements. A thread
  // starts several fetches before it uses the first. Past the end it fetches the last element again, to need
  // no branch.
  template <int at_once = kElementsInFlight, class Fetch, class Use>
  FP64SIM_INLINE void each_fetched(Index length, Fetch fetch, Use use) const {
    const unsigned tasks = static_cast<unsigned>(length) * count;
    const unsigned run = stride == 1 ? static_cast<unsigned>(length) : count;
#pragma unroll 1
    for (unsigned task = threadIdx.x; task < tasks; task += at_once * blockDim.x) {
      unsigned elements[at_once], lines[at_once];
      decltype(fetch(0, 0)) fetched[at_once];
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        const unsigned own = least(task + i * blockDim.x, tasks - 1), slow = own / run,
                       fast = own - slow * run;
        elements[i] = stride == 1 ? fast : slow;
        lines[i] = stride == 1 ? slow : fast;
        fetched[i] = fetch(elements[i], lines[i]);
      }
#pragma unroll
      for (int i = 0; i < at_once; ++i) {
        if (task + i * blockDim.x < tasks) use(elements[i], lines[i], fetched[i]);
      }
    }
    __syncthreads();
  }

  FP64SIM_INLINE Complex read(const double* array, Index to_imaginary, Index element, int line) const {
    return {array[place(element, line)], array[place(element, line) + to_imaginary]};
  }

  template <class Put>
  FP64SIM_INLINE void load_each(const double* array, Index length, Put put) const {
    each_fetched<2 * kElementsInFlight>(
        length, [&](Index j, int line) { return array[place(j, line)]; }, put);
  }

  template <class Get>
  FP64SIM_INLINE void store_each(double* array, Index length, Get get) const {
    each_fetched<1>(length, get, [&](Index j, int line, double value) { array[place(j, line)] = value; });
  }

  FP64SIM_INLINE void load(const fp64sim::FourierLines& lines) const {
    each_fetched(
        lines.length, [&](Index j, int line) { return read(lines.from, lines.imaginary, j, line); },
        [&](Index j, int line, const Complex& z) {
          *at(j, line) = z.re;
          at(j, line)[imaginary] = z.im;
        });
  }

  // Nothing waits for a store.
  FP64SIM_INLINE void store(const fp64sim::FourierLines& lines) const {
    each_fetched<1>(
        lines.length,
        [&](Index j, int line) {
          return Complex{*at(j, line), at(j, line)[imaginary]};
        },
        [&](Index j, int line, const Complex& z) {
          lines.to[place(j, line)] = z.re;
          lines.to[place(j, line) + lines.imaginary] = z.im;
        });
  }
};

FP64SIM_INLINE const fp64sim::FourierLines& plane_of(const fp64sim::FourierLines& lines) { return lines; }
FP64SIM_INLINE const fp64sim::FourierLines& plane_of(const fp64sim::RealLines& real) { return real.lines; }
FP64SIM_INLINE Index elements_of(const fp64sim::FourierLines& lines) { return lines.length; }
FP64SIM_INLINE Index elements_of(const fp64sim::RealLines& real) {
  return real.lines.length + fp64sim::RealLines::kSpareElements;
}

template <class Tile>
FP64SIM_INLINE void transform_tile(const fp64sim::FourierLines& lines, const Tile& tile) {
  tile.load(lines);
  fp64sim::fourier::Transform<Tile>::run(lines, tile);
  tile.store(lines);
}

template <class Tile>
FP64SIM_INLINE void transform_tile(const fp64sim::RealLines& real, const Tile& tile) {
  fp64sim::fourier::RealTransform<Tile>::run(real, tile);
}

template <bool is_shared, class Lines>
FP64SIM_INLINE void transform_tiles(const FourierArguments<Lines>& arguments) {
  const fp64sim::FourierLines& lines = plane_of(arguments.lines);
  const Index elements = elements_of(arguments.lines);
  const Index across = (lines.count[1] + arguments.tile_lines - 1) / arguments.tile_lines;
  const Index step = arguments.tile_lines | 1;  // odd, so that a line's elements lie in different banks
  double* values = is_shared ? shared_arena : arguments.room + blockIdx.x * 2 * step * elements;
  Index number = blockIdx.x;
  do {  // only the blocks that have room in device memory are fewer than the tiles
    const Index row = number / across, column = number % across * arguments.tile_lines;
    const BlockTile tile{values,
                         step * elements,
                         step,
                         row * lines.apart[0] + column * lines.apart[1],
                         static_cast<unsigned>(least(arguments.tile_lines, lines.count[1] - column)),
                         lines.stride,
                         lines.apart[1],
                         row,
                         column};
    transform_tile(arguments.lines, tile);
  } while (!is_shared && (number += gridDim.x) < across * lines.count[0]);
}
