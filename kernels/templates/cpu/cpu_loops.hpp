// The loops that take a printed pass over a box, on one thread.

// Rows of the next tile, which are fetched from memory while this one is computed: a few with each row here.
class RowsAhead {
 public:
  FP64SIM_INLINE RowsAhead(const Arguments& arguments, Index own_rows)
      : first_(arguments.ahead),
        last_(first_),
        end_(first_ + arguments.ahead_count),
        at_a_time_(arguments.ahead_count == 0 ? 0 : (arguments.ahead_count + own_rows - 1) / own_rows) {}

  FP64SIM_INLINE void take_next() {
    first_ = last_;
    last_ += end_ - last_ < at_a_time_ ? end_ - last_ : at_a_time_;
  }

  FP64SIM_INLINE void fetch(Index x) const {
    _Pragma("GCC unroll 1") for (const double* const* row = first_; row != last_; ++row)
        __builtin_prefetch(*row + x, 0, 2);
  }

 private:
  const double* const* first_;
  const double* const* last_;
  const double* const* end_;
  Index at_a_time_;
};

// The body is compiled twice, for the vectors inside a row and for those at its ends, unless it `is_long`.
template <class Loop>
FP64SIM_INLINE void run_row(Cells<Loop>& cells, const RowsAhead& ahead, Index period) {
  constexpr Index reach = Loop::wrapped_reach, width = Loop::vectors * kLanes;
  const Index end = cells.end();
  const auto fetch = [&](Index x) __attribute__((always_inline)) {
    if constexpr (Loop::looks_ahead) ahead.fetch(x);
    if constexpr (!Loop::fetches_with_stores) cells.prefetch(x);
  };
  if constexpr (Loop::wall_axis == 2) {
    for (Index x = cells.begin(); x < end; ++x) {
      cells.move_to_ghost(x);
      cells.compute(x, false);
    }
  } else if constexpr (!Loop::takes_ends) {
    for (Index x = cells.begin(); x < end; x += width) {
      FP64SIM_UNROLLED for (int line = 0; line < width; line += kLine) fetch(x + line);
      cells.compute(x, true);
    }
  } else {
    const Index first_inner = reach > 0 && cells.begin() < reach ? reach : cells.begin();
    const Index last_inner = (reach > 0 && end > period - reach ? period - reach : end) - width;
    for (Index x = cells.begin() & -width; x < end; x += width) {
      if (!Loop::is_long && x >= first_inner && x <= last_inner) {
        for (; x <= last_inner; x += width) {
          if (width == kLine || x % kLine == 0) fetch(x);
          cells.compute(x, true);
        }
        if (x == end) break;
      }
      fetch(x);
      cells.compute(x, (reach > 0 || Loop::is_long) && cells.is_whole(x), reach > 0);
    }
  }
  if constexpr (Loop::looks_ahead) ahead.fetch(end);
  if constexpr (Loop::is_streamed) cells.prefetch(end);  // the ghosts between two rows
}

// The box is a whole number of the loop's blocks, but for the last vector of a row.
template <class Loop>
__attribute__((noinline)) void run_rows(const Arguments& arguments, const fp64sim::CpuBox box) {
  Sums<Loop> sums;
  Cells<Loop> cells(arguments, box, sums);
  RowsAhead ahead(arguments, (box.hi[0] - box.lo[0]) / Loop::planes * ((box.hi[1] - box.lo[1]) / Loop::rows));
  const Index period = arguments.shape[2];
  for (Index z = box.lo[0]; z < box.hi[0]; z += Loop::planes) {
    for (Index y = box.lo[1]; y < box.hi[1]; y += Loop::rows) {
      cells.move_to_row(z, y);
      ahead.take_next();
      run_row(cells, ahead, period);
    }
  }
  cells.finish();
}

// `Block` is the pass written out for several vectors, which share their loads. What whole blocks leave goes
// one vector at a time.
template <class Single, class Block>
FP64SIM_INLINE void run_blocks(const Arguments& arguments, const fp64sim::CpuBox& box) {
  constexpr Index size[3] = {Block::planes, Block::rows, Block::takes_ends ? 1 : Block::vectors * kLanes};
  fp64sim::CpuBox whole = box;
  if constexpr (!Block::takes_ends) {
    const Index x0 = arguments.block[2];
    whole.lo[2] = x0 + ((box.lo[2] + Block::wrapped_reach - x0 + kLanes - 1) & -kLanes);
    whole.hi[2] -= Block::wrapped_reach;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (whole.hi[axis] - whole.lo[axis] < size[axis]) return run_rows<Single>(arguments, box);
    whole.hi[axis] -= (whole.hi[axis] - whole.lo[axis]) % size[axis];
  }
  run_rows<Block>(arguments, whole);

  Arguments without_rows_ahead = arguments;
  without_rows_ahead.ahead_count = 0;
  fp64sim::CpuBox rest = box;
  for (int axis = 0; axis < 3; ++axis) {
    fp64sim::CpuBox low = rest, high = rest;
    low.hi[axis] = rest.lo[axis] = whole.lo[axis];
    high.lo[axis] = rest.hi[axis] = whole.hi[axis];
    if (low.lo[axis] < low.hi[axis]) run_rows<Single>(without_rows_ahead, low);
    if (high.lo[axis] < high.hi[axis]) run_rows<Single>(without_rows_ahead, high);
  }
}

// First the strip's convolutions, into the first-level cache, then the rest of the pass.
template <int rows, int width, class Style, class Loop, class... Convolutions>
FP64SIM_INLINE void run_strip(Cells<Loop>& cells, const Arguments& arguments, Index z, Index y, Index x,
                              Vector* results, List<Convolutions...> all) {
  cells.move_to_row(z, y);
  (convolve<Convolutions, Style, rows, width>(
       cells.address(Convolutions::buffer, x), arguments.tables[Convolutions::index], arguments,
       results + outputs_before(Convolutions::index, all) * rows * width),
   ...);
}

// Strips have `Style::rows` by `Style::vectors`, or 1 along an axis where the box has too few left.
template <class Loop, class Style>
void run_strips(const Arguments& arguments, const fp64sim::CpuBox& box) {
  constexpr int kRows = Style::rows, kWidth = Style::vectors;
  constexpr typename Loop::Convolutions all;
  Sums<Loop> sums;
  Cells<Loop> cells(arguments, box, sums);
  Vector results[outputs_before(1 << 30, all) * kRows * kWidth];
  for (Index z = box.lo[0]; z < box.hi[0]; ++z) {
    for (Index y = box.lo[1], rows; y < box.hi[1]; y += rows) {
      rows = y + kRows <= box.hi[1] ? kRows : 1;
      for (Index x = cells.begin() & -kLanes, width; x < cells.end(); x += width * kLanes) {
        width = x + (kWidth - 1) * kLanes < cells.end() ? kWidth : 1;
        if (rows == kRows) {
          width == kWidth ? run_strip<kRows, kWidth, Style>(cells, arguments, z, y, x, results, all)
                          : run_strip<kRows, 1, Style>(cells, arguments, z, y, x, results, all);
        } else {
          width == kWidth ? run_strip<1, kWidth, Style>(cells, arguments, z, y, x, results, all)
                          : run_strip<1, 1, Style>(cells, arguments, z, y, x, results, all);
        }
        for (Index r = 0; r < rows; ++r) {
          cells.move_to_row(z, y + r);
          for (Index v = 0; v < width; ++v) {
            cells.prefetch(x + v * kLanes);
            cells.use_convolved(results + r * width + v, rows * width);
            cells.compute(x + v * kLanes, cells.is_whole(x + v * kLanes));
          }
        }
      }
    }
  }
  cells.finish();
}
