// Sums, minima and maxima in vector registers, which end up in an exact Total on the host's side.

class Accumulator {
 public:
  template <Reduce kind>
  FP64SIM_INLINE void add(Vector terms, const Arguments& arguments, int number) {
    kind_ = kind;
    if constexpr (kind == Reduce::sum) {
      add_exactly(terms, arguments, number);
    } else {
      // Signed integers in the order of the doubles, with -0 below +0.
      const Integers key = flip((Integers)(kind == Reduce::min ? -terms : terms));
      largest_ = key > largest_ ? key : largest_;
      is_nan_ |= terms != terms;
    }
  }

  FP64SIM_INLINE void finish(const Arguments& arguments, int number) const {
    if (kind_ == Reduce::sum) {
      hand_over(high_, arguments, number, kind_);
      hand_over(low_, arguments, number, kind_);
      return;
    }
    const Vector largest = is_nan_ ? op::splat<Vector>(__builtin_nan("")) : (Vector)flip(largest_);
    hand_over(kind_ == Reduce::min ? -largest : largest, arguments, number, kind_);
  }

  template <Reduce kind>
  static FP64SIM_INLINE Vector neutral() {
    return op::splat<Vector>(
        kind == Reduce::sum ? 0 : (kind == Reduce::min ? __builtin_inf() : -__builtin_inf()));
  }

 private:
  static FP64SIM_INLINE Integers flip(Integers bits) { return bits ^ (Integers)((Bits)(bits < 0) >> 1); }

  // Knuth's TwoSum: a + b is exactly the result plus `error`, unless something overflows.
  static FP64SIM_INLINE Vector two_sum(Vector a, Vector b, Vector& error) {
    const Vector sum = a + b;
    const Vector from_b = sum - a;
    error = (a - (sum - from_b)) + (b - from_b);
    return sum;
  }

  // Two doubles a lane hold nearly every sum whole. What they cannot hold goes to the Total at once.
  FP64SIM_INLINE void add_exactly(Vector terms, const Arguments& arguments, int number) {
    Vector error;
    Vector rest;
    Vector high = two_sum(high_, terms, error);
    Vector low = two_sum(low_, error, rest);
    if (__builtin_expect(any(rest != 0.0), 0)) {
      const Integers finite = rest - rest == 0.0;
      hand_over(finite ? rest : terms, arguments, number, Reduce::sum);
      high = finite ? high : high_;
      low = finite ? low : low_;
    }
    high_ = high;
    low_ = low;
  }

  __attribute__((noinline, cold)) static void hand_over(Vector terms, const Arguments& arguments, int number,
                                                        Reduce kind) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (kind == Reduce::sum && terms[lane] == 0) continue;
      arguments.add_to_total(arguments.totals, number, static_cast<int>(kind), terms[lane]);
    }
  }

  Reduce kind_ = Reduce::sum;
  Vector high_{};
  Vector low_{};
  Integers largest_ = flip((Integers)neutral<Reduce::max>());
  Integers is_nan_{};
};
