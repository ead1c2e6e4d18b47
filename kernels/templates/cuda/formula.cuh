// Rounds totals as the host would (engine/parallel/total.cpp), and computes what follows from them. One small
// block does it between two sweeps, so that the host need not wait for either.

template <class Pass>
struct FormulaArguments {
  gpu::Scalars scalars;
  gpu::Derivation derivation;
  double uniforms[Pass::uniforms + 1];
};

namespace total {

constexpr Word kSign = Word{1} << 63, kInfinity = Word{0x7ff} << 52, kNan = Word{0xfff} << 51;

// Brings every limb but the last into [0, 2^32), after multiplying the number by `sign`.
FP64SIM_INLINE void carry(Index* limbs, Index sign) {
  Index carried = 0;
  for (int i = 0; i < kLimbs; ++i) {
    const Index limb = sign * limbs[i] + carried;
    carried = limb >> 32;
    limbs[i] = i + 1 < kLimbs ? limb & 0xffffffff : limb;
  }
}

// To nearest even. The limbs are carried and not negative.
FP64SIM_INLINE Word rounded_bits(const Index* limbs) {
  int top = kLimbs - 1;
  while (top > 0 && limbs[top] == 0) --top;
  const int dropped = most(32 * top + 64 - __clzll(limbs[top]) - 53, 0);
  const auto bits_from = [&](int place) {
    const auto limb = [&](int i) { return i <= top ? Word(limbs[i]) : 0; };
    const int first = place / 32, shift = place % 32;
    return (limb(first) | limb(first + 1) << 32) >> shift | limb(first + 2) << 32 << (32 - shift);
  };
  Word significand = bits_from(dropped);
  if (dropped > 0 && (bits_from(dropped - 1) & 1) != 0) {
    const int half = dropped - 1;
    Word past_half = limbs[half / 32] & ((Index{1} << half % 32) - 1);
    for (int i = 0; i < half / 32; ++i) past_half |= limbs[i];
    if (past_half != 0 || significand % 2 == 1) ++significand;
  }
  // The significand's leading bit adds one to the exponent, as it should for all but subnormals.
  return least((Word(dropped) << 52) + significand, kInfinity);
}

FP64SIM_INLINE Word sum_bits(Word* words) {
  const bool has_positive = words[kPositiveInfinities] != 0, has_negative = words[kNegativeInfinities] != 0;
  if (words[kNans] != 0 || (has_positive && has_negative)) return kNan;
  if (has_positive || has_negative) return has_positive ? kInfinity : kSign | kInfinity;
  Index* limbs = reinterpret_cast<Index*>(words);
  carry(limbs, 1);
  const bool is_negative = limbs[kLimbs - 1] < 0;
  if (is_negative) carry(limbs, -1);
  return (is_negative ? kSign : 0) | rounded_bits(limbs);
}

FP64SIM_INLINE Word extreme_bits(Word key, Reduce how) {
  if (key == ~Word{0}) return kNan;
  if (key == 0) return how == Reduce::min ? kInfinity : kSign | kInfinity;
  const Word order = how == Reduce::min ? ~key : key;
  return (order & kSign) != 0 ? order ^ kSign : ~order;
}

}  // namespace total

template <class Pass>
struct FormulaCell {
  using Value = double;

  const FormulaArguments<Pass>& arguments;

  template <int number>
  FP64SIM_INLINE double uniform() const {
    return arguments.uniforms[number];
  }

  template <int, int result, int, int, int>
  FP64SIM_INLINE double load() const {
    return shared_arena[result];
  }

  template <int, int, int number>
  FP64SIM_INLINE void store(double value) const {
    arguments.derivation.values[number] = value;
  }
};

template <class Pass, Reduce... kinds>
FP64SIM_INLINE void run_formula(const FormulaArguments<Pass>& arguments) {
  constexpr int kCount = sizeof...(kinds);
  if (has_stopped(arguments.scalars)) return;
  for (int i = threadIdx.x; i < kCount; i += blockDim.x) {
    Word* words = arguments.scalars.totals + i * gpu::kTotalWords;
    Reduce how = Reduce::sum;
    int each = 0;
    ((how = each++ == i ? kinds : how), ...);
    shared_arena[i] = op::from_bits(how == Reduce::sum ? total::sum_bits(words)
                                                       : total::extreme_bits(words[total::kKey], how));
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kCount * gpu::kTotalWords; i += blockDim.x) arguments.scalars.totals[i] = 0;
  if (threadIdx.x != 0) return;

  FormulaCell<Pass> cell{arguments};
  Pass::body(cell);
  const gpu::Derivation& derivation = arguments.derivation;
  if (derivation.loop == nullptr) return;
  bool non_finite = false;
  for (int i = 0; i < kCount; ++i)
    non_finite |= (op::to_bits(shared_arena[i]) & total::kInfinity) == total::kInfinity;
  const bool holds = derivation.values[0] != 0;
  *derivation.loop = {double(holds || (non_finite && derivation.stops_if_non_finite != 0)),
                      double(derivation.passes), double(holds), double(non_finite)};
}
