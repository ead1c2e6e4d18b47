// A layer as a product of matrices: outputs by taps, times taps by cells. A strip is three vectors of cells,
// from any rows. Some dozens of its taps at a time are copied side by side, and then serve all the outputs
// from the nearest cache. Sums wait in memory between those rounds, so each stays one chain.
//
// The host defines kPanel, the outputs in a panel, and kChunk, the most vectors in one call.

using fp64sim::LayerArguments;
using fp64sim::Panel;

constexpr int kStrip = 3;
constexpr int kLoneStrip = 8;  // for a panel of one output
constexpr Index kRound = kLanes == 8 ? 64 : 768 / kLanes;
constexpr Index kMostPanels = 128 / kPanel;

// Spare vectors at the end have no lanes.
struct Chunk {
  Index offsets[kChunk + kLoneStrip];
  Index lanes[kChunk + kLoneStrip];
  Index count;
};

template <int width, int vectors>
struct Sums {
  Vector values[width][vectors];

  template <class Load>
  FP64SIM_INLINE void add(const double* weights, Index taps, Load load) {
    _Pragma("GCC unroll 2") for (Index tap = 0; tap < taps; ++tap, weights += width) {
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

  FP64SIM_INLINE void copy(const Sums& other) {
    FP64SIM_UNROLLED for (int i = 0; i < width * vectors; ++i) values[i / vectors][i % vectors] =
        other.values[i / vectors][i % vectors];
  }

  FP64SIM_INLINE void store(const LayerArguments& layer, const Panel& panel, const Chunk& chunk,
                            Index first) const {
    FP64SIM_UNROLLED for (int v = 0; v < vectors; ++v) {
      double* to = layer.output + panel.first_output * layer.channel + chunk.offsets[first + v];
      const Index lanes = chunk.lanes[first + v];
      FP64SIM_UNROLLED for (int o = 0; o < width; ++o) {
        if (o >= panel.outputs) break;
        const Vector output = values[o][v] + layer.biases[panel.first_output + o];
        lanes == kLanes
            ? store_vector(to + o * layer.channel, output)
            : store_lanes(to + o * layer.channel, output, lane_numbers() < static_cast<double>(lanes));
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
    Sums<width, vectors> sums{};
    sums.add(
        layer.weights + panel.first_weight, panel.taps, [&](Index tap, int v) __attribute__((always_inline)) {
          return load_vector(cells[v] + taps[tap]);
        });
    sums.store(layer, panel, chunk, first);
  }
}

// The first panel copies the strip as it goes, and each fetches its share of the next strip.
__attribute__((noinline)) void run_together(const LayerArguments& layer, const Panel* panels, Index count,
                                            const Chunk& chunk) {
  Vector strip[kRound][kStrip];
  Sums<kPanel, kStrip> waiting[kChunk / kStrip][kMostPanels];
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
        Sums<kPanel, kStrip> sums{};
        if (round > 0) sums.copy(waiting[first / kStrip][i]);
        for (Index tap = i; tap < now; tap += count) {
          FP64SIM_UNROLLED for (int v = 0; v < kStrip; ++v)
              __builtin_prefetch(next_cells[v] + next_taps[tap], 0, 2);
        }
        i == 0 ? sums.add(weights, now, copying) : sums.add(weights, now, copied);
        round + 1 < rounds ? waiting[first / kStrip][i].copy(sums)
                           : sums.store(layer, panels[i], chunk, first);
      }
    }
  }
}

// Vectors count through the box in storage order, and each row starts a new one.
extern "C" void run_layer(const LayerArguments& given, Index begin, Index end) {
  const LayerArguments layer = given;
  const Index across = (layer.extent[2] + kLanes - 1) / kLanes;
  Chunk chunk{{}, {}, end - begin};
  for (Index i = 0; i < chunk.count; ++i) {
    const Index row = (begin + i) / across, x = (begin + i) % across * kLanes;
    chunk.offsets[i] = row / layer.extent[1] * layer.plane + row % layer.extent[1] * layer.row + x;
    chunk.lanes[i] = layer.extent[2] - x < kLanes ? layer.extent[2] - x : kLanes;
  }
  for (Index first = 0, count = 0; first < layer.panel_count; first += count) {
    const Panel* panels = layer.panels + first;
    count = 1;
    while (count < kMostPanels && first + count < layer.panel_count &&
           panels[count].first_tap == panels->first_tap)
      ++count;
    if (panels->width == 1) {
      count = 1;
      run_alone<1, kLoneStrip>(layer, *panels, chunk);
    } else if (count == 1) {
      run_alone<kPanel, kStrip>(layer, *panels, chunk);
    } else {
      run_together(layer, panels, count, chunk);
    }
  }
}
