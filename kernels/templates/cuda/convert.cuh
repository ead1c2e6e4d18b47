// Copies another library's array, of any real type and with any strides, to doubles or floats.

template <class Number>
FP64SIM_INLINE Number number_at(const gpu::Numbers& numbers, Index place) {
  return static_cast<const Number*>(numbers.data)[place];
}

// A float of 16 bits. Its exponent and fraction go where a double has them, and a product corrects the bias.
FP64SIM_INLINE double from_short_float(Word bits, int fraction_bits) {
  const Word size = bits & 0x7fff, top = 0x7fff >> fraction_bits, moved = size << (52 - fraction_bits);
  const double value = size >> fraction_bits == top
                           ? op::from_bits(moved | Word{0x7ff} << 52)
                           : op::from_bits(moved) * op::from_bits((2046 - top / 2) << 52);
  return op::from_bits(op::to_bits(value) | bits >> 15 << 63);
}

FP64SIM_INLINE double value_at(const gpu::Numbers& numbers, Index place) {
  const bool is_float = numbers.kind == gpu::kFloat, is_signed = numbers.kind == gpu::kSigned;
  if (numbers.bits == 64) {
    if (is_float) return number_at<double>(numbers, place);
    return is_signed ? double(number_at<long long>(numbers, place)) : double(number_at<Word>(numbers, place));
  }
  if (numbers.bits == 32) {
    if (is_float) return number_at<float>(numbers, place);
    return is_signed ? double(number_at<int>(numbers, place)) : double(number_at<unsigned>(numbers, place));
  }
  if (numbers.bits == 16) {
    const unsigned short bits = number_at<unsigned short>(numbers, place);
    if (is_float || numbers.kind == gpu::kBrainFloat) return from_short_float(bits, is_float ? 10 : 7);
    return is_signed ? double(short(bits)) : double(bits);
  }
  const unsigned char byte = number_at<unsigned char>(numbers, place);
  if (numbers.kind == gpu::kBoolean) return byte != 0 ? 1 : 0;
  return is_signed ? double(static_cast<signed char>(byte)) : double(byte);
}

FP64SIM_INLINE void convert_numbers(const gpu::Conversion& job) {
  Word largest = 0;  // finite sizes are in the order of their bits
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < job.count;
       i += Index{gridDim.x} * blockDim.x) {
    Index rest = i, from = 0, to = 0;
    for (int axis = int(job.axes) - 1; axis >= 0; --axis) {
      from += rest % job.extent[axis] * job.from.strides[axis];
      to += rest % job.extent[axis] * job.to.strides[axis];
      rest /= job.extent[axis];
    }
    const double value = value_at(job.from, from);
    const Word size = op::to_bits(value) << 1 >> 1;
    if (size > largest && size < Word{0x7ff} << 52) largest = size;
    if (job.to.bits == 32) {
      static_cast<float*>(job.to.data)[to] = float(value);
    } else {
      static_cast<double*>(job.to.data)[to] = job.largest != nullptr ? double(float(value)) : value;
    }
  }
  if (job.largest != nullptr) atomicMax(job.largest, largest);
}
