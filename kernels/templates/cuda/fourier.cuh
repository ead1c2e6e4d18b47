// A block transforms a tile of neighbouring lines, and its threads share the butterflies of each stage.

struct FourierArguments {
  fp64sim::FourierLines lines;
  Index tile_lines;
  double* room;  // for the tiles of lines that are too long for shared memory; otherwise null
};

struct SharedTile {
  using Number = double;

  double* values;
  Index imaginary, step;
  Index first;  // of its first line, in each array
  unsigned count;
  Index stride, apart;

  static FP64SIM_INLINE double fma(double a, double b, double c) { return op::fma(a, b, c); }
  static FP64SIM_INLINE double splat(double value) { return value; }
  FP64SIM_INLINE double* at(Index element, int line) const { return values + element * step + line; }
  FP64SIM_INLINE Index place(Index element, int line) const {
    return first + element * stride + line * apart;
  }

  template <class Work>
  FP64SIM_INLINE void each(Index outer, Index inner, Work work) const {
    const auto width = static_cast<unsigned>(inner), tasks = static_cast<unsigned>(outer) * width * count;
    for (unsigned task = threadIdx.x; task < tasks; task += blockDim.x)
      work(task / count / width, task / count % width, task % count);
    __syncthreads();
  }

  // Neighbouring threads take neighbours in memory, whether those are lines or elements.
  template <class Work>
  FP64SIM_INLINE void each_in_memory_order(Index length, Work work) const {
    const auto elements = static_cast<unsigned>(length);
    for (unsigned task = threadIdx.x; task < elements * count; task += blockDim.x)
      stride == 1 ? work(task % elements, task / elements) : work(task / count, task % count);
    __syncthreads();
  }

  FP64SIM_INLINE fp64sim::fourier::Complex<double> read(const double* array, Index to_imaginary,
                                                        Index element, int line) const {
    return {array[place(element, line)], array[place(element, line) + to_imaginary]};
  }
};

FP64SIM_INLINE void transform_tiles(const FourierArguments& arguments) {
  const fp64sim::FourierLines& lines = arguments.lines;
  const Index across = (lines.count[1] + arguments.tile_lines - 1) / arguments.tile_lines;
  const Index step = arguments.tile_lines | 1;  // odd, so that a line's elements lie in different banks
  double* values =
      arguments.room == nullptr ? shared_arena : arguments.room + blockIdx.x * 2 * step * lines.length;
  for (Index number = blockIdx.x; number < across * lines.count[0]; number += gridDim.x) {
    const Index first_line = number % across * arguments.tile_lines;
    const SharedTile tile{values,
                          step * lines.length,
                          step,
                          number / across * lines.apart[0] + first_line * lines.apart[1],
                          static_cast<unsigned>(least(arguments.tile_lines, lines.count[1] - first_line)),
                          lines.stride,
                          lines.apart[1]};
    tile.each_in_memory_order(lines.length, [&](Index j, int line) {
      *tile.at(j, line) = lines.from[tile.place(j, line)];
      tile.at(j, line)[tile.imaginary] = lines.from[tile.place(j, line) + lines.imaginary];
    });
    fp64sim::fourier::Transform<SharedTile>::run(lines, tile);
    tile.each_in_memory_order(lines.length, [&](Index j, int line) {
      lines.to[tile.place(j, line)] = *tile.at(j, line);
      lines.to[tile.place(j, line) + lines.imaginary] = tile.at(j, line)[tile.imaginary];
    });
  }
}
