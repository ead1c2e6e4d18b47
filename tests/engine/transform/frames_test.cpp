#include "engine/transform/frames.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "engine/ir/frames/feed.hpp"
#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

struct HundredFrames : FrameSource {
  std::string name() const override { return "film"; }
  Index count() const override { return 100; }
  int channels() const override { return 1; }
  Reader open() const override { return {}; }
  double bytes_of_reader() const override { return 0; }
  std::optional<std::uint64_t> stamp() const override { return std::nullopt; }
};

// The feed of f after the pass. dt is 0.5.
Feed feed_after(const std::string& step, double every_time) {
  Written written("fields: {f: 0, u: 0, s: {scratch: true}}\nstep: " + step);
  written.problem().fields[0].feed =
      std::make_shared<Feed>(Feed{.source = std::make_shared<HundredFrames>(), .every_time = every_time});
  return *written.after("frames").problem().fields[0].feed;
}

TEST(Frames, KeepAWindowForAllTimesThatAStepReads) {
  EXPECT_EQ(feed_after("{u: f}", 0).window.size(), 0U);
  EXPECT_EQ(feed_after("{u: f}", 0.1).window.size(), 2U);
  EXPECT_EQ(feed_after("{integrate: {u: f}, method: euler}", 0.1).window.size(), 2U);
  EXPECT_EQ(feed_after("[{integrate: {u: -u}}, {u: u + f}]", 0.1).window.size(), 2U);
  EXPECT_EQ(feed_after("{integrate: {u: f}}", 2).window.size(), 3U);
  EXPECT_EQ(feed_after("{integrate: {u: s}, before: {s: f}}", 0.1).window.size(), 7U);
}

TEST(Frames, AllowNanOnlyWhereTheStepMayStopIt) {
  EXPECT_FALSE(feed_after("{u: 'max(f[t-1], 0)'}", 0).allows_nan);
  EXPECT_FALSE(feed_after("{integrate: {u: s}, before: {s: f}}", 0).allows_nan);
  EXPECT_FALSE(feed_after("{solve: lap(u) == f, for: u}", 0).allows_nan);
  EXPECT_TRUE(feed_after("{u: u + 1}", 0).allows_nan);
  EXPECT_TRUE(feed_after("{u: f > 0}", 0).allows_nan);
  EXPECT_TRUE(feed_after("[{u: 2 * f}, {u: 'where(u == u, u, 0)'}]", 0).allows_nan);
}

}  // namespace
}  // namespace fp64sim
