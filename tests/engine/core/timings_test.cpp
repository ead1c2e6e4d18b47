#include "engine/core/timings.hpp"

#include <gmock/gmock.h>

#include <deque>

namespace fp64sim {
namespace {

// A device whose time passes only by the work that it is given, and which reports nothing until a wait.
struct ScriptedDevice : DeviceClock {
  bool mark() noexcept override {
    marks.push_back(now);
    return true;
  }
  std::optional<double> take_interval() noexcept override {
    if (!has_caught_up) return std::nullopt;
    const double start = marks.front();
    marks.pop_front();
    return marks.front() - start;
  }
  void wait() noexcept override { has_caught_up = true; }
  void forget_marks() noexcept override { marks.clear(); }

  double now = 0;
  std::deque<double> marks;
  bool has_caught_up = false;
};

struct Timings : testing::Test {
  Timings() { ledger.use(&device); }
  double seconds_of(int account) { return ledger.settled()[account].seconds; }

  ScriptedDevice device;
  timings::Ledger ledger{timings::Ledger::Clock::now()};
};

TEST_F(Timings, AnInnerScopeTakesItsTimeFromTheOuterOne) {
  for (int i = 0; i < 100; ++i) {
    const timings::Scope outer(timings::kMonitors);
    device.now += 1;
    {
      const timings::Scope inner(timings::kHalos);
      device.now += 2;
    }
    const timings::Scope same(timings::kNone);
    device.now += 4;
  }
  EXPECT_FALSE(device.has_caught_up);
  EXPECT_EQ(seconds_of(timings::kMonitors), 500);
  EXPECT_EQ(seconds_of(timings::kHalos), 200);
}

TEST_F(Timings, AClaimKeepsTheTimeOfInnerScopesAndSetsNoMarks) {
  {
    const timings::Claim outer(timings::kCompiling);
    const std::size_t marks = device.marks.size();
    { const timings::Claim inner(timings::kHalos); }
    const timings::Scope walls(timings::kWalls);
    device.now += 3;
    EXPECT_EQ(device.marks.size(), marks);
  }
  {
    const timings::Scope walls(timings::kWalls);
    device.now += 1;
  }
  EXPECT_EQ(seconds_of(timings::kCompiling), 3);
  EXPECT_EQ(seconds_of(timings::kWalls), 1);
}

TEST_F(Timings, ASharedAccountNamesTheLinesFirst) {
  const int first = ledger.account_named("a"), second = ledger.account_named("b");
  EXPECT_EQ(ledger.account_shared_by({second}), second);
  EXPECT_EQ(ledger[ledger.account_shared_by({timings::kSources, second, first})].name, "a\nb\nsources");
}

}  // namespace
}  // namespace fp64sim
