#include "engine/parallel/thread_ranks.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>

#include "engine/parallel/messages.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string cause_of(ThreadRanks& ranks, const std::function<void()>& work) try {
  ranks.run(work);
  return "nothing was thrown";
} catch (const Error& error) {
  return error.cause();
}

TEST(ThreadRanks, TakePartInEachCollectiveCall) {
  ThreadRanks(3).run([] {
    const int rank = world::rank();
    EXPECT_EQ(world::all_reduce(rank + 1, Combine::sum), 6);
    EXPECT_EQ(world::all_reduce(rank - 1, Combine::min), -1);
    EXPECT_EQ(world::all_reduce(rank - 1, Combine::max), 1);
    std::string text(rank + 1, 'a');
    EXPECT_THAT(world::share_on_node(text), ElementsAre("a", "aa", "aaa"));
    EXPECT_EQ(world::gather(text).size(), rank == 0 ? 3U : 0U);
    world::broadcast(text, 1);
    EXPECT_EQ(text, "aa");

    const auto maximum = world::transport().start_maximum({rank, -rank});
    std::optional<std::vector<std::int64_t>> result;
    while (!result) result = maximum->poll();
    EXPECT_THAT(*result, ElementsAre(2, 0));
  });
  EXPECT_EQ(world::size(), 1);
}

TEST(ThreadRanks, PassMessagesRoundARingInOrder) {
  constexpr int kRanks = 5;
  ThreadRanks(kRanks).run([] {
    const int next = (world::rank() + 1) % kRanks, previous = (world::rank() + kRanks - 1) % kRanks;
    for (int round = 0; round < 200; ++round) {
      std::vector<int> sent(round + 2), received(round + 2);
      std::iota(sent.begin(), sent.end(), 1000 * world::rank());
      Messages first, second;
      first.send(next, std::span(sent).first(1));
      second.send(next, std::span(sent).subspan(1));
      second.receive(previous, std::span(received).first(1));
      second.receive(previous, std::span(received).subspan(1));
      second.wait();
      first.wait();
      std::iota(sent.begin(), sent.end(), 1000 * previous);
      EXPECT_EQ(received, sent);
    }
  });
}

// Rank 1 waits for a message of the rank that fails, and rank 0 waits for rank 1.
TEST(ThreadRanks, AllStopWhenOneFailsAndCanWorkAgain) {
  ThreadRanks ranks(3);
  std::atomic<int> finished = 0;
  const auto work = [&] {
    if (world::rank() == 2) throw MachineError("the card fell off the bus");
    int value = 0;
    Messages messages;
    messages.receive(world::rank() + 1, std::span(&value, 1));
    messages.wait();
    ++finished;
  };
  EXPECT_EQ(cause_of(ranks, work), "the card fell off the bus");
  EXPECT_EQ(finished, 0);
  ranks.run([] { EXPECT_EQ(world::all_reduce(1, Combine::sum), 3); });
}

TEST(ThreadRanks, FinishTheirOwnMessagesAfterAnotherHasFailed) {
  ThreadRanks ranks(3);
  int received = 0;
  const auto work = [&] {
    if (world::rank() == 0) throw MachineError("done early");
    const int sent = 7;
    Messages messages;
    world::rank() == 1 ? messages.send(2, std::span(&sent, 1)) : messages.receive(1, std::span(&received, 1));
    messages.wait();
  };
  EXPECT_EQ(cause_of(ranks, work), "done early");
  EXPECT_EQ(received, 7);
}

TEST(ThreadRanks, ReportACallThatOneOfThemSkips) {
  ThreadRanks ranks(2);
  const auto work = [] {
    if (world::is_root()) world::all_reduce(1, Combine::sum);
  };
  EXPECT_THAT(cause_of(ranks, work), HasSubstr("a rank waits for one that has given up"));
}

}  // namespace
}  // namespace fp64sim
