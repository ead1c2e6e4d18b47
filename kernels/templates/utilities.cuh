// The kernels that need no pass: copies of boxes, sources and probes.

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
  Index targets[gpu::kCopiesPerThread];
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
    targets[i] = rest == 0 ? to : -1;
    values[i] = rest == 0 ? box.from[from] : 0;
  }
#pragma unroll
  for (int i = 0; i < gpu::kCopiesPerThread; ++i) {
    if (targets[i] >= 0) box.to[targets[i]] = values[i];
  }
}

FP64SIM_INLINE Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

FP64SIM_INLINE void inject_cells(const gpu::CellsArguments& cells) {
  const Index i = thread_in_grid();
  if (i < cells.count) cells.to[static_cast<Index>(cells.offsets[i])] += cells.from[i] * cells.amount;
}

FP64SIM_INLINE void sample_cells(const gpu::CellsArguments& cells) {
  const Index i = thread_in_grid();
  if (i < cells.count) cells.to[i] = cells.from[static_cast<Index>(cells.offsets[i])];
}
