// One thread block takes a list of small passes and copies in turn, with a barrier in place of each launch.

// The list is in device memory. Each entry has its kind, its length in words, and then its arguments. Kind 0
// is a copy, and the passes count from 1.
struct SequenceArguments {
  const Word* begin;
  const Word* end;
};

// Here a box's `first_block` counts the elements of the boxes before it. One more box ends the list.
FP64SIM_INLINE void copy_in_block(const Word* words) {
  const auto elements = static_cast<unsigned>(words[0]);
  const auto* box = reinterpret_cast<const gpu::CopiedBox*>(words + 1);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < elements; i += blockDim.x) {
    while (box[1].first_block <= i) ++box;
    unsigned rest = i - static_cast<unsigned>(box->first_block);
    Index from = 0, to = 0;
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) {
      const auto length = static_cast<unsigned>(box->extent[axis]);
      from += rest % length * box->from_strides[axis];
      to += rest % length * box->to_strides[axis];
      rest /= length;
    }
    box->to[to] = box->from[from];
  }
}

template <class Pass>
FP64SIM_INLINE void pass_in_block(const Word* words) {
  const auto& arguments = *reinterpret_cast<const PassArguments<Pass>*>(words);
  const auto height = static_cast<unsigned>(arguments.frame.extent[1]);
  const auto width = static_cast<unsigned>(arguments.frame.extent[2]);
  const unsigned cells = static_cast<unsigned>(arguments.frame.extent[0]) * height * width;
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < cells; i += blockDim.x) {
    const unsigned row = i / width;
    MemoryCell<Pass> cell{arguments, {row / height, row % height, i % width}};
    Pass::body(cell);
  }
}

template <class... Passes>
FP64SIM_INLINE void run_sequence(const SequenceArguments& arguments) {
#pragma unroll 1
  for (const Word* entry = arguments.begin; entry != arguments.end; entry += entry[1]) {
    const auto kind = static_cast<int>(entry[0]);
    if (kind == 0) copy_in_block(entry + 2);
    int number = 0;
    ((kind == ++number ? pass_in_block<Passes>(entry + 2) : void()), ...);
    __syncthreads();
  }
}
