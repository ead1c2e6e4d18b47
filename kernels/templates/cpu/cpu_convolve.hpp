// A table of weights applied to a strip of `rows` rows and `width` vectors, with the sums in registers.
// Most loops over the taps stay rolled: unrolled, they overflow the instruction cache and take seconds to
// compile.
//
// `Style` has the `registers` that sums may take, the longest row of taps that is `unrolled`, and the place
// in the storage order of each of the table's `axes`.

template <class Convolution, class Style, int outputs, int rows, int width>
class Strip {
 public:
  // `weights` points at the first of this strip's outputs. `results` is [output][row][vector].
  static FP64SIM_INLINE void compute(const double* cell, const double* weights, const Arguments& at,
                                     Vector* results, int output_stride) {
    Vector sums[rows][outputs][width] = {};
    _Pragma("GCC unroll 1") for (int z = 0; z < C::nz; ++z, weights += C::ny * kRowWeights) {
      const double* plane = cell + z * C::dz * stride<0>(at);
      // Input row y is tap y - r of output row r, so one load serves up to `rows` sums.
      ramp<0, rows - 1>(sums, plane, weights, at);
      _Pragma("GCC unroll 1") for (int y = rows - 1; y < C::ny; ++y)
          add_row<0, rows>(sums, plane, weights, at, y);
      ramp<C::ny, C::ny + rows - 1>(sums, plane, weights, at);
    }
    FP64SIM_UNROLLED for (int r = 0; r < rows; ++r) {
      FP64SIM_UNROLLED for (int o = 0; o < outputs; ++o) {
        FP64SIM_UNROLLED for (int v = 0; v < width; ++v) results[o * output_stride + r * width + v] =
            sums[r][o][v];
      }
    }
  }

 private:
  using C = Convolution;
  using Sums = Vector[rows][outputs][width];
  static constexpr int kRowWeights = C::inputs * C::nx * C::outputs;
  static constexpr bool kUnrollsRow =
      C::inputs == 1 && C::outputs == 1 && C::nx <= Style::unrolled && Style::axes[2] == 2 && width > 1;

  template <int axis>
  static FP64SIM_INLINE Index stride(const Arguments& at) {
    return Style::axes[axis] == 0 ? at.plane : (Style::axes[axis] == 1 ? at.row : 1);
  }

  // The input rows that only some output rows need.
  template <int y, int end>
  static FP64SIM_INLINE void ramp(Sums& sums, const double* plane, const double* weights,
                                  const Arguments& at) {
    if constexpr (y < end) {
      add_row<(y < C::ny ? 0 : y - C::ny + 1), (y < rows ? y + 1 : rows)>(sums, plane, weights, at, y);
      ramp<y + 1, end>(sums, plane, weights, at);
    }
  }

  template <int first_row, int end_row>
  static FP64SIM_INLINE void add_row(Sums& sums, const double* plane, const double* weights,
                                     const Arguments& at, int y) {
    const double* row = plane + y * C::dy * stride<1>(at);
    weights += y * kRowWeights;
    // Rolled, each load strides by a channel, and strides near a multiple of 64 MiB are slow on Zen 3.
    if constexpr (C::inputs <= 16 && width > 1) {
      FP64SIM_UNROLLED for (int input = 0; input < C::inputs; ++input)
          add_input<first_row, end_row>(sums, row, weights, at, input);
    } else {
      _Pragma("GCC unroll 1") for (int input = 0; input < C::inputs; ++input)
          add_input<first_row, end_row>(sums, row, weights, at, input);
    }
  }

  template <int first_row, int end_row>
  static FP64SIM_INLINE void add_input(Sums& sums, const double* row, const double* weights,
                                       const Arguments& at, int input) {
    const Tap tap = C::input(input);
    const double* values = row + tap.channel * at.channel + tap.z * at.plane + tap.y * at.row + tap.x;
    weights += input * C::nx * C::outputs;
    // There are more rows than the hardware's prefetcher can follow.
    FP64SIM_UNROLLED for (int line = 0; line < width * kLanes; line += kLine)
        __builtin_prefetch(values + 2 * width * kLanes + kLine + line, 0, 2);
    if constexpr (kUnrollsRow) {
      add_taps<first_row, end_row, 0>(sums, values - tap.x, weights);
    } else if constexpr (C::nx <= 3) {
      FP64SIM_UNROLLED for (int x = 0; x < C::nx; ++x)
          add_tap<first_row, end_row>(sums, values + x * C::dx * stride<2>(at), weights + x * C::outputs);
    } else {
      _Pragma("GCC unroll 1") for (int x = 0; x < C::nx; ++x)
          add_tap<first_row, end_row>(sums, values + x * C::dx * stride<2>(at), weights + x * C::outputs);
    }
  }

  // Whichever are fewer, the weights or the values, wait in registers while the others pass through one.
  template <int first_row, int end_row>
  static FP64SIM_INLINE void add_tap(Sums& sums, const double* values, const double* weights) {
    constexpr int count = (end_row - first_row) * outputs;
    constexpr bool hold_weights = count < width;
    FP64SIM_UNROLLED for (int i = 0; i < count * width; ++i) {
      const int v = hold_weights ? i / count : i % width;
      const int w = hold_weights ? i % count : i / width;
      const int r = first_row + w / outputs;
      const int o = w % outputs;
      sums[r][o][v] = op::fma(op::splat<Vector>(weights[o - r * kRowWeights]),
                              load_vector(values + v * kLanes), sums[r][o][v]);
    }
  }

  // The taps from `x` on. The compiler makes each aligned load once for the whole row.
  template <int first_row, int end_row, int x>
  static FP64SIM_INLINE void add_taps(Sums& sums, const double* aligned, const double* weights) {
    if constexpr (x < C::nx) {
      Vector held[rows];
      hold<first_row, end_row, x>(held, weights);
      FP64SIM_UNROLLED for (int v = 0; v < width; ++v) {
        const Vector value = load_shifted<C::input(0).x + x * C::dx>(aligned + v * kLanes);
        FP64SIM_UNROLLED for (int r = first_row; r < end_row; ++r) sums[r][0][v] =
            fma_in_place(held[r], value, sums[r][0][v]);
      }
      add_taps<first_row, end_row, x + 1>(sums, aligned, weights);
    }
  }

  template <int row, int end_row, int x>
  static FP64SIM_INLINE void hold(Vector (&held)[rows], const double* weights) {
    held[row] = splat_here<x - row * kRowWeights>(weights);
    if constexpr (row + 1 < end_row) hold<row + 1, end_row, x>(held, weights);
  }
};

// All outputs of one convolution, as many at a time as the registers allow.
template <class C, class Style, int rows, int width>
__attribute__((noinline)) void convolve(const double* cell, const double* weights, const Arguments& at,
                                        Vector* results) {
  constexpr int together = C::dy == 1 && C::ny >= rows && Style::axes[1] == 1 ? rows : 1;
  constexpr int most = Style::registers / (together * width);
  constexpr int rounds = (C::outputs + most - 1) / most;
  constexpr int outputs = (C::outputs + rounds - 1) / rounds;
  constexpr int stride = rows * width;
  for (int r = 0; r < rows; r += together, cell += together * at.row, results += together * width) {
    int o = 0;
    _Pragma("GCC unroll 1") for (; o + outputs <= C::outputs; o += outputs) {
      Strip<C, Style, outputs, together, width>::compute(cell, weights + o, at, results + o * stride, stride);
    }
    if constexpr (C::outputs % outputs != 0) {
      Strip<C, Style, C::outputs % outputs, together, width>::compute(cell, weights + o, at,
                                                                      results + o * stride, stride);
    }
  }
}
