// Transforms eight neighbouring lines at a time, one in each lane, in a copy that stays in the nearest cache.

using fp64sim::FourierLines;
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

  static FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { return op::fma(a, b, c); }
  static FP64SIM_INLINE Vector splat(double value) { return value - Vector{}; }
  FP64SIM_INLINE Vector* at(Index element, int line) const { return values + element * step + line; }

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

  FP64SIM_INLINE void load_part(const double* array, Index length, Index part) const {
    for (Index j = 0; j < in_squares(length); j += kLanes) {
      FP64SIM_UNROLLED for (int line = 0; line < kVectors; ++line) {
        const double* start = array + first + line * kLanes * apart + j;
        Vector square[kLanes];
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) {
          square[i] = load_vector(start + i * apart);
          __builtin_prefetch(start + (i + kLine) * apart, 0, 2);
        }
        transpose(square);
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) at(j + i, line)[part] = square[i];
      }
    }
    each(1, length - in_squares(length), [&](Index, Index j, int line) {
      at(length - 1 - j, line)[part] = load(array, length - 1 - j, line);
    });
  }

  FP64SIM_INLINE void store_part(double* array, Index length, Index part) const {
    for (Index j = 0; j < in_squares(length); j += kLanes) {
      FP64SIM_UNROLLED for (int line = 0; line < kVectors; ++line) {
        Vector square[kLanes];
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i) square[i] = at(j + i, line)[part];
        transpose(square);
        FP64SIM_UNROLLED for (int i = 0; i < kLanes; ++i)
            store_vector(array + first + (line * kLanes + i) * apart + j, square[i]);
      }
    }
    each(1, length - in_squares(length), [&](Index, Index j, int line) {
      store(array, length - 1 - j, line, at(length - 1 - j, line)[part]);
    });
  }
};

// The tiles count along the second axis of the lines first. `room` is aligned, and holds one of them.
extern "C" __attribute__((flatten)) void transform_tiles(const FourierLines& given, Index begin, Index end,
                                                         double* room) {
  const FourierLines lines = given;
  const Index across = (lines.count[1] + kLine - 1) / kLine;
  for (Index number = begin; number < end; ++number) {
    const Index line = number % across * kLine;
    const VectorTile tile{
        reinterpret_cast<Vector*>(room), number / across * lines.apart[0] + line * lines.apart[1],
        lines.count[1] - line < kLine ? lines.count[1] - line : kLine, lines.stride, lines.apart[1]};
    for (Index part = 0; part < 2; ++part)
      tile.load_part(lines.from + part * lines.imaginary, lines.length, part * kVectors);
    fp64sim::fourier::Transform<VectorTile>::run(lines, tile);
    for (Index part = 0; part < 2; ++part)
      tile.store_part(lines.to + part * lines.imaginary, lines.length, part * kVectors);
  }
}
