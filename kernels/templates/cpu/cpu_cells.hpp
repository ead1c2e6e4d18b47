// The `Cell` that a printed pass works on: a vector of cells along x, or a block of such vectors.
//
// Here z, y and x are the axes in storage order. Vectors are aligned to the block, so the first and last of a
// row may stick out of the box. Those load whatever lies there, which Layout allows, and store only the lanes
// inside.

template <class... Convolutions>
constexpr int outputs_before(int index, List<Convolutions...>) {
  return (0 + ... + (Convolutions::index < index ? Convolutions::outputs : 0));
}

template <int buffer, int channel, int dz, int dy>
struct Row {};

template <int number, Reduce kind>
struct TotalOf {};

// What a loop's totals keep in memory. It lies apart from `Cells`, since functions that are not inlined get
// its address. Where x is kept, each vector of a row has its own accumulators.
template <class Loop>
struct Sums {
  static constexpr int kVectors = Loop::kept_axis == 2 ? Loop::columns / kLanes : 1;
  ExactSum exact[Loop::accumulations * kVectors + 1];
  Accumulator by_vector[Loop::kept_axis == 2 ? Loop::accumulations * kVectors : 1];
};

// `Loop` is a pass with the choices of kernels/cpu/source/cpu_source.cpp:
//   planes, rows, vectors  its block. The stores of one vector come after those of the one before
//   takes_ends             whether it can do the ends of a row, where the block may stick out
//   wrapped_reach          how far it reads round the ends of a row, or 0 if there are ghosts
//   skips_cache[buffer]    whether stores go straight to memory, which saves reading the buffer in
//   looks_ahead            whether it prefetches the next tile's rows, which only a large grid needs
//   fetches_with_stores    whether each store prefetches a few rows. Many at once would wait for each other
//   Leading                the Rows that it comes to first, and so prefetches
//   columns                where x is kept, the most cells that the box's vectors hold along it
//   Totals                 a TotalOf for each accumulation
template <class Loop>
class Cells {
 public:
  using Value = Vector;

  FP64SIM_INLINE Cells(const Arguments& arguments, const fp64sim::CpuBox& box, Sums<Loop>& sums)
      : arguments_(arguments),
        sums_(sums),
        row_(arguments.row),
        plane_(arguments.plane),
        channel_(arguments.channel),
        period_(arguments.shape[2]),
        begin_(box.lo[2] - arguments.block[2]),
        end_(box.hi[2] - arguments.block[2]),
        first_y_(box.lo[1]),
        end_y_(box.hi[1]),
        numbers_(arguments.uniforms) {
    FP64SIM_UNROLLED for (int i = 0; i < Loop::uniforms; ++i) uniforms_[i] = numbers_[i];
    if constexpr (Loop::kept_axis == 2) {
      for (int i = 0; i < Loop::accumulations * kVectors; ++i) sums.by_vector[i].sum = sums.exact + i;
    } else {
      FP64SIM_UNROLLED for (int i = 0; i < Loop::accumulations; ++i) accumulators_[i].sum = sums.exact + i;
    }
  }

  FP64SIM_INLINE void move_to_row(Index z, Index y) {
    z_ = z;
    y_ = y;
    const bool stays_in_plane = y + Loop::rows < end_y_ || arguments_.shape[0] == 1;
    to_next_row_ = stays_in_plane ? Loop::rows * row_ : Loop::planes * plane_ + (first_y_ - y) * row_;
    const Index offset = (z - arguments_.block[0]) * plane_ + (y - arguments_.block[1]) * row_;
    FP64SIM_UNROLLED for (int i = 0; i < Loop::buffers; ++i) rows_[i] = arguments_.buffers[i] + offset;
    if constexpr (Loop::wall_axis == 0)
      fold_ = (source_index<Loop::fold>(z, arguments_.shape[0]) - z) * plane_;
    if constexpr (Loop::wall_axis == 1) fold_ = (source_index<Loop::fold>(y, arguments_.shape[1]) - y) * row_;
  }

  // From here on, x counts from the block's first cell.
  FP64SIM_INLINE Index begin() const { return begin_; }
  FP64SIM_INLINE Index end() const { return end_; }
  FP64SIM_INLINE const double* address(int buffer, Index x) const { return rows_[buffer] + x; }
  FP64SIM_INLINE bool is_whole(Index x) const { return x >= begin_ && x + Loop::vectors * kLanes <= end_; }

  // Each ghost at the end of a row has its own source, so they go one by one, in the first lane.
  FP64SIM_INLINE void move_to_ghost(Index x) {
    const Index ghost = x + arguments_.block[2];
    fold_ = source_index<Loop::fold>(ghost, arguments_.shape[2]) - ghost;
  }

  FP64SIM_INLINE void use_convolved(const Vector* results, int stride) {
    convolved_ = results;
    convolved_stride_ = stride;
  }

  FP64SIM_INLINE void compute(Index x, bool whole, bool may_wrap = false) {
    x_ = x;
    is_whole_ = whole;
    may_wrap_ = may_wrap;
    Loop::body(*this);
  }

  // One cache line of each leading row, or of one in every `turns`.
  template <int turn = 0, int turns = 1>
  FP64SIM_INLINE void prefetch(Index x) const {
    prefetch<turn, turns>(typename Loop::Leading{}, x);
  }

  FP64SIM_INLINE void finish() {
    finish(typename Loop::Totals{});
    if constexpr (Loop::is_streamed) finish_streaming();
  }

  template <int index>
  FP64SIM_INLINE double uniform() const {
    return uniforms_[index];
  }
  FP64SIM_INLINE const double* uniforms_in_memory() const { return numbers_; }

  // A vector that is shifted afterwards has to wrap even if dx is 0.
  template <int buffer, int channel, int dz, int dy, int dx, bool wraps = dx != 0>
  FP64SIM_INLINE Vector load() const {
    const double* from = rows_[buffer] + (channel * channel_ + dz * plane_ + dy * row_ + fold_) + x_ + dx;
    if (!wraps || !may_wrap_) return load_vector(from);
    const Index first = x_ + dx;
    const Vector other_end =
        load_vector(from + (dx < 0 ? (first < 0 ? period_ : 0) : (first + kLanes > period_ ? -period_ : 0)));
    const Integers is_beyond = dx < 0 ? lane_numbers() < static_cast<double>(-first)
                                      : lane_numbers() >= static_cast<double>(period_ - first);
    return is_beyond ? other_end : load_vector(from);
  }

  template <int convolution, int output>
  FP64SIM_INLINE Vector convolved() const {
    constexpr int first = outputs_before(convolution, typename Loop::Convolutions{});
    return convolved_[(first + output) * convolved_stride_];
  }

  template <int axis>
  FP64SIM_INLINE Vector cell_index() const {
    if constexpr (axis < 2) return op::splat<Vector>(static_cast<double>(axis == 0 ? z_ : y_));
    return lane_numbers() + static_cast<double>(x_ + arguments_.block[2]);
  }

  template <int axis>
  FP64SIM_INLINE Vector wrapped_index() const {
    const Index length = arguments_.shape[axis];
    if constexpr (axis < 2)
      return op::splat<Vector>(static_cast<double>(wrap_index(axis == 0 ? z_ : y_, length)));
    const Vector index = cell_index<2>();
    const Index first = x_ + arguments_.block[2];
    if (__builtin_expect(first >= 0 && first + kLanes <= length, 1)) return index;
    return index - op::floor(index / static_cast<double>(length)) * static_cast<double>(length);
  }

  // Of an axis array, which has room for the halo and for a vector that sticks out of it.
  template <int axis, int offset>
  FP64SIM_INLINE Vector element(Vector address) const {
    const double* array = reinterpret_cast<const double*>(static_cast<Index>(address[0])) + offset;
    if constexpr (axis < 2) return op::splat<Vector>(array[axis == 0 ? z_ : y_]);
    return load_vector(array + arguments_.block[2] + x_);
  }

  template <int number, int buffer, int channel>
  FP64SIM_INLINE void store(Vector value) {
    constexpr int rows = Loop::rows, vectors = Loop::vectors;
    constexpr int place = number / (Loop::stores / (Loop::planes * rows * vectors));
    constexpr int z = place / (rows * vectors), y = place / vectors % rows, x = place % vectors * kLanes;
    double* to = rows_[buffer] + (channel * channel_ + z * plane_ + y * row_) + x_ + x;
    if constexpr (Loop::fetches_with_stores && place == 0) prefetch<number, Loop::stores / vectors>(x_);
    if constexpr (Loop::wall_axis == 2) {
      *to = value[0];
    } else if (__builtin_expect(is_whole_, 1)) {
      Loop::skips_cache[buffer] ? stream_vector(to, value) : store_vector(to, value);
    } else {
      store_lanes(to, value, lanes_inside(x_ + x));
    }
  }

  template <int number, Reduce kind>
  FP64SIM_INLINE void accumulate(Vector value) {
    if (__builtin_expect(!is_whole_, 0)) value = lanes_inside(x_) ? value : Accumulator::neutral<kind>();
    if constexpr (Loop::kept_axis == 2) {
      by_vector(number, x_).template add<kind>(value, arguments_, totals_at(number, x_));
    } else {
      accumulators_[number].template add<kind>(value, arguments_, {number});
    }
  }

 private:
  static constexpr int kVectors = Sums<Loop>::kVectors;

  FP64SIM_INLINE Accumulator& by_vector(int number, Index x) const {
    return sums_.by_vector[number * kVectors + (x & (Loop::columns - 1)) / kLanes];
  }
  FP64SIM_INLINE Destination totals_at(int number, Index x) const {
    return {number, static_cast<short>(x - begin_), true};
  }

  template <int... numbers, Reduce... kinds>
  FP64SIM_INLINE void finish(List<TotalOf<numbers, kinds>...>) const {
    if constexpr (Loop::kept_axis == 2) {
      for (Index x = begin_ & -kLanes; x < end_; x += kLanes)
        (by_vector(numbers, x).template finish<kinds>(arguments_, totals_at(numbers, x)), ...);
    } else {
      (accumulators_[numbers].template finish<kinds>(arguments_, {numbers}), ...);
    }
  }

  // From memory, a row ahead into the second-level cache; from there, a few lines ahead into the first.
  template <int turn, int turns, class... Rows>
  FP64SIM_INLINE void prefetch(List<Rows...>, Index x) const {
    const Index ahead = Loop::is_streamed ? to_next_row_ : 4 * kLine;
    constexpr int level = Loop::is_streamed ? 2 : 3;
    int row = 0;
    ((row++ % turns == turn ? __builtin_prefetch(start_of(Rows{}) + ahead + x, 0, level) : void()), ...);
  }

  template <int buffer, int channel, int dz, int dy>
  FP64SIM_INLINE const double* start_of(Row<buffer, channel, dz, dy>) const {
    return rows_[buffer] + (channel * channel_ + dz * plane_ + dy * row_);
  }

  FP64SIM_INLINE Integers lanes_inside(Index x) const {
    return (lane_numbers() >= static_cast<double>(begin_ - x)) &
           (lane_numbers() < static_cast<double>(end_ - x));
  }

  const Arguments& arguments_;
  Sums<Loop>& sums_;
  const Index row_, plane_, channel_, period_, begin_, end_, first_y_, end_y_;
  const double* const numbers_;
  double uniforms_[Loop::uniforms + 1];
  double* rows_[Loop::buffers + 1];
  Accumulator accumulators_[Loop::accumulations + 1];
  Index z_ = 0, y_ = 0, x_ = 0;
  Index to_next_row_ = 0;
  Index fold_ = 0;  // from a ghost to the cell that it is made from
  bool is_whole_ = false;
  bool may_wrap_ = false;
  const Vector* convolved_ = nullptr;
  int convolved_stride_ = 0;
};
