// Transforms eight neighbouring lines at a time, one in each lane, in a copy that stays in the nearest cache.

using fp64sim::FourierLines;
using fp64sim::RealLines;
using fp64sim::fourier::Complex;

constexpr int kVectors = kLine / kLanes;

template <int... lanes>
struct Lanes {};

// Exchanges the upper `width` lanes of each stretch of `a` with the lower ones of `b`.
template <int width, int... i>
FP64SIM_INLINE void exchange(Vector& a, Vector& b, Lanes<i...>) {
#if __has_builtin(__builtin_shufflevector)
  const Vector low = __builtin_shufflevector(a, b, (i & width ? kLanes + i - width : i)...);
  b = __builtin_shufflevector(a, b, (i & width ? kLanes + i : i + width)...);
#else
  const Vector low = __builtin_shuffle(a, b, Integers{(i & width ? kLanes + i - width : i)...});
  b = __builtin_shuffle(a, b, Integers{(i & width ? kLanes + i : i + width)...});
#endif
  a = low;
}

template <int width = 1>
FP64SIM_INLINE void transpose(Vector (&rows)[kLanes]) {
#if defined(__AVX512F__)
  constexpr Lanes<0, 1, 2, 3, 4, 5, 6, 7> all;
#elif defined(__AVX2__)
  constexpr Lanes<0, 1, 2, 3> all;
#else
  constexpr Lanes<0, 1> all;
#endif
  FP64SIM_UNROLLED for (int row = 0; row < kLanes; ++row) {
    if ((row & width) == 0) exchange<width>(rows[row], rows[row + width], all);
  }
  if constexpr (2 * width < kLanes) transpose<2 * width>(rows);
}

struct VectorTile {
  using Number = Vector;
  static constexpr Index imaginary = kVectors, step = 2 * kVectors;

  Vector* values;
  Index first;  // of its first line, in each array
  Index count;  // of its lines
  Index stride, apart;
  Index row, column;  // of its first line, in their plane

  static FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { return op::fma(a, b, c); }
  static FP64SIM_INLINE Vector splat(double value) { return value - Vector{}; }
  FP64SIM_INLINE Vector* at(Index element, int line) const { return values + element * step + line; }
  FP64SIM_INLINE Vector* part(Index number, int line) const { return values + number * kVectors + line; }
  FP64SIM_INLINE Vector along_row(const double* table, int line) const {
    return load_vector(table + column + line * kLanes);
  }

  template <class Work>
  FP64SIM_INLINE void each(Index outer, Index inner, Work work) const {
    for (Index i = 0; i < outer; ++i) {
      for (Index j = 0; j < inner; ++j) {
        FP64SIM_UNROLLED for (int line = 0; line < kVectors; ++line) work(i, j, line);
      }
    }
  }

  template <class Fetch, class Use>
  FP64SIM_INLINE void each_fetched(Index length, Fetch fetch, Use use) const {
    each(1, length, [&](Index, Index j, int line) { use(j, line, fetch(j, line)); });
  }

  // The lines of the tile after next are fetched meanwhile. Spare lanes get some other line.
  FP64SIM_INLINE Vector load(const double* array, Index element, int line) const {
    const double* start = array + first + element * stride;
    if (apart != 1) {
      return each_lane(
          [&](int lane) { return start[line * kLanes + lane < count ? (line * kLanes + lane) * apart : 0]; });
    }
    if (line == 0) __builtin_prefetch(start + 2 * kLine, 0, 2);
    return load_vector(start + line * kLanes);
  }

  FP64SIM_INLINE void store(double* array, Index element, int line, Vector value) const {
    double* start = array + first + element * stride;
    if (apart == 1 && count == kLine) return store_vector(start + line * kLanes, value);
    for (int lane = 0; lane < kLanes && line * kLanes + lane < count; ++lane)
      start[(line * kLanes + lane) * apart] = value[lane];
  }

  FP64SIM_INLINE Complex<Vector> read(const double* array, Index to_imaginary, Index element,
                                      int line) const {
    return {load(array, element, line), load(array + to_imaginary, element, line)};
  }

  // How many elements of lines that run along the rows can go in squares.
  FP64SIM_INLINE Index in_squares(Index length) const {
    return stride == 1 && count == kLine ? length & -kLanes : 0;
  }

  template <class Put>
  FP64SIM_INLINE void load_each(const double* array, Index length, Put put) const {
    for (Index j = 0; j < in_squares(length); j += kLanes) {
      FP64SIM_UNROLLED for (int line = 0; line < kVectors; ++line) {
        const double* start = array + first + line * kLanes * apart + j;
        Vector square[kLanes];
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) {
          square[i] = load_vector(start + i * apart);
          __builtin_prefetch(start + (i + kLine) * apart, 0, 2);
        }
        transpose(square);
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) put(j + i, line, square[i]);
      }
    }
    each(1, length - in_squares(length),
         [&](Index, Index j, int line) { put(length - 1 - j, line, load(array, length - 1 - j, line)); });
  }

  template <class Get>
  FP64SIM_INLINE void store_each(double* array, Index length, Get get) const {
    for (Index j = 0; j < in_squares(length); j += kLanes) {
      FP64SIM_UNROLLED for (int line = 0; line < kVectors; ++line) {
        Vector square[kLanes];
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) square[i] = get(j + i, line);
        transpose(square);
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i)
            store_vector(array + first + (line * kLanes + i) * apart + j, square[i]);
      }
    }
    each(1, length - in_squares(length),
         [&](Index, Index j, int line) { store(array, length - 1 - j, line, get(length - 1 - j, line)); });
  }
};

FP64SIM_INLINE const FourierLines& plane_of(const FourierLines& lines) { return lines; }
FP64SIM_INLINE const FourierLines& plane_of(const RealLines& real) { return real.lines; }

template <class Tile>
FP64SIM_INLINE void transform_tile(const FourierLines& lines, const Tile& tile) {
  for (Index part = 0; part < 2; ++part) {
    tile.load_each(lines.from + part * lines.imaginary, lines.length,
                   [&](Index j, int line, Vector value) { *tile.part(2 * j + part, line) = value; });
  }
  fp64sim::fourier::Transform<Tile>::run(lines, tile);
  for (Index part = 0; part < 2; ++part) {
    tile.store_each(lines.to + part * lines.imaginary, lines.length,
                    [&](Index j, int line) { return *tile.part(2 * j + part, line); });
  }
}

template <class Tile>
FP64SIM_INLINE void transform_tile(const RealLines& real, const Tile& tile) {
  fp64sim::fourier::RealTransform<Tile>::run(real, tile);
}

// The tiles count along the second axis of the lines first. `room` is aligned, and holds one of them.
template <class Lines>  // FourierLines or RealLines
__attribute__((flatten)) void transform_tiles(const Lines& given, Index begin, Index end, double* room) {
  const Lines copy = given;
  const FourierLines& lines = plane_of(copy);
  const Index across = (lines.count[1] + kLine - 1) / kLine;
  for (Index number = begin; number < end; ++number) {
    const Index row = number / across, column = number % across * kLine;
    transform_tile(copy,
                   VectorTile{reinterpret_cast<Vector*>(room), row * lines.apart[0] + column * lines.apart[1],
                              lines.count[1] - column < kLine ? lines.count[1] - column : kLine, lines.stride,
                              lines.apart[1], row, column});
  }
}
