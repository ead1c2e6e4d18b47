// Sources and probes inside a march. A thread looks its own cells up in their sorted lists, so a plane costs
// about the same however many points it has.

template <class Shape>
FP64SIM_INLINE void Patch<Shape>::find_planes_with_points() {
  const auto overlaps = [&](const gpu::Points& points, int axis, int first, int count) {
    const int lo = points.lo[axis], hi = points.hi[axis], length = arguments.frame.shape[axis];
    if (!Shape::wraps(axis)) return first < hi && lo < first + count;
    return modulo(lo - first, length) < count || modulo(first - lo, length) < hi - lo;
  };
#pragma unroll 1
  for (int i = 0; i < Shape::points; ++i) {
    const gpu::Points& points = arguments.points[i];
    if (points.count == 0 || !overlaps(points, 1, tile_y, kHeight) || !overlaps(points, 2, tile_x, kWidth))
      continue;
    const bool is_first = points_begin == points_end;
    points_begin = is_first ? points.lo[0] : least(points_begin, points.lo[0]);
    points_end = is_first ? points.hi[0] : most(points_end, points.hi[0]);
  }
}

// Calls visit(points, entry, cell, value) for each entry of these lists that is a cell of the patch.
template <class Shape>
template <int slot, int lag, class Visit>
FP64SIM_INLINE void Patch<Shape>::for_each_point(int first, int count, Visit visit) {
  const int plane = wrapped(0, z - lag);
#pragma unroll 1
  for (int list = first; list < first + count; ++list) {
    const gpu::Points& points = arguments.points[list];
    if (points.count == 0 || !within(plane, points.lo[0], points.hi[0])) continue;
#pragma unroll 1
    for (int cell = 0; cell < kCells; ++cell) {
      const int row = wrapped(1, opaque(y()) + cell / 2), column = wrapped(2, opaque(x()) + cell % 2);
      if (!within(row, points.lo[1], points.hi[1]) || !within(column, points.lo[2], points.hi[2])) continue;
      const double offset = arguments.march.box_offset + plane * arguments.frame.stride[0] +
                            row * arguments.frame.stride[1] + column;
      int entry = 0;
      for (int past = points.count; entry < past;) {
        const int middle = (entry + past) / 2;
        const bool is_before = points.offsets[middle] < offset;
        entry = is_before ? middle + 1 : entry;
        past = is_before ? past : middle;
      }
      // Registers have no addresses, so the cell's is picked out by comparing.
      double value = 0;
#pragma unroll
      for (int each = 0; each < kCells; ++each) value = each == cell ? slots[each][slot] : value;
#pragma unroll 1
      for (; entry < points.count && points.offsets[entry] == offset; ++entry)
        visit(points, entry, cell, value);
#pragma unroll
      for (int each = 0; each < kCells; ++each) slots[each][slot] = each == cell ? value : slots[each][slot];
    }
  }
}

template <class Shape>
template <int slot, int lag, int first, int count>
FP64SIM_INLINE void Patch<Shape>::inject() {
  for_each_point<slot, lag>(first, count, [&](const gpu::Points& points, int entry, int, double& value) {
    const int source = int(points.sources[entry]);
    const double amount =
        points.values != nullptr ? points.values[source] : arguments.uniforms[points.first_amount + source];
    value += points.weights[entry] * amount;
  });
}

template <class Shape>
template <int slot, int lag, int first, int count>
FP64SIM_INLINE void Patch<Shape>::sample() {
  if (!is_written(lag)) return;
  for_each_point<slot, lag>(first, count, [&](const gpu::Points& points, int entry, int cell, double& value) {
    if ((written >> cell & 1) != 0) points.values[entry] = value;
  });
}
