#include "engine/parallel/thread_meeting.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace fp64sim {

ThreadMeeting::ThreadMeeting(int ranks) : members_(ranks) {}

void ThreadMeeting::reopen() {
  const Lock lock(mutex_);
  std::ranges::fill(members_, Member{});
  first_failure_.reset();
  open_rounds_.clear();
  unmatched_.clear();
}

void ThreadMeeting::leave(int rank, const std::optional<Error>& failure) {
  const Lock lock(mutex_);
  members_[rank].has_left = true;
  if (!first_failure_) first_failure_ = failure;
  announce_change();
}

void ThreadMeeting::throw_for_leaver() const {
  throw first_failure_.value_or(InternalError("a rank waits for one that has given up"));
}

void ThreadMeeting::announce_change() {
  ++changes_;
  changed_.notify_all();
}

// Waking a thread takes as long as a GPU's kernel, so a short wait does not sleep.
void ThreadMeeting::await_change(Lock& lock) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds kAwake(200);
  const std::uint64_t seen = changes_;
  lock.unlock();
  for (const auto end = Clock::now() + kAwake; changes_ == seen && Clock::now() < end;)
    std::this_thread::yield();
  lock.lock();
  changed_.wait(lock, [&] { return changes_ != seen; });
}

std::shared_ptr<const ThreadMeeting::Round> ThreadMeeting::contribute(int rank, std::string part) {
  const Lock lock(mutex_);
  const auto [entry, is_first] = open_rounds_.try_emplace(members_[rank].rounds++);
  if (is_first) entry->second = std::make_shared<Round>(Round{decltype(Round::parts)(ranks()), ranks()});
  std::shared_ptr<Round> round = entry->second;
  round->parts[rank] = std::move(part);
  if (--round->missing == 0) {
    open_rounds_.erase(entry);
    announce_change();
  }
  return round;
}

bool ThreadMeeting::has_all_parts(const Round& round) const {
  for (int rank = 0; rank < ranks() && round.missing > 0; ++rank) {
    if (!round.parts[rank] && members_[rank].has_left) throw_for_leaver();
  }
  return round.missing == 0;
}

bool ThreadMeeting::is_whole(const Round& round) {
  const Lock lock(mutex_);
  return has_all_parts(round);
}

void ThreadMeeting::wait(const Round& round) {
  Lock lock(mutex_);
  while (!has_all_parts(round)) await_change(lock);
}

// The oldest message that lacks this side, or else a new one.
ThreadMeeting::Letter ThreadMeeting::match(int from, int to, bool is_send) {
  Unmatched& waiting = unmatched_[{from, to}];
  std::deque<Letter>& theirs = is_send ? waiting.receives : waiting.sends;
  if (theirs.empty())
    return (is_send ? waiting.sends : waiting.receives)
        .emplace_back(std::make_shared<Message>(Message{from, to}));
  Letter message = std::move(theirs.front());
  theirs.pop_front();
  if (message->state == Message::State::unmatched) message->state = Message::State::matched;
  announce_change();
  return message;
}

ThreadMeeting::Letter ThreadMeeting::send(int from, int to, std::span<const std::byte> bytes) {
  const Lock lock(mutex_);
  Letter message = match(from, to, true);
  message->source = bytes;
  return message;
}

ThreadMeeting::Letter ThreadMeeting::receive(int from, int to, std::span<std::byte> bytes) {
  const Lock lock(mutex_);
  Letter message = match(from, to, false);
  message->destination = bytes;
  return message;
}

void ThreadMeeting::deliver(int rank, std::vector<Letter>& open, bool waits_for_all) {
  using State = Message::State;
  Lock lock(mutex_);
  for (;;) {
    std::erase_if(open, [](const Letter& each) { return each->state == State::arrived; });
    const auto ready = std::ranges::find(open, State::matched, &Message::state);
    if (ready != open.end()) {
      Message& message = **ready;
      if (message.source.size() != message.destination.size())
        throw InternalError("a message has another length than its receiver expects");
      message.state = State::copying;
      lock.unlock();
      std::ranges::copy(message.source, message.destination.begin());
      lock.lock();
      message.state = State::arrived;
      announce_change();
      continue;
    }
    if (open.empty() || !waits_for_all) return;
    for (const Letter& each : open) {
      if (members_[each->from == rank ? each->to : each->from].has_left || each->state == State::withdrawn)
        throw_for_leaver();
    }
    await_change(lock);
  }
}

void ThreadMeeting::withdraw(const std::vector<Letter>& open) noexcept {
  if (open.empty()) return;
  Lock lock(mutex_);
  for (const Letter& each : open) {
    while (each->state == Message::State::copying) await_change(lock);
    if (each->state != Message::State::arrived) each->state = Message::State::withdrawn;
  }
}

}  // namespace fp64sim
