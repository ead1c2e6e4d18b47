#include "io/arrays/file_volume.hpp"

#include <gmock/gmock.h>

#include <map>

namespace fp64sim {
namespace {

// Stands for a file of four axes whose value at [a, b, c, d] is the number abcd in base 100.
Array counting(const Extents& shape, const Extents& chunk, std::vector<Region>& reads) {
  const auto read = [&reads](const Region& region, std::span<double> values) {
    reads.push_back(region);
    for (Index i = 0; i < std::ssize(values); ++i) {
      Index value = 0;
      for (Index axis = 3, rest = i, unit = 1; axis >= 0; rest /= region.count[axis--], unit *= 100) {
        value += (region.start[axis] + rest % region.count[axis]) * unit;
      }
      values[i] = static_cast<double>(value);
    }
  };
  return {shape, chunk, [read] { return read; }};
}

FileVolume volume_of(const Array& array, bool channels_first = false, const std::string& axes = "zyx",
                     const std::string& reversed = "") {
  return FileVolume(place_axes({"file"}, array, {Reading::Use::field, channels_first, axes, reversed}));
}

TEST(FileVolume, ScanGivesEachCellOnceInEveryLayout) {
  const Box box{{1, 2, 3}, {9, 10, 20}};
  struct Layout {
    bool channels_first;
    std::string axes;
  };
  for (const Layout& layout : {Layout{false, "zyx"}, {true, "zyx"}, {false, "xyz"}, {true, "xyz"}}) {
    for (const Index max_cells : {7, 100, 5000}) {
      std::vector<Region> reads;
      const FileVolume volume =
          volume_of(counting({21, 22, 23, 24}, {2, 3, 4, 5}, reads), layout.channels_first, layout.axes);
      std::map<Index3, int> visits;
      int wrong = 0;
      volume.scan(box, max_cells, [&](const Box& piece, std::span<const double> values) {
        EXPECT_LE(piece.cells(), max_cells);
        for (const Box& cell : slabs(piece, 1)) {
          visits[cell.lo] += box.contains(cell.lo) ? 1 : 2;
          const auto [z, y, x] = cell.lo;
          const Index place = layout.axes == "xyz" ? (x * 100 + y) * 100 + z : (z * 100 + y) * 100 + x;
          for (Index c = 0; c < volume.channels(); ++c) {
            const Index wanted = layout.channels_first ? c * 1'000'000 + place : place * 100 + c;
            wrong += values[c] == static_cast<double>(wanted) ? 0 : 1;
          }
          values = values.subspan(volume.channels());
        }
      });
      EXPECT_EQ(wrong, 0);
      EXPECT_EQ(std::ssize(visits), box.cells());
      EXPECT_THAT(visits, testing::Each(testing::Pair(testing::_, 1)));
    }
  }
}

TEST(FileVolume, ScanTouchesEachChunkOnce) {
  std::vector<Region> reads;
  const FileVolume volume = volume_of(counting({40, 40, 40, 1}, {10, 8, 8, 1}, reads));
  volume.scan({{5, 0, 0}, {40, 40, 40}}, 1600,
              [](const Box&, std::span<const double>) {});  // one plane's worth
  Index touched = 0;
  for (const auto& [start, count] : reads) {
    const Index3 last =
        Index3{start[0] + count[0], start[1] + count[1], start[2] + count[2]} - Index3{1, 1, 1};
    touched += (last[0] / 10 - start[0] / 10 + 1) * (last[1] / 8 - start[1] / 8 + 1) *
               (last[2] / 8 - start[2] / 8 + 1);
  }
  EXPECT_EQ(touched, 4 * 5 * 5);
}

TEST(FileVolume, SharesOfAReversedVolumeHoldEachChunkOnce) {
  std::vector<Region> reads;
  const FileVolume volume = volume_of(counting({37, 30, 20, 1}, {10, 8, 20, 1}, reads), false, "zyx", "zy");
  Index cells = 0;
  for (const Index number : {0, 1, 2}) {
    for (const Box& tile : volume.tiles_of({number, 3}, 1600)) {
      volume.scan(tile, 1600, [&](const Box& piece, std::span<const double> values) {
        const auto [z, y, x] = piece.lo;
        EXPECT_EQ(values[0], (((36 - z) * 100 + 29 - y) * 100 + x) * 100);
        cells += piece.cells();
      });
    }
  }
  EXPECT_EQ(cells, 37 * 30 * 20);
  EXPECT_EQ(reads.size(), 4 * 4);
  for (const Region& region : reads) EXPECT_EQ(region.start[0] % 10 + region.start[1] % 8, 0);
}

TEST(FileVolume, ScanReadsWholeRowsOfAFileWhoseFastestAxisIsZ) {
  std::vector<Region> reads;
  const FileVolume volume = volume_of(counting({1, 40, 40, 40}, {1, 1, 1, 1}, reads), true, "xyz");
  volume.scan({{}, {40, 40, 40}}, 1600, [](const Box&, std::span<const double>) {});
  ASSERT_FALSE(reads.empty());
  for (const Region& region : reads) EXPECT_EQ(region.count[3], 40);
}

}  // namespace
}  // namespace fp64sim
