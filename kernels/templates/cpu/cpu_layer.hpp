// A layer as a product of matrices: outputs by taps, times taps by cells. A strip is three vectors of cells,
// from any rows. Some dozens of its taps at a time are copied side by side, and then serve all the outputs
// from the nearest cache. Sums wait in memory between those rounds, so each stays one chain.

using fp64sim::LayerArguments;
using fp64sim::Panel;

constexpr int kPanel = kLanes == 4 ? 4 : 8;    // a quarter of the registers
constexpr int kChunk = kLanes == 8 ? 24 : 48;  // the sums that wait between two rounds then fit the L2 cache
constexpr int kStrip = fp64sim::BuiltInKernels::kStrip;
constexpr int kLoneStrip = 8;  // for a panel of one output
constexpr Index kRound = kLanes == 8 ? 64 : 768 / kLanes;
constexpr Index kMostPanels = 128 / kPanel;
constexpr Index kPanelsThatPrefetch = 4;  // fewer have no time to spare for it

// Spare vectors at the end have no lanes.
struct Chunk {
  Index offsets[kChunk + kLoneStrip];
  Index lanes[kChunk + kLoneStrip];
  Index count;
};

FP64SIM_INLINE void store_some(double* to, Vector value, Index lanes) {
  lanes >= kLanes ? store_vector(to, value)
                  : store_lanes(to, value, lane_numbers() < static_cast<double>(lanes));
}

// Of the first `width` outputs of a panel.
template <int width, int vectors>
struct Sums {
  Vector values[width][vectors];

  template <class Load>
  FP64SIM_INLINE void add(const double* weights, Index taps, Load load) {
    _Pragma("GCC unroll 2") for (Index tap = 0; tap < taps; ++tap, weights += width == 1 ? 1 : kPanel) {
      Vector cells[vectors];
      FP64SIM_UNROLLED for (int v = 0; v < vectors; ++v) cells[v] = load(tap, v);
      FP64SIM_UNROLLED for (int o = 0; o < width; ++o) {
        const Vector weight = weights[o] - Vector{};
        FP64SIM_UNROLLED for (int v = 0; v < vectors; ++v) values[o][v] =
            width == 1 ? op::fma(weight, cells[v], values[o][v])
                       : fma_in_place(weight, cells[v], values[o][v]);
      }
    }
  }

  template <class Visit>
  FP64SIM_INLINE void each(Visit visit) {
    FP64SIM_UNROLLED for (int i = 0; i < width * vectors; ++i) visit(values[i / vectors][i % vectors], i);
  }

  FP64SIM_INLINE void store(const LayerArguments& layer, const Panel& panel, const Chunk& chunk,
                            Index first) const {
    FP64SIM_UNROLLED for (int v = 0; v < vectors; ++v) {
      double* to = layer.output + panel.first_output * layer.channel + chunk.offsets[first + v];
      const Index lanes = chunk.lanes[first + v];
      FP64SIM_UNROLLED for (int o = 0; o < width; ++o) {
        if (o >= panel.outputs) break;
        store_some(to + o * layer.channel, values[o][v] + layer.biases[panel.first_output + o], lanes);
      }
    }
  }
};

// A panel that shares its taps with no other reads them where they are.
template <int width, int vectors>
__attribute__((noinline)) void run_alone(const LayerArguments& layer, const Panel& panel,
                                         const Chunk& chunk) {
  const Index* taps = layer.taps + panel.first_tap;
  for (Index first = 0; first < chunk.count; first += vectors) {
    const double* cells[vectors];
    FP64SIM_UNROLLED for (int v = 0; v < vectors; ++v) cells[v] = layer.input + chunk.offsets[first + v];
    Sums<width, vectors> sums;
    sums.each([&](Vector& sum, int) { sum = panel.start - Vector{}; });
    sums.add(
        layer.weights + panel.first_weight, panel.taps, [&](Index tap, int v) __attribute__((always_inline)) {
          return load_vector(cells[v] + taps[tap]);
        });
    sums.store(layer, panel, chunk, first);
  }
}

// The first panel copies the strip as it goes, and each fetches its share of the next strip.
template <int width>
__attribute__((noinline)) void run_together(const LayerArguments& layer, const Panel* panels, Index count,
                                            const Chunk& chunk) {
  Vector strip[kRound][kStrip];
  Vector waiting[kChunk / kStrip][kMostPanels][width * kStrip];
  const Index all = panels->taps, rounds = (all + kRound - 1) / kRound;
  for (Index round = 0; round < rounds; ++round) {
    // The last round is a longest one.
    const Index done = all * round / rounds, now = all * (round + 1) / rounds - done;
    const Index* taps = layer.taps + panels->first_tap + done;
    for (Index first = 0; first < chunk.count; first += kStrip) {
      const Index next = first + kStrip < chunk.count ? first + kStrip : 0;
      const Index* next_taps = next == 0 && round + 1 < rounds ? taps + now : taps;
      const double *cells[kStrip], *next_cells[kStrip];
      FP64SIM_UNROLLED for (int v = 0; v < kStrip; ++v) {
        cells[v] = layer.input + chunk.offsets[first + v];
        next_cells[v] = layer.input + chunk.offsets[next + v];
      }
      const auto copying = [&](Index tap, int v) __attribute__((always_inline)) {
        return strip[tap][v] = load_vector(cells[v] + taps[tap]);
      };
      const auto copied = [&](Index tap, int v) __attribute__((always_inline)) { return strip[tap][v]; };
      for (Index i = 0; i < count; ++i) {
        const double* weights = layer.weights + panels[i].first_weight + done * kPanel;
        Vector* kept = waiting[first / kStrip][i];
        Sums<width, kStrip> sums{};
        if (round > 0) sums.each([&](Vector& sum, int j) { sum = kept[j]; });
        for (Index tap = i; tap < now && count >= kPanelsThatPrefetch; tap += count) {
          FP64SIM_UNROLLED for (int v = 0; v < kStrip; ++v)
              __builtin_prefetch(next_cells[v] + next_taps[tap], 0, 2);
        }
        i == 0 ? sums.add(weights, now, copying) : sums.add(weights, now, copied);
        round + 1 < rounds ? sums.each([&](Vector& sum, int j) { kept[j] = sum; })
                           : sums.store(layer, panels[i], chunk, first);
      }
    }
  }
}

// Vectors count through the box in storage order, and each row starts a new one.
void run_layer(const LayerArguments& given, Index begin, Index end) {
  const LayerArguments layer = given;
  const Index across = (layer.extent[2] + kLanes - 1) / kLanes;
  Chunk chunk{{}, {}, end - begin};
  Index x = begin % across * kLanes, y = begin / across % layer.extent[1],
        z = begin / across / layer.extent[1];
  for (Index i = 0; i < chunk.count; ++i) {
    chunk.offsets[i] = z * layer.plane + y * layer.row + x;
    chunk.lanes[i] = layer.extent[2] - x;
    if ((x += kLanes) >= layer.extent[2]) x = 0, ++y;
    if (y == layer.extent[1]) y = 0, ++z;
  }
  constexpr int kNarrow = 3 * kPanel / 4;
  for (Index first = 0, count = 0; first < layer.panel_count; first += count) {
    const Panel* panels = layer.panels + first;
    Index widest = panels->outputs;
    for (count = 1; count < kMostPanels && first + count < layer.panel_count && panels->width > 1 &&
                    panels[count].first_tap == panels->first_tap;
         ++count) {
      if (panels[count].outputs > widest) widest = panels[count].outputs;
    }
    if (panels->width == 1) {
      run_alone<1, kLoneStrip>(layer, *panels, chunk);
    } else if (count > 1) {
      (widest <= kNarrow ? run_together<kNarrow> : run_together<kPanel>)(layer, panels, count, chunk);
    } else if (widest <= kPanel / 2) {
      run_alone<kPanel / 2, 2 * kStrip>(layer, *panels, chunk);
    } else {
      (widest <= kNarrow ? run_alone<kNarrow, kStrip> : run_alone<kPanel, kStrip>)(layer, *panels, chunk);
    }
  }
}
