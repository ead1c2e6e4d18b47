#include <gmock/gmock.h>

#include <cstdlib>

#include "engine/core/box.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;

TEST(Box, SubtractingLeavesEachOtherCellOnce) {
  const Box outer{{-1, 0, 2}, {4, 5, 9}};
  for (const Box& inner : {Box{{0, 1, 3}, {2, 4, 5}}, Box{{-5, 2, 0}, {9, 3, 20}}, Box{}, outer}) {
    const std::vector<Box> parts = subtract(outer, inner);
    for (const Box& cell : slabs(outer.grown({1, 1, 1}), 1)) {
      const auto holders =
          std::count_if(parts.begin(), parts.end(), [&](const Box& part) { return part.contains(cell.lo); });
      EXPECT_EQ(holders, outer.contains(cell.lo) && !inner.contains(cell.lo) ? 1 : 0);
    }
  }
}

TEST(Box, SlabsArePlanesThenRowsThenPiecesOfRows) {
  const Box box{{1, 0, 0}, {4, 3, 10}};
  EXPECT_THAT(slabs(box, 65), ElementsAre(Box{{1, 0, 0}, {3, 3, 10}}, Box{{3, 0, 0}, {4, 3, 10}}));
  EXPECT_EQ(slabs(box, 25).size(), 6U);
  EXPECT_EQ(slabs(box, 25)[1], (Box{{1, 2, 0}, {2, 3, 10}}));
  EXPECT_EQ(slabs(box, 4).size(), 27U);
  EXPECT_EQ(slabs(box, 4)[2], (Box{{1, 0, 8}, {2, 1, 10}}));
}

TEST(Environment, ReadsNumbersOrNamesTheVariable) {
  const auto read = [](const char* text) {
    setenv("FP64SIM_TEST_NUMBERS", text, 1);
    return numbers_from_environment("FP64SIM_TEST_NUMBERS", 2, 1);
  };
  EXPECT_EQ(read("3,40"), (std::vector<Index>{3, 40}));
  EXPECT_EQ(read(""), std::nullopt);
  for (const char* text : {"3", "3,4,5", "3,0", "3;4", "a,b", "3,4x"})
    EXPECT_THROW(read(text), ConfigError) << text;
}

}  // namespace
}  // namespace fp64sim
