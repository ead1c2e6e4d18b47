// Sums, minima and maxima in vectors, which end up in an exact Total on the host's side.

// The total that a vector's lanes go to. With `apart`, each has its own, from the one at `column` on.
struct Destination {
  int number;
  short column = 0;
  bool apart = false;
};

// Lanes outside the box hold the neutral value, and may have no total.
inline void hand_over(Vector terms, const Arguments& arguments, Destination to, Reduce kind) {
  const double neutral = kind == Reduce::sum ? 0 : (kind == Reduce::min ? __builtin_inf() : -__builtin_inf());
  for (int lane = 0; lane < kLanes; ++lane) {
    if (terms[lane] == neutral) continue;
    arguments.add_to_total(arguments.totals, to.number, to.apart ? to.column + lane : 0,
                           static_cast<int>(kind), terms[lane]);
  }
}

template <int bytes>
struct Words {
  typedef int Type __attribute__((vector_size(bytes)));
};

// Of 64-bit lanes that hold small numbers.
template <int bytes>
FP64SIM_INLINE int largest_lane(typename Words<bytes>::Type words) {
  if constexpr (bytes == 16) {
    return words[0] > words[2] ? words[0] : words[2];
  } else {
    struct Halves {
      typename Words<bytes / 2>::Type low, high;
    };
    const Halves halves = __builtin_bit_cast(Halves, words);
    return largest_lane<bytes / 2>(halves.low > halves.high ? halves.low : halves.high);
  }
}

// Takes its terms a batch at a time. Two doubles a lane hold most sums whole. Where they cannot, as in the
// tails of a Gaussian, the terms are cut into integers by their exponents, which takes about twice as long.
class ExactSum {
 public:
  static constexpr int kBatch = 32;
  static constexpr int kGroup = 32 / kLanes;  // vectors that go to the same bins
  Vector terms[kBatch + kGroup];

  __attribute__((noinline)) void add(int count, const Arguments& arguments, Destination to) {
    if (count < kBatch) {
      FP64SIM_UNROLLED for (int i = 0; i < kGroup; ++i) terms[count + i] = Vector{};
    }
    if (are_zeros(count)) return;
    if (batches_to_bin_ == 0) {
      if (add_to_pairs(count)) return;
      batches_to_bin_ = kBatchesUntilNextTry;
    }
    --batches_to_bin_;
    if (binned_ == 0) {
      for (Bits& bin : bins_) bin = Bits{};
    }
    int tops[kBatch / kGroup];  // all come first, so that no group waits for its own
    for (int i = 0; i < count; i += kGroup) tops[i / kGroup] = top_bin(terms + i);
    for (int i = 0; i < count; i += kGroup) add_to_bins(terms + i, tops[i / kGroup], arguments, to);
    if ((binned_ += kBatch) == kMostBinned) empty_bins(arguments, to);
  }

  __attribute__((noinline)) void finish(int count, const Arguments& arguments, Destination to) {
    add(count, arguments, to);
    for (const Pair& pair : pairs_) {
      hand_over(pair.high, arguments, to, Reduce::sum);
      hand_over(pair.low, arguments, to, Reduce::sum);
    }
    if (binned_ > 0) empty_bins(arguments, to);
  }

 private:
  static constexpr int kBatchesUntilNextTry = 16;
  // Bin i counts units of 2^(48 i - 1074). A term adds at most 2^48 of them, so 2^14 terms fit in 63 bits.
  static constexpr int kBinBits = 48, kBins = 43, kMostBinned = (1 << 14) / kLanes;

  struct Pair {
    Vector high{}, low{};
  };

  // a - b, by the multiply-add units. On cores whose adders are apart from those, both kinds then have work.
  FP64SIM_INLINE Vector minus(Vector a, Vector b) const { return op::fma(minus_one_, b, a); }

  FP64SIM_INLINE bool are_zeros(int count) const {
    if (any(terms[0] != 0.0)) return false;
    Bits all{};
    for (int i = 0; i < count; i += 2) all |= op::to_bits(terms[i]) | op::to_bits(terms[i + 1]);
    return !any(all << 1 != 0);
  }

  // Leaves the pairs as they were if they would lose a bit.
  FP64SIM_INLINE bool add_to_pairs(int count) {
    Pair pairs[2] = {pairs_[0], pairs_[1]};
    Bits lost{};
    for (int i = 0; i < count; i += 2) {
      FP64SIM_UNROLLED for (int chain = 0; chain < 2; ++chain) {
        // Knuth's TwoSum: high + term is exactly sum + error, unless something overflows.
        const auto [high, low] = pairs[chain];
        const Vector term = terms[i + chain], sum = high + term, from_term = minus(sum, high);
        const Vector error = minus(high, minus(sum, from_term)) + minus(term, from_term);
        // A sum is exact if taking either part from it leaves the other.
        const Vector new_low = low + error;
        lost |= (op::to_bits(new_low - low) ^ op::to_bits(error)) |
                (op::to_bits(new_low - error) ^ op::to_bits(low));
        pairs[chain] = {sum, new_low};
      }
    }
    if (any(lost << 1 != 0)) return false;
    pairs_[0] = pairs[0];
    pairs_[1] = pairs[1];
    return true;
  }

  // 1.5 * 2^52 of the bin's units. Adding it rounds a number to whole units, whose count is then in the low
  // bits.
  static FP64SIM_INLINE unsigned long long rounder(int bin) {
    return (kBinBits * bin + 1ULL) << 52 | 1ULL << 51;
  }

  // Leaves in each term what is finer than the bin's unit.
  FP64SIM_INLINE void add_to_bin(int bin, Vector (&rests)[kGroup]) {
    const Bits offset = Bits{} + rounder(bin);
    Bits units = bins_[bin] - offset * kGroup;
    FP64SIM_UNROLLED for (Vector& rest : rests) {
      const Vector rounded = op::from_bits(offset) + rest;
      units += op::to_bits(rounded);
      rest -= minus(rounded, op::from_bits(offset));
    }
    bins_[bin] = units;
  }

  static FP64SIM_INLINE bool is_any_left(const Vector (&rests)[kGroup]) {
    Bits left{};
    FP64SIM_UNROLLED for (const Vector& rest : rests) left |= op::to_bits(rest);
    return any(left << 1 != 0);
  }

  static FP64SIM_INLINE int top_bin(const Vector* group) {
    HalfWords sizes{};  // the upper half of each lane has its exponent
    FP64SIM_UNROLLED for (int i = 0; i < kGroup; ++i) {
      const auto size = (HalfWords)op::abs(group[i]);
      sizes = size > sizes ? size : sizes;
    }
    return (largest_lane<sizeof(Vector)>((HalfWords)((Bits)sizes >> 52)) + 51U) / kBinBits;
  }

  FP64SIM_INLINE void add_to_bins(const Vector* group, int bin, const Arguments& arguments, Destination to) {
    Vector rests[kGroup];
    FP64SIM_UNROLLED for (int i = 0; i < kGroup; ++i) rests[i] = group[i];
    if (__builtin_expect(bin >= kBins, 0)) {
      for (int i = 0; i < kGroup; ++i) hand_over(group[i], arguments, to, Reduce::sum);
      return;
    }
    if (bin < 2) bin = 2;
    FP64SIM_UNROLLED for (int i = 0; i < 3; ++i) add_to_bin(bin--, rests);
    while (is_any_left(rests)) add_to_bin(bin--, rests);
  }

  __attribute__((noinline)) void empty_bins(const Arguments& arguments, Destination to) {
    for (int bin = 0; bin < kBins; ++bin) {
      Integers counts = (Integers)bins_[bin];
      if (!any(counts != 0)) continue;
      for (int lane = 1; lane < kLanes && !to.apart; ++lane) {
        counts[0] += counts[lane];
        counts[lane] = 0;
      }
      const double unit = op::from_bits(rounder(bin) + 1) - op::from_bits(rounder(bin));
      const Integers low = counts & 0xffffffff;
      hand_over(__builtin_convertvector(low, Vector) * unit, arguments, to, Reduce::sum);
      hand_over(__builtin_convertvector(counts - low, Vector) * unit, arguments, to, Reduce::sum);
    }
    binned_ = 0;
  }

  Vector minus_one_ = op::splat<Vector>(-1);  // which the compiler must not know
  Pair pairs_[2];
  int batches_to_bin_ = 0;
  int binned_ = 0;  // vectors, at most
  Bits bins_[kBins];
};

// What a loop keeps in registers for one total.
class Accumulator {
 public:
  ExactSum* sum;

  template <Reduce kind>
  FP64SIM_INLINE void add(Vector terms, const Arguments& arguments, Destination to) {
    if constexpr (kind == Reduce::sum) {
      sum->terms[waiting_] = terms;
      if (__builtin_expect(++waiting_ < ExactSum::kBatch, 1)) return;
      sum->add(waiting_, arguments, to);
      waiting_ = 0;
    } else {
      least_ = op::min(least_, kind == Reduce::min ? terms : -terms);
    }
  }

  template <Reduce kind>
  FP64SIM_INLINE void finish(const Arguments& arguments, Destination to) const {
    if constexpr (kind == Reduce::sum) {
      sum->finish(waiting_, arguments, to);
    } else {
      hand_over(kind == Reduce::min ? least_ : -least_, arguments, to, kind);
    }
  }

  template <Reduce kind>
  static FP64SIM_INLINE Vector neutral() {
    return op::splat<Vector>(
        kind == Reduce::sum ? 0 : (kind == Reduce::min ? __builtin_inf() : -__builtin_inf()));
  }

 private:
  int waiting_ = 0;
  Vector least_ = neutral<Reduce::min>();  // of the negated terms, for a maximum, since min is the cheaper
};
