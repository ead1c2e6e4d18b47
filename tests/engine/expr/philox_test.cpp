#include "engine/expr/philox.hpp"

#include <gmock/gmock.h>

#include "engine/expr/op.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;

// The known answers that its authors publish: all zeros, all ones, and the digits of pi.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(philox4x32({0, 0, 0, 0}, {0, 0}), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox4x32({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox4x32({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Philox, TheOperationTakesTheFirst52Bits) { EXPECT_EQ(apply(Op::philox, 0, 0, 0), 0x0.6627e8d5e169cp0); }

// From Random123 1.14, with every word of the counter and of the key in use.
TEST(Philox, TheOperationKeepsItsCounterAndKey) {
  EXPECT_EQ(apply(Op::philox, 0.1, 5e12, 7e13), 0x1.69d9d9022b39cp-1);
}

}  // namespace
}  // namespace fp64sim
