// Where ranks that are threads of one process find each other's messages and contributions.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/core/error.hpp"

namespace fp64sim {

// A wait for a rank that has left throws that rank's error. So a failure on one ends the work of all, where
// MPI could only abort.
class ThreadMeeting {
 public:
  explicit ThreadMeeting(int ranks);
  int ranks() const { return static_cast<int>(members_.size()); }

  void reopen();  // while no rank is at work
  void leave(int rank, const std::optional<Error>& failure);

  // One collective call. Its parts no longer change once all are there.
  struct Round {
    std::vector<std::optional<std::string>> parts;  // by rank
    int missing;
  };
  std::shared_ptr<const Round> contribute(int rank, std::string part);
  bool is_whole(const Round& round);
  void wait(const Round& round);

  // It is copied once, straight from the sender's memory to the receiver's.
  struct Message {
    int from;
    int to;
    std::span<const std::byte> source{};
    std::span<std::byte> destination{};
    enum class State { unmatched, matched, copying, arrived, withdrawn } state = State::unmatched;
  };
  using Letter = std::shared_ptr<Message>;
  Letter send(int from, int to, std::span<const std::byte> bytes);
  Letter receive(int from, int to, std::span<std::byte> bytes);
  // Copies the messages that both sides have posted, and drops those that have arrived from `open`. Either
  // side does so, whichever comes first.
  void deliver(int rank, std::vector<Letter>& open, bool waits_for_all);
  void withdraw(const std::vector<Letter>& open) noexcept;  // so that no other rank touches their memory

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Member {
    std::uint64_t rounds = 0;
    bool has_left = false;
  };
  // Of one direction between two ranks. At most one of the two is not empty.
  struct Unmatched {
    std::deque<Letter> sends;
    std::deque<Letter> receives;
  };

  Letter match(int from, int to, bool is_send);
  bool has_all_parts(const Round& round) const;
  [[noreturn]] void throw_for_leaver() const;
  void announce_change();
  void await_change(Lock& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<std::uint64_t> changes_ = 0;
  std::vector<Member> members_;
  std::optional<Error> first_failure_;
  std::map<std::uint64_t, std::shared_ptr<Round>> open_rounds_;
  std::map<std::pair<int, int>, Unmatched> unmatched_;
};

}  // namespace fp64sim
