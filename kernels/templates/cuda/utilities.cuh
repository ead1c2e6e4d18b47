// The kernels that need no pass: copies of boxes, sources and probes, transfers, and the data of trials.

template <int capacity>
struct CopyArguments {
  Index count;
  gpu::CopiedBox boxes[capacity];
};

// Each block takes a run of one box's elements, so one launch serves boxes of any mix of sizes.
template <int capacity>
FP64SIM_INLINE void copy_boxes(const CopyArguments<capacity>& arguments) {
  int first = 0;
  for (int past = arguments.count; past - first > 1;) {
    const int middle = (first + past) / 2;
    (arguments.boxes[middle].first_block <= blockIdx.x ? first : past) = middle;
  }
  const gpu::CopiedBox& box = arguments.boxes[first];
  const Word start = (blockIdx.x - box.first_block) * gpu::kCopyThreads * gpu::kCopiesPerThread + threadIdx.x;

  double values[gpu::kCopiesPerThread];  // all loads are in flight before the first store
  double* targets[gpu::kCopiesPerThread];
#pragma unroll
  for (int i = 0; i < gpu::kCopiesPerThread; ++i) {
    Word rest = start + i * gpu::kCopyThreads;
    Index from = 0, to = 0;
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) {
      const Word length = box.extent[axis];
      const Word above = rest < length ? 0 : rest / length;
      from += (rest - above * length) * box.from_strides[axis];
      to += (rest - above * length) * box.to_strides[axis];
      rest = above;
    }
    targets[i] = rest == 0 ? box.to + to : nullptr;
    values[i] = rest == 0 ? box.from[from] : 0;
  }
#pragma unroll
  for (int i = 0; i < gpu::kCopiesPerThread; ++i) {
    if (targets[i] != nullptr) *targets[i] = values[i];
  }
}

FP64SIM_INLINE Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

// The first entry of each cell takes the others along, so that they are added in order.
FP64SIM_INLINE void inject_cells(const gpu::PointArguments& arguments) {
  const gpu::Points& points = arguments.points;
  const Index first = thread_in_grid();
  if (first >= points.count || (first > 0 && points.offsets[first - 1] == points.offsets[first])) return;
  for (Index i = first; i < points.count && points.offsets[i] == points.offsets[first]; ++i) {
    const int source = int(points.sources[i]);
    const double amount = points.values != nullptr ? points.values[source] : arguments.amounts[source];
    arguments.channel[Index(points.offsets[i])] += points.weights[i] * amount;
  }
}

FP64SIM_INLINE void sample_cells(const gpu::PointArguments& arguments) {
  const gpu::Points& points = arguments.points;
  const Index i = thread_in_grid();
  if (i < points.count) points.values[i] = arguments.channel[Index(points.offsets[i])];
}

// A thread takes one coarse cell, and the fine ones that it joins.
FP64SIM_INLINE void transfer_cells(const gpu::Transfer& transfer) {
  Index rest = thread_in_grid(), left[3];
  double* fine = transfer.fine;
  double* coarse = transfer.coarse;
#pragma unroll
  for (int axis = 2; axis >= 0; --axis) {
    const Index joined = transfer.joined[axis],
                length = (transfer.fine_extent[axis] + joined - 1) >> (joined - 1);
    const Index above = rest / length, cell = rest - above * length;
    fine += cell * joined * transfer.fine_strides[axis];
    coarse += cell * transfer.coarse_strides[axis];
    left[axis] = transfer.fine_extent[axis] - cell * joined;
    rest = above;
  }
  if (rest > 0) return;
  double value = transfer.is_restriction ? -0.0 : *coarse;
#pragma unroll
  for (int part = 0; part < 8; ++part) {
    const int z = part >> 2, y = part >> 1 & 1, x = part & 1;
    if (z >= transfer.joined[0] || y >= transfer.joined[1] || x >= transfer.joined[2]) continue;
    const bool is_there = z < left[0] && y < left[1] && x < left[2];
    const Index offset =
        z * transfer.fine_strides[0] + y * transfer.fine_strides[1] + x * transfer.fine_strides[2];
    if (transfer.is_restriction) {
      value += is_there ? fine[offset] : 0.0;
    } else if (is_there) {
      fine[offset] = value;
    }
  }
  if (transfer.is_restriction) *coarse = value;
}

// One to one, and each bit of the result depends on all of the word's.
FP64SIM_INLINE Word mixed(Word word) {
#pragma unroll
  for (int round = 0; round < 3; ++round) word = (word ^ word >> 31) * 0x9E3779B97F4A7C15ULL;
  return word ^ word >> 31;
}

// Calls visit(value, key), with a key that follows from the seed and the value's place in the region.
template <class Visit>
FP64SIM_INLINE void for_each_value(const gpu::Region& region, Visit visit) {
  const Index count = region.extent[0] * region.extent[1] * region.extent[2] * region.extent[3];
#pragma unroll 1
  for (Index i = thread_in_grid(); i < count; i += Index{gridDim.x} * blockDim.x) {
    Index rest = i, offset = 0;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      offset += rest % region.extent[axis] * region.strides[axis];
      rest /= region.extent[axis];
    }
    visit(region.first[offset], mixed(mixed(region.seed) + i));
  }
}

// From 0.5 up to 1.5, where roots, logarithms and quotients are all finite. Awkward values have either sign,
// and a quarter of them are zeros and an eighth subnormal.
FP64SIM_INLINE void scramble_region(const gpu::Region& region) {
  for_each_value(region, [&](double& value, Word key) {
    value = op::from_bits(key >> 12 | Word{0x3ff} << 52) - 0.5;
    if (region.is_awkward == 0) return;
    const Word kind = key >> 1 & 7;
    value = op::from_bits((kind < 2 ? 0 : (kind == 2 ? key >> 12 : op::to_bits(value))) | key << 63);
  });
}

// All NaNs count as one.
FP64SIM_INLINE void fingerprint_region(const gpu::Region& region) {
  Word sum = 0;
  for_each_value(region, [&](double value, Word key) {
    sum += mixed(key ^ (value == value ? op::to_bits(value) : ~Word{0}));
  });
  atomicAdd(region.fingerprint, sum);
}
