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

FP64SIM_INLINE void store_wide(const CorrelationArguments& work, const SumPatch& patch, const WideSums& sums,
                               Index first_tap, Index first_output, double* table) {
  const Index outputs = patch.outputs - first_output;
  FP64SIM_UNROLLED for (int t = 0; t < kWideTaps; ++t) {
    if (first_tap + t >= patch.taps) break;
    double* to = table + (first_tap + t) * patch.apart + first_output;
    FP64SIM_UNROLLED for (int v = 0; v < 2; ++v) {
      const Vector sum = sums.values[t][v];
      if (outputs >= (v + 1) * kLanes) {
        store_vector(to + v * kLanes, work.adds != 0 ? load_vector(to + v * kLanes) + sum : sum);
        continue;
      }
      for (Index o = v * kLanes; o < outputs; ++o) to[o] = (work.adds != 0 ? to[o] : 0) + sum[o - v * kLanes];
    }
  }
}

// To [cell][output], for one panel of outputs.
FP64SIM_INLINE void transpose_cotangent(const double* from, Index apart, Index outputs, const Index* cells,
                                        Index count, double* to) {
  if (outputs >= kWideOutputs) {
    for (Index cell = 0; cell < count; ++cell) {
      const double* values = from + cells[cell];
      FP64SIM_UNROLLED for (int v = 0; v < 2; ++v)
          store_vector(to + cell * kWideOutputs + v * kLanes,
                       each_lane([&](int lane) { return values[(v * kLanes + lane) * apart]; }));
    }
    return;
  }
  for (Index cell = 0; cell < count; ++cell) {
    for (Index o = 0; o < kWideOutputs; ++o)
      to[cell * kWideOutputs + o] = o < outputs ? from[cells[cell] + o * apart] : 0;
  }
}

__attribute__((noinline)) void correlate_wide(const CorrelationArguments& work, const SumPatch& patch,
                                              TileRows rows, double* table, double* room) {
  const Index panels = (patch.outputs + kWideOutputs - 1) / kWideOutputs;
  auto* const waiting = reinterpret_cast<WideSums*>(room + panels * kWideRound * kWideOutputs);
  Index cells[kWideRound];
  Index row = 0, x = rows.length();
  for (bool is_first = true, is_last = false; !is_last; is_first = false) {
    Index count = 0;
    for (; count < kWideRound && !is_last; is_last = x == rows.length() && rows.is_done()) {
      if (x == rows.length()) row = rows.take(), x = 0;
      cells[count++] = row + x++;
    }
    for (Index panel = 0; panel < panels; ++panel) {
      const Index first = panel * kWideOutputs;
      transpose_cotangent(work.cotangent + (patch.first_output + first) * work.box.channel, work.box.channel,
                          patch.outputs - first, cells, count, room + first * count);
    }
    for (Index first_tap = 0; first_tap < patch.taps; first_tap += kWideTaps) {
      Index taps[kWideTaps];
      take_taps(work, patch, first_tap, taps);
      for (Index panel = 0; panel < panels; ++panel) {
        WideSums* kept = is_first && is_last ? waiting : waiting + first_tap / kWideTaps * panels + panel;
        WideSums sums;
        FP64SIM_UNROLLED for (int i = 0; i < 2 * kWideTaps; ++i) sums.values[i / 2][i % 2] =
            is_first ? Vector{} : kept->values[i / 2][i % 2];
        const double* factors = room + panel * kWideOutputs * count;
        _Pragma("GCC unroll 2") for (Index cell = 0; cell < count; ++cell, factors += kWideOutputs) {
          const double* values = work.input + cells[cell];
          asm("" : "+r"(values));  // so that each tap is an index, and takes no addition
          const Vector low = load_vector(factors), high = load_vector(factors + kLanes);
          FP64SIM_UNROLLED for (int t = 0; t < kWideTaps; ++t) {
            const Vector value = values[taps[t]] - Vector{};
            sums.values[t][0] = fma_in_place(value, low, sums.values[t][0]);
            sums.values[t][1] = fma_in_place(value, high, sums.values[t][1]);
          }
        }
        FP64SIM_UNROLLED for (int i = 0; i < 2 * kWideTaps; ++i) kept->values[i / 2][i % 2] =
            sums.values[i / 2][i % 2];
        if (is_last) store_wide(work, patch, *kept, first_tap, panel * kWideOutputs, table);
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
