// A correlation as a product of matrices. A thread block takes one tile and one patch of sums, and brings a
// few cells of each tap and output at a time into shared memory. Each thread keeps `kTaps` by `kOutputs`
// chains of one lane.

struct GpuCorrelation {
  fp64sim::CorrelationArguments work;
  const fp64sim::SumPatch* patches;
  Index patch_count;
};

constexpr int kCorrelationThreads = 256, kStagedCells = 16;
constexpr int kStagedApart = kStagedCells + 1;  // so that rows start in different banks

template <int kLanes, int kOutputThreads, int kTaps, int kOutputs>
FP64SIM_INLINE void correlate(const GpuCorrelation& arguments) {
  constexpr int kTapThreads = kCorrelationThreads / kLanes / kOutputThreads;
  constexpr int kPatchTaps = kTapThreads * kTaps, kPatchOutputs = kOutputThreads * kOutputs;
  const fp64sim::CorrelationArguments& work = arguments.work;
  const fp64sim::CorrelatedBox& box = work.box;
  const fp64sim::SumPatch patch = arguments.patches[blockIdx.x % arguments.patch_count];
  const Index tile = blockIdx.x / arguments.patch_count;
  const Index place[3] = {tile / box.tiles[2] / box.tiles[1], tile / box.tiles[2] % box.tiles[1],
                          tile % box.tiles[2]};
  Index extent[3], corner = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    extent[axis] = least(box.tile[axis], box.extent[axis] - place[axis] * box.tile[axis]);
    corner += place[axis] * box.tile[axis] * box.strides[axis];
  }
  // Rows are padded with zeros to whole rounds of the lanes.
  const Index row = (extent[2] + kLanes - 1) / kLanes * kLanes;
  const Index cells = box.channels_in_a_sum * extent[0] * extent[1] * row;

  const int thread = threadIdx.x;
  const int lane = thread % kLanes, own_output = thread / kLanes % kOutputThreads;
  const int own_tap = thread / kLanes / kOutputThreads;
  double* staged = shared_arena;  // the taps, then the outputs
  double sums[kTaps][kOutputs] = {};
  Index x = thread % kStagedCells, y = 0, z = 0, channel = 0;  // of the cell that this thread brings in
  for (Index first = 0; first < cells; first += kStagedCells, x += kStagedCells) {
    for (; x >= row; x -= row) {
      if (++y == extent[1]) y = 0, ++z;
      if (z == extent[0]) z = 0, ++channel;
    }
    const bool is_cell = x < extent[2] && channel < box.channels_in_a_sum;
    const Index at =
        corner + channel * box.channel + z * box.strides[0] + y * box.strides[1] + x * box.strides[2];
    for (int line = thread / kStagedCells; line < kPatchTaps + kPatchOutputs;
         line += kCorrelationThreads / kStagedCells) {
      const int output = line - kPatchTaps;
      double value = 0;
      if (is_cell && line < patch.taps) value = work.input[at + work.taps[patch.first_tap + line]];
      if (is_cell && output >= 0 && output < patch.outputs)
        value = work.cotangent[at + (patch.first_output + output) * box.channel];
      staged[line * kStagedApart + thread % kStagedCells] = value;
    }
    __syncthreads();
#pragma unroll 4
    for (int cell = lane; cell < kStagedCells; cell += kLanes) {
      double factors[kOutputs];
#pragma unroll
      for (int o = 0; o < kOutputs; ++o)
        factors[o] = staged[(kPatchTaps + own_output + o * kOutputThreads) * kStagedApart + cell];
#pragma unroll
      for (int t = 0; t < kTaps; ++t) {
        const double value = staged[(own_tap + t * kTapThreads) * kStagedApart + cell];
#pragma unroll
        for (int o = 0; o < kOutputs; ++o) sums[t][o] = op::fma(value, factors[o], sums[t][o]);
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kTaps * kOutputs; ++i) {
    double sum = sums[i / kOutputs][i % kOutputs];
    if (kLanes > 1) {
      staged[thread] = sum;
      __syncthreads();
      const double* chains = staged + thread - lane;
      sum = op::add(op::add(chains[0], chains[1]), op::add(chains[2], chains[3]));
      __syncthreads();
    }
    const int tap = own_tap + i / kOutputs * kTapThreads, output = own_output + i % kOutputs * kOutputThreads;
    if (lane > 0 || tap >= patch.taps || output >= patch.outputs) continue;
    double& to = work.sums[tile * box.sums + patch.first_sum + tap * patch.apart + output];
    to = work.adds != 0 ? op::add(to, sum) : sum;
  }
}

struct GpuTileSums {
  const double* sums;
  Index tiles, length;
  double* table;
};

FP64SIM_INLINE void add_up_tiles(const GpuTileSums& arguments) {
  const Index i = Index{blockIdx.x} * kCorrelationThreads + threadIdx.x;
  if (i >= arguments.length) return;
  double total = 0;
#pragma unroll 8
  for (Index tile = 0; tile < arguments.tiles; ++tile)
    total = op::add(total, arguments.sums[tile * arguments.length + i]);
  arguments.table[i] = op::add(arguments.table[i], total);
}
