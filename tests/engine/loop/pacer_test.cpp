#include "engine/loop/pacer.hpp"

#include <gtest/gtest.h>

#include "engine/loop/progress.hpp"

namespace fp64sim {
namespace {

Pacer timed(double step_seconds, const Pace& pace) {
  Pacer pacer(pace, 0);
  pacer.stepped(1, step_seconds);
  return pacer;
}

Pace with_walltime(double walltime, double estimate) { return {16, walltime, {}, estimate}; }

// The time at which the pacer stops a run whose every hundredth step may write a record.
double stop_time(Pacer pacer, double step_seconds, bool records = false) {
  double now = 0;
  Index step = 0;
  while (const Index steps = pacer.stride(100 - step % 100, records, now)) {
    step += steps;
    now += static_cast<double>(steps) * step_seconds + (records && step % 100 == 0 ? 200 : 0);
  }
  return now;
}

TEST(Pacer, TakesWholeSweepsForAboutASecond) {
  const Pace pace{16, {}, {}, 0};
  EXPECT_EQ(timed(0.001, pace).stride(100, false, 0), 100);
  EXPECT_EQ(timed(0.025, pace).stride(100, false, 0), 32);
  EXPECT_EQ(timed(5, pace).stride(100, false, 0), 16);
  EXPECT_EQ(timed(5, pace).stride(20, false, 0), 20);
}

TEST(Pacer, LeavesTimeForTheCheckpointAndAtMostATenthMore) {
  for (const double step_seconds : {0.001, 0.7, 9.0}) {
    Pacer pacer = timed(step_seconds, with_walltime(1000, 300));
    EXPECT_NEAR(stop_time(pacer, step_seconds), 650, 50);
    pacer.checkpointed(20, 0);  // a measurement replaces the estimate
    EXPECT_NEAR(stop_time(pacer, step_seconds), 930, 50);
  }
}

TEST(Pacer, WritesInTheBackgroundOnlyWithTimeForTwoCheckpoints) {
  Pacer pacer = timed(0.001, with_walltime(1000, 1));
  EXPECT_TRUE(pacer.allows_background(0));
  EXPECT_FALSE(pacer.allows_background_checkpoint(0));  // none has been timed
  pacer.checkpointed(100, 0);
  EXPECT_TRUE(pacer.allows_background_checkpoint(700));
  EXPECT_FALSE(pacer.allows_background_checkpoint(801));
}

TEST(Pacer, DoesNotLeaveAQuickFileUnnamedThroughALongStep) {
  const Pace pace{1, {}, {}, 2};
  EXPECT_TRUE(timed(10, pace).allows_background_checkpoint(0));
  EXPECT_FALSE(timed(600, pace).allows_background_checkpoint(0));
}

TEST(Pacer, StopsShortOfARecordThatWouldOverrun) {
  Pacer pacer = timed(1, with_walltime(800, 10));
  pacer.recorded(200);
  EXPECT_EQ(stop_time(pacer, 1, true), 699);
}

TEST(Pacer, TakesOneStepHoweverLate) {
  Pacer pacer(with_walltime(1, 1000), 50);
  EXPECT_EQ(pacer.stride(100, false, 50), 1);
  pacer.stepped(1, 0.001);
  EXPECT_EQ(pacer.stride(99, false, 50), 0);
}

TEST(Pacer, CountsTheIntervalFromTheEndOfTheLastCheckpoint) {
  Pacer pacer({1, {}, 60, 0}, 10);
  EXPECT_FALSE(pacer.checkpoint_due(69));
  EXPECT_TRUE(pacer.checkpoint_due(70));
  pacer.checkpointed(100, 170);
  EXPECT_FALSE(pacer.checkpoint_due(229));
}

TEST(Progress, TakesItsRateFromThisProcessAlone) {
  Progress progress;
  progress.step = 250;
  progress.last_step = 1000;
  progress.cells = 3e8;
  progress.steps_taken = 50;
  progress.step_seconds = 12.5;
  EXPECT_EQ(progress_line(progress), "step 250 of 1000 (25%), 1.2 Gpoints/s, 3 min 08 s left");
  EXPECT_EQ(progress_bar(progress, 80), "[###         ] " + progress_line(progress));
  EXPECT_EQ(progress_bar(progress, 9), "step 250");
}

}  // namespace
}  // namespace fp64sim
