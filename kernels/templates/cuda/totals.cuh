// Exact sums, minima and maxima, in the words of engine/parallel/total.hpp. They use integers only, so their
// order is free and a card with few FP64 units does them as fast as any.
namespace total {

constexpr int kLimbs = 68, kNans = 68, kPositiveInfinities = 69, kNegativeInfinities = 70, kKey = 71;

// Carries as it adds, so that a limb grows with the number of these calls and not with the number of terms.
FP64SIM_INLINE void add_limb(Word* words, int limb, Index value) {
  const Index carry = limb + 1 < kLimbs ? value >> 32 : 0;
  const Word rest = value - carry * (Index{1} << 32);
  if (rest != 0) atomicAdd(words + limb, rest);
  if (carry != 0) atomicAdd(words + limb + 1, static_cast<Word>(carry));
}

FP64SIM_INLINE void merge_word(Word* words, int word, Word value) {
  if (word < kLimbs) {
    add_limb(words, word, value);
  } else if (value != 0) {
    atomicMax(words + word, value);
  }
}

// A thread's share of one total. A sum keeps four neighbouring limbs in registers, which take any term
// within 64 binary orders of magnitude; only a term outside them makes the thread go to memory.
struct Share {
  Index limbs[4] = {};
  int first_limb = 0;
  Word key = 0;

  template <Reduce how>
  FP64SIM_INLINE void add(double term, Word* words) {
    const Word bits = op::to_bits(term);
    const bool is_negative = bits >> 63 != 0;
    const int exponent = bits >> 52 & 0x7ff;
    const Word fraction = bits & ((Word{1} << 52) - 1);
    const bool is_nan = exponent == 0x7ff && fraction != 0;
    if (how != Reduce::sum) {
      const Word order = is_negative ? ~bits : bits | Word{1} << 63;
      key = most(key, is_nan ? ~Word{0} : (how == Reduce::max ? order : ~order));
    } else if (exponent == 0x7ff) {
      words[is_nan ? kNans : (is_negative ? kNegativeInfinities : kPositiveInfinities)] = 1;
    } else if (bits << 1 != 0) {
      add_finite(fraction | Word{exponent > 0} << 52, most(exponent - 1, 0), is_negative, words);
    }
  }

  FP64SIM_INLINE void add_finite(Word significand, int place, bool is_negative, Word* words) {
    const int limb = place / 32;
    if (limb != first_limb && limb != first_limb + 1) {
      flush_limbs(words);
      first_limb = limb > first_limb ? limb - 1 : limb;
    }
    const Word upper = significand >> (32 - place % 32);
    const auto piece = [&](Word bits) {
      return is_negative ? -Index(bits & 0xffffffff) : Index(bits & 0xffffffff);
    };
    const Index low = piece(significand << place % 32), middle = piece(upper), high = piece(upper >> 32);
    const bool is_first = limb == first_limb;
    limbs[0] += is_first ? low : 0;
    limbs[1] += is_first ? middle : low;
    limbs[2] += is_first ? high : middle;
    limbs[3] += is_first ? 0 : high;
  }

  FP64SIM_INLINE void flush_limbs(Word* words) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      add_limb(words, first_limb + i, limbs[i]);
      limbs[i] = 0;
    }
  }

  FP64SIM_INLINE void flush(Word* words) {
    flush_limbs(words);
    merge_word(words, kKey, key);
  }
};

// A block gathers its threads' shares in shared memory, in several copies so that few threads contend for
// one. With no copies, for more totals than shared memory holds, threads go to the launch's totals.
template <int count, int copies>
struct Gathering {
  static constexpr int kWords = count * gpu::kTotalWords;

  // The launch's totals lie `totals_apart` totals apart.
  FP64SIM_INLINE Gathering(Word* launch_totals, int thread_number, int thread_count, Index totals_apart = 1)
      : totals(launch_totals),
        stride(totals_apart * gpu::kTotalWords),
        thread(thread_number),
        threads(thread_count) {
    if constexpr (copies > 0) {
      for (int i = thread; i < copies * kWords; i += threads) shared()[i] = 0;
      __syncthreads();
    }
  }

  static FP64SIM_INLINE Word* shared() { return reinterpret_cast<Word*>(shared_arena); }

  FP64SIM_INLINE Word* words(int number) const {
    if constexpr (copies == 0) return totals + number * stride;
    return shared() + thread % most(copies, 1) * kWords + number * gpu::kTotalWords;
  }

  FP64SIM_INLINE void finish() {
#pragma unroll
    for (int number = 0; number < count; ++number) shares[number].flush(words(number));
    if constexpr (copies > 0) {
      __syncthreads();
      for (int i = thread; i < kWords; i += threads) {
        const int word = i % gpu::kTotalWords;
        Word value = 0;
        for (int copy = 0; copy < copies; ++copy) {
          const Word part = shared()[copy * kWords + i];
          value = word < kLimbs ? value + part : most(value, part);
        }
        merge_word(totals + i / gpu::kTotalWords * stride, word, value);
      }
    }
  }

  Word* totals;
  Index stride;
  int thread, threads;
  Share shares[count > 0 ? count : 1];
};

}  // namespace total
