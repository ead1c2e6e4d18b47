// The loops that take a printed pass over a box, on one thread.
//
// Vectors are aligned to the block, so the first and last of a row may stick out of the box. Those load
// whatever lies there, which Layout allows, and store only the lanes inside.

// A pass printed in this namespace loads each constant into a register where it stands. Otherwise the
// compiler moves them all out of the loop, finds no registers for them, and reads one from memory for every
// FMA.
namespace fresh_constants::op {
using namespace ::op;
template <class T>
FP64SIM_INLINE T splat(double value) {
  T lanes = ::op::splat<T>(value);
  asm volatile("" : FP64SIM_IN_A_REGISTER(lanes));
  return lanes;
}
}  // namespace fresh_constants::op

template <class... Convolutions>
constexpr int outputs_before(int index, List<Convolutions...>) {
  return (0 + ... + (Convolutions::index < index ? Convolutions::outputs : 0));
}

template <int buffer, int channel, int dz, int dy>
struct Row {};

// A pass that runs alone over more than the caches hold. It stores past them to the buffers that it does not
// read, which saves reading those in: a third of a plain stencil's traffic.
template <class Pass>
struct Streamed : Pass {};

// Printed for each pass: the rows that are `Prefetched`, whether it `is_streamed`, and for each buffer
// whether a store `skips_cache`.
template <class Pass>
struct Traffic;

// A vector of cells along x in each of `planes` by `rows` rows. A pass for several rows has the stores of one
// row after another.
template <class Pass, int planes = 1, int rows = 1, int vectors = 1>
class Cells {
 public:
  using Value = Vector;

  FP64SIM_INLINE Cells(const Arguments& arguments, const fp64sim::CpuBox& box)
      : arguments_(arguments),
        row_(arguments.row),
        plane_(arguments.plane),
        channel_(arguments.channel),
        begin_(box.lo[2] - arguments.block[2]),
        end_(box.hi[2] - arguments.block[2]),
        first_y_(box.lo[1]),
        end_y_(box.hi[1]),
        is_cold_(arguments.reuse != fp64sim::Reuse::much) {
    FP64SIM_UNROLLED for (int i = 0; i < Pass::uniforms; ++i) uniforms_[i] = arguments.uniforms[i];
  }

  FP64SIM_INLINE void move_to_row(Index z, Index y) {
    z_ = z;
    y_ = y;
    const bool stays_in_plane = y + rows < end_y_ || arguments_.shape[0] == 1;
    to_next_row_ = stays_in_plane ? rows * row_ : planes * plane_ + (first_y_ - y) * row_;
    const Index offset = (z - arguments_.block[0]) * plane_ + (y - arguments_.block[1]) * row_;
    FP64SIM_UNROLLED for (int i = 0; i < Pass::buffers; ++i) rows_[i] = arguments_.buffers[i] + offset;
    if constexpr (Pass::wall_axis == 0)
      fold_ = (source_index<Pass::fold>(z, arguments_.shape[0]) - z) * plane_;
    if constexpr (Pass::wall_axis == 1) fold_ = (source_index<Pass::fold>(y, arguments_.shape[1]) - y) * row_;
  }

  // From here on, x counts from the block's first cell.
  FP64SIM_INLINE Index first_vector() const { return begin_ & -kLanes; }
  FP64SIM_INLINE Index end() const { return end_; }
  FP64SIM_INLINE const double* address(int buffer, Index x) const { return rows_[buffer] + x; }

  FP64SIM_INLINE bool is_whole(Index x) const { return x >= begin_ && x + kLanes <= end_; }

  FP64SIM_INLINE void compute(Index x, bool whole, const Vector* convolved = nullptr,
                              int convolved_stride = 0) {
    x_ = x;
    is_whole_ = whole;
    convolved_ = convolved;
    convolved_stride_ = convolved_stride;
    prefetch(typename Traffic<Pass>::Prefetched{});
    Pass::body(*this);
  }

  FP64SIM_INLINE void compute_row() {
    if constexpr (Pass::wall_axis == 2) {
      // Each ghost has its own source, so they go one by one, in the first lane.
      for (Index x = begin_; x < end_; ++x) {
        const Index ghost = x + arguments_.block[2];
        fold_ = source_index<Pass::fold>(ghost, arguments_.shape[2]) - ghost;
        compute(x, false);
      }
    } else {
      for (Index x = first_vector(); x < end_; x += kLanes) {
        if (is_whole(x)) {
          for (; x + kLanes <= end_; x += kLanes) compute(x, true);
          if (x == end_) break;
        }
        compute(x, false);
      }
    }
  }

  FP64SIM_INLINE void finish() {
    FP64SIM_UNROLLED for (int i = 0; i < Pass::accumulations; ++i) accumulators_[i].finish(arguments_, i);
    if constexpr (Traffic<Pass>::is_streamed) finish_streaming();
  }

  template <int index>
  FP64SIM_INLINE double uniform() const {
    return uniforms_[index];
  }

  template <int buffer, int channel, int dz, int dy, int dx>
  FP64SIM_INLINE Vector load() const {
    return load_vector(rows_[buffer] + (channel * channel_ + dz * plane_ + dy * row_ + fold_) + x_ + dx);
  }

  template <int convolution, int output>
  FP64SIM_INLINE Vector convolved() const {
    constexpr int first = outputs_before(convolution, typename Pass::Convolutions{});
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

  template <int number, int buffer, int channel>
  FP64SIM_INLINE void store(Vector value) {
    constexpr int place = number / (Pass::stores / (planes * rows * vectors));
    constexpr int z = place / (rows * vectors), y = place / vectors % rows, x = place % vectors * kLanes;
    double* to = rows_[buffer] + (channel * channel_ + z * plane_ + y * row_) + x_ + x;
    if constexpr (Pass::wall_axis == 2) {
      *to = value[0];
    } else if (__builtin_expect(is_whole_, 1)) {
      Traffic<Pass>::skips_cache[buffer] ? stream_vector(to, value) : store_vector(to, value);
    } else {
      store_lanes(to, value, lanes_inside());
    }
  }

  template <int number, Reduce kind>
  FP64SIM_INLINE void accumulate(Vector value) {
    if (__builtin_expect(!is_whole_, 0)) value = lanes_inside() ? value : Accumulator::neutral<kind>();
    accumulators_[number].template add<kind>(value, arguments_, number);
  }

 private:
  // From memory, a row ahead into the second-level cache; from there, a few lines ahead into the first.
  template <class... Rows>
  FP64SIM_INLINE void prefetch(List<Rows...>) const {
    if (Traffic<Pass>::is_streamed || is_cold_) {
      (__builtin_prefetch(cell_in(Rows{}) + to_next_row_, 0, 2), ...);
    } else {
      (__builtin_prefetch(cell_in(Rows{}) + 32, 0, 3), ...);
    }
  }

  template <int buffer, int channel, int dz, int dy>
  FP64SIM_INLINE const double* cell_in(Row<buffer, channel, dz, dy>) const {
    return rows_[buffer] + (channel * channel_ + dz * plane_ + dy * row_) + x_;
  }

  FP64SIM_INLINE Integers lanes_inside() const {
    return (lane_numbers() >= static_cast<double>(begin_ - x_)) &
           (lane_numbers() < static_cast<double>(end_ - x_));
  }

  const Arguments& arguments_;
  const Index row_, plane_, channel_, begin_, end_, first_y_, end_y_;
  const bool is_cold_;
  double uniforms_[Pass::uniforms + 1];
  double* rows_[Pass::buffers + 1];
  Accumulator accumulators_[Pass::accumulations + 1];
  Index z_ = 0, y_ = 0, x_ = 0;
  Index to_next_row_ = 0;
  Index fold_ = 0;  // from a ghost to the cell that it is made from
  bool is_whole_ = false;
  const Vector* convolved_ = nullptr;
  int convolved_stride_ = 0;
};

template <class Pass>
__attribute__((noinline)) void run_rows(const Arguments& arguments, const fp64sim::CpuBox box) {
  Cells<Pass> cells(arguments, box);
  for (Index z = box.lo[0]; z < box.hi[0]; ++z) {
    for (Index y = box.lo[1]; y < box.hi[1]; ++y) {
      cells.move_to_row(z, y);
      cells.compute_row();
    }
  }
  cells.finish();
}

// `Block` is the pass written out for several cells, which share their loads. What whole blocks leave goes by
// rows.
template <class Pass, class Block, int planes, int rows, int vectors>
FP64SIM_INLINE void run_blocks(const Arguments& arguments, const fp64sim::CpuBox& box) {
  constexpr Index size[3] = {planes, rows, vectors * kLanes};
  const Index x0 = arguments.block[2];
  fp64sim::CpuBox whole = box;
  whole.lo[2] = x0 + ((box.lo[2] - x0 + kLanes - 1) & -kLanes);
  if (whole.lo[2] >= box.hi[2]) return run_rows<Pass>(arguments, box);
  FP64SIM_UNROLLED for (int axis = 0; axis < 3; ++axis) whole.hi[axis] -=
      (whole.hi[axis] - whole.lo[axis]) % size[axis];

  Cells<Block, planes, rows, vectors> cells(arguments, whole);
  for (Index z = whole.lo[0]; z < whole.hi[0]; z += planes) {
    for (Index y = whole.lo[1]; y < whole.hi[1]; y += rows) {
      cells.move_to_row(z, y);
      for (Index x = cells.first_vector(); x < cells.end(); x += size[2]) cells.compute(x, true);
    }
  }
  cells.finish();

  fp64sim::CpuBox rest = box;
  for (int axis = 0; axis < 3; ++axis) {
    fp64sim::CpuBox low = rest, high = rest;
    low.hi[axis] = rest.lo[axis] = whole.lo[axis];
    high.lo[axis] = rest.hi[axis] = whole.hi[axis];
    if (low.lo[axis] < low.hi[axis]) run_rows<Pass>(arguments, low);
    if (high.lo[axis] < high.hi[axis]) run_rows<Pass>(arguments, high);
  }
}

// First the strip's convolutions, into the first-level cache, then the rest of the pass.
template <int rows, int width, int registers, class Pass, class... Convolutions>
FP64SIM_INLINE void run_strip(Cells<Pass>& cells, const Arguments& arguments, Index z, Index y, Index x,
                              List<Convolutions...> all) {
  Vector results[outputs_before(sizeof...(Convolutions), all) * rows * width];
  cells.move_to_row(z, y);
  (convolve<Convolutions, rows, width, registers>(
       cells.address(Convolutions::buffer, x), arguments.tables[Convolutions::index], arguments,
       results + outputs_before(Convolutions::index, all) * rows * width),
   ...);
  _Pragma("GCC unroll 1") for (int r = 0; r < rows; ++r) {
    cells.move_to_row(z, y + r);
    _Pragma("GCC unroll 1") for (int v = 0; v < width; ++v)
        cells.compute(x + v * kLanes, cells.is_whole(x + v * kLanes), results + r * width + v, rows * width);
  }
}

template <class Pass, int rows, int width, int registers>
void run_strips(const Arguments& arguments, const fp64sim::CpuBox& box) {
  Cells<Pass> cells(arguments, box);
  const typename Pass::Convolutions all;
  const Index end_y = box.hi[1] - (box.hi[1] - box.lo[1]) % rows;
  for (Index z = box.lo[0]; z < box.hi[0]; ++z) {
    for (Index y = box.lo[1]; y < end_y; y += rows) {
      Index x = cells.first_vector();
      for (; x + (width - 1) * kLanes < cells.end(); x += width * kLanes)
        run_strip<rows, width, registers>(cells, arguments, z, y, x, all);
      for (; x < cells.end(); x += kLanes) run_strip<rows, 1, registers>(cells, arguments, z, y, x, all);
    }
  }
  cells.finish();
  if constexpr (rows > 1) {
    run_strips<Pass, 1, width, registers>(arguments,
                                          {{box.lo[0], end_y, box.lo[2]}, {box.hi[0], box.hi[1], box.hi[2]}});
  }
}
