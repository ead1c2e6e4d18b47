// A correlation's sums over one tile, as a product of matrices: taps by cells, times cells by outputs. A few
// hundred cells at a time serve the whole patch from the near caches. Sums wait in memory between those
// rounds, so each stays one chain. Rows must be contiguous.

using fp64sim::CorrelatedBox;
using fp64sim::CorrelationArguments;
using fp64sim::SumPatch;

// The rows of a tile, in the order of its chains.
class TileRows {
 public:
  TileRows(const CorrelatedBox& box, Index tile) : box_(box) {
    const Index place[3] = {tile / box.tiles[2] / box.tiles[1], tile / box.tiles[2] % box.tiles[1],
                            tile % box.tiles[2]};
    for (int axis = 0; axis < 3; ++axis) {
      const Index first = place[axis] * box.tile[axis], rest = box.extent[axis] - first;
      extent_[axis] = rest < box.tile[axis] ? rest : box.tile[axis];
      corner_ += first * box.strides[axis];
    }
  }

  Index length() const { return extent_[2]; }
  bool is_done() const { return channel_ == box_.channels_in_a_sum; }
  Index take() {  // the offset of the next row
    const Index offset = corner_ + channel_ * box_.channel + z_ * box_.strides[0] + y_ * box_.strides[1];
    if (++y_ == extent_[1]) y_ = 0, ++z_;
    if (z_ == extent_[0]) z_ = 0, ++channel_;
    return offset;
  }

 private:
  const CorrelatedBox& box_;
  Index extent_[3]{};
  Index corner_ = 0, channel_ = 0, z_ = 0, y_ = 0;
};

// Those past the patch's end are its last one again.
template <int count>
FP64SIM_INLINE void take_taps(const CorrelationArguments& work, const SumPatch& patch, Index first,
                              Index (&taps)[count]) {
  FP64SIM_UNROLLED for (int t = 0; t < count; ++t) taps[t] =
      work.taps[patch.first_tap + (first + t < patch.taps ? first + t : patch.taps - 1)];
}

// One lane: a vector holds several outputs. The cotangent is transposed for that, and the input is read where
// it lies, one value at a time.

constexpr int kWideTaps = kLanes == 8 ? 8 : 6, kWideOutputs = 2 * kLanes;
constexpr Index kWideRound = 256;  // cells

struct WideSums {
  Vector values[kWideTaps][2];
};

// The cells of one round, and their cotangent as [cell][output] for each panel of outputs.
struct WideRound {
  Index cells[kWideRound];
  Index count;
  bool is_first, is_last;
};

template <class Load>
FP64SIM_INLINE void transpose_cells(Index first, Index end, double* to, Load load) {
  for (Index cell = first; cell < end; ++cell) {
    FP64SIM_UNROLLED for (int v = 0; v < 2; ++v)
        store_vector(to + cell * kWideOutputs + v * kLanes,
                     each_lane([&](int lane) { return load(cell, v * kLanes + lane); }));
  }
}

__attribute__((noinline)) void transpose_cotangent(const double* from, Index apart, Index outputs,
                                                   const WideRound& round, double* to) {
  if (outputs < kWideOutputs) {
    return transpose_cells(0, round.count, to, [&](Index cell, int output) {
      return output < outputs ? from[round.cells[cell] + output * apart] : 0;
    });
  }
  const auto load = [&](Index cell, int output) { return from[round.cells[cell] + output * apart]; };
  typedef double Four __attribute__((vector_size(32), aligned(8)));
  Index cell = 0;
  for (; cell + 4 <= round.count; cell += 4) {
    if (round.cells[cell + 3] != round.cells[cell] + 3) {
      transpose_cells(cell, cell + 4, to, load);
      continue;
    }
    FP64SIM_UNROLLED for (int first = 0; first < kWideOutputs; first += 4) {
      Four rows[4], pairs[4];
      FP64SIM_UNROLLED for (int i = 0; i < 4; ++i) rows[i] =
          *reinterpret_cast<const Four*>(from + round.cells[cell] + (first + i) * apart);
      FP64SIM_UNROLLED for (int i = 0; i < 4; i += 2) {
        pairs[i] = __builtin_shufflevector(rows[i], rows[i + 1], 0, 4, 2, 6);
        pairs[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 1, 5, 3, 7);
      }
      FP64SIM_UNROLLED for (int i = 0; i < 2; ++i) {
        double* column = to + (cell + i) * kWideOutputs + first;
        *reinterpret_cast<Four*>(column) = __builtin_shufflevector(pairs[i], pairs[i + 2], 0, 1, 4, 5);
        *reinterpret_cast<Four*>(column + 2 * kWideOutputs) =
            __builtin_shufflevector(pairs[i], pairs[i + 2], 2, 3, 6, 7);
      }
    }
  }
  transpose_cells(cell, round.count, to, load);
}

// Apart from its caller, so that all the sums stay in registers.
__attribute__((noinline)) void add_cells(const double* input, const Index (&given)[kWideTaps],
                                         const WideRound& round, const double* factors, WideSums& kept) {
  Index taps[kWideTaps];
  FP64SIM_UNROLLED for (int t = 0; t < kWideTaps; ++t) taps[t] = given[t];
  Vector sums[kWideTaps][2];
  FP64SIM_UNROLLED for (int i = 0; i < 2 * kWideTaps; ++i) sums[i / 2][i % 2] =
      round.is_first ? Vector{} : kept.values[i / 2][i % 2];
  const Index *cell = round.cells, *end = cell + round.count;
  do {
    const double* values = input + *cell;
    asm("" : "+r"(values));  // so that each tap is an index, and takes no addition
    const Vector low = load_vector(factors), high = load_vector(factors + kLanes);
    FP64SIM_UNROLLED for (int t = 0; t < kWideTaps; ++t) {
      const Vector value = values[taps[t]] - Vector{};
      sums[t][0] = fma_in_place(value, low, sums[t][0]);
      sums[t][1] = fma_in_place(value, high, sums[t][1]);
    }
    factors += kWideOutputs;
  } while (++cell != end);
  FP64SIM_UNROLLED for (int i = 0; i < 2 * kWideTaps; ++i) kept.values[i / 2][i % 2] = sums[i / 2][i % 2];
}

FP64SIM_INLINE void store_wide(const WideSums& sums, Index taps, Index outputs, bool adds, Index apart,
                               double* to) {
  for (int t = 0; t < kWideTaps && t < taps; ++t, to += apart) {
    if (outputs < kWideOutputs) {
      for (Index o = 0; o < outputs; ++o) to[o] = (adds ? to[o] : 0) + sums.values[t][o / kLanes][o % kLanes];
      continue;
    }
    FP64SIM_UNROLLED for (int v = 0; v < 2; ++v) store_vector(
        to + v * kLanes, adds ? load_vector(to + v * kLanes) + sums.values[t][v] : sums.values[t][v]);
  }
}

__attribute__((noinline)) void correlate_wide(const CorrelationArguments& work, const SumPatch& patch,
                                              TileRows rows, double* table, double* room) {
  const Index panels = (patch.outputs + kWideOutputs - 1) / kWideOutputs, apart = work.box.channel;
  auto* const waiting = reinterpret_cast<WideSums*>(room + panels * kWideRound * kWideOutputs);
  WideRound round;
  Index row = 0, x = rows.length();
  for (round.is_first = true, round.is_last = false; !round.is_last; round.is_first = false) {
    for (round.count = 0; round.count < kWideRound && !round.is_last;) {
      if (x == rows.length()) row = rows.take(), x = 0;
      round.cells[round.count++] = row + x++;
      round.is_last = x == rows.length() && rows.is_done();
    }
    for (Index first = 0; first < patch.outputs; first += kWideOutputs) {
      transpose_cotangent(work.cotangent + (patch.first_output + first) * apart, apart, patch.outputs - first,
                          round, room + first * round.count);
    }
    WideSums* kept = waiting;
    for (Index tap = 0; tap < patch.taps; tap += kWideTaps) {
      Index taps[kWideTaps];
      take_taps(work, patch, tap, taps);
      for (Index first = 0; first < patch.outputs; first += kWideOutputs) {
        double* to = table + tap * patch.apart + first;
        for (int t = 0; t < kWideTaps && round.is_last; ++t) __builtin_prefetch(to + t * patch.apart, 1);
        add_cells(work.input, taps, round, room + first * round.count, *kept);
        if (round.is_last)
          store_wide(*kept, patch.taps - tap, patch.outputs - first, work.adds != 0, patch.apart, to);
        if (!round.is_first || !round.is_last) ++kept;
      }
    }
  }
}

// Four lanes: a vector holds neighbouring cells, and both arrays are read where they lie.

constexpr int kChains = 4, kChainLanes = kLanes < kChains ? kLanes : kChains;
constexpr Index kNarrowRound = 400, kMostNarrowRows = 128;  // cells, and rows

typedef double Chains __attribute__((vector_size(8 * kChainLanes)));
typedef double UnalignedChains __attribute__((vector_size(8 * kChainLanes), aligned(8)));
typedef long long ChainMask __attribute__((vector_size(8 * kChainLanes)));

FP64SIM_INLINE Chains extended(Chains sum, Chains value, Chains factor) {
#if defined(__x86_64__)
  asm volatile("vfmadd231pd %1, %2, %0" : "+x"(sum) : "x"(value), "x"(factor));
  return sum;
#else
  return fma_in_place(value, factor, sum);
#endif
}

struct NarrowRound {
  Index rows[kMostNarrowRows];
  Index count, length;
  bool is_first;
};

// The sums wait in `room`, as [tap][output][lane].
template <int tap_count, int outputs>
__attribute__((noinline)) void add_rows(const CorrelationArguments& work, const SumPatch& patch,
                                        const NarrowRound& round, Index first_output, double* room) {
  const Index apart = work.box.channel, whole = round.length / kChains * kChains;
  for (int lane = 0; lane < kChains; lane += kChainLanes) {
    ChainMask in_row;
    FP64SIM_UNROLLED for (int i = 0; i < kChainLanes; ++i) in_row[i] =
        whole + lane + i < round.length ? -1 : 0;
    const double* input = work.input + lane;
    const double* cotangent = work.cotangent + (patch.first_output + first_output) * apart + lane;
    for (Index first_tap = 0; first_tap < patch.taps; first_tap += tap_count) {
      Index taps[tap_count];
      take_taps(work, patch, first_tap, taps);
      const auto kept = [&](int i) __attribute__((always_inline))->Chains& {
        const Index sum = (first_tap + i / outputs) * patch.outputs + first_output + i % outputs;
        return *reinterpret_cast<Chains*>(room + sum * kChains + lane);
      };
      Chains sums[tap_count * outputs];
      FP64SIM_UNROLLED for (int i = 0; i < tap_count * outputs; ++i) sums[i] =
          round.is_first ? Chains{} : kept(i);
      const auto add = [&](Index cell, auto load) __attribute__((always_inline)) {
        const double *values = input + cell, *given = cotangent + cell;
        asm("" : "+r"(values), "+r"(given));
        Chains factors[outputs];
        FP64SIM_UNROLLED for (int o = 0; o < outputs; ++o) factors[o] = load(given + o * apart);
        FP64SIM_UNROLLED for (int t = 0; t < tap_count; ++t) {
          const Chains value = load(values + taps[t]);
          FP64SIM_UNROLLED for (int o = 0; o < outputs; ++o) sums[t * outputs + o] =
              extended(sums[t * outputs + o], value, factors[o]);
        }
      };
      const auto load_all = [](const double* from) __attribute__((always_inline))->Chains {
        return *reinterpret_cast<const UnalignedChains*>(from);
      };
      // What lies past a row's end may be NaN.
      const auto load_rest = [&](const double* from) __attribute__((always_inline)) {
        return (Chains)((ChainMask)load_all(from) & in_row);
      };
      for (Index i = 0; i < round.count; ++i) {
        const Index end = round.rows[i] + whole;
        for (Index cell = round.rows[i]; cell < end; cell += kChains) add(cell, load_all);
        if (whole < round.length) add(end, load_rest);
      }
      FP64SIM_UNROLLED for (int i = 0; i < tap_count * outputs; ++i) kept(i) = sums[i];
    }
  }
}

__attribute__((noinline)) void correlate_narrow(const CorrelationArguments& work, const SumPatch& patch,
                                                TileRows rows, double* table, double* room) {
  NarrowRound round;
  round.length = rows.length();
  for (round.is_first = true; !rows.is_done(); round.is_first = false) {
    round.count = 0;
    while (!rows.is_done() && round.count < kMostNarrowRows && round.count * round.length < kNarrowRound)
      round.rows[round.count++] = rows.take();
    for (Index output = 0; output < patch.outputs;) {
      const Index left = patch.outputs - output, now = left == 4 ? 2 : (left < 3 ? left : 3);
      (now == 3 ? add_rows<4, 3> : (now == 2 ? add_rows<6, 2> : add_rows<9, 1>))(work, patch, round, output,
                                                                                 room);
      output += now;
    }
  }
  const double* chains = room;
  for (Index tap = 0; tap < patch.taps; ++tap) {
    for (Index output = 0; output < patch.outputs; ++output, chains += kChains) {
      double& to = table[tap * patch.apart + output];
      to = (work.adds != 0 ? to : 0) + ((chains[0] + chains[1]) + (chains[2] + chains[3]));
    }
  }
}

// `room` is aligned, and holds 256 + lanes * (taps + 8) doubles for each output, with those rounded up to 16.
void correlate_patch(const CorrelationArguments& work, const SumPatch& patch, Index tile, double* room) {
  double* table = work.sums + tile * work.box.sums + patch.first_sum;
  (work.box.lanes == 1 ? correlate_wide : correlate_narrow)(work, patch, TileRows(work.box, tile), table,
                                                            room);
}
