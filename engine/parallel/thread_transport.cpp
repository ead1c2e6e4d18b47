// Each collective call is one round of the meeting: every rank hands in its bytes, and reads those of all.
#include "engine/parallel/thread_transport.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fp64sim {
namespace {

using Round = ThreadMeeting::Round;

template <class Value>
std::string bytes_of(std::span<Value> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// `values` are those of the rank `own`, and take in all the others.
template <class Value, class Merge>
void merge_parts(const Round& round, int own, std::span<Value> values, const Merge& merge) {
  for (int rank = 0; rank < std::ssize(round.parts); ++rank) {
    const std::string& part = round.parts[rank].value();
    if (part.size() != values.size_bytes())
      throw InternalError("the ranks are in different collective calls");
    for (std::size_t i = 0; i < values.size() && rank != own; ++i) {
      Value theirs;
      std::memcpy(static_cast<void*>(&theirs), part.data() + i * sizeof theirs, sizeof theirs);
      merge(values[i], theirs);
    }
  }
}

void combine_parts(const Round& round, int own, std::span<std::int64_t> values, Combine how) {
  merge_parts(round, own, values, [how](std::int64_t& value, std::int64_t theirs) {
    if (how == Combine::sum) {
      value =
          static_cast<std::int64_t>(static_cast<std::uint64_t>(value) + static_cast<std::uint64_t>(theirs));
    } else {
      value = how == Combine::min ? std::min(value, theirs) : std::max(value, theirs);
    }
  });
}

class ThreadBatch : public MessageBatch {
 public:
  ThreadBatch(ThreadMeeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}
  ThreadBatch(const ThreadBatch&) = delete;
  ThreadBatch& operator=(const ThreadBatch&) = delete;
  ~ThreadBatch() override { meeting_.withdraw(open_); }

  void send(int peer, std::span<const std::byte> bytes) override {
    if (!bytes.empty()) open_.push_back(meeting_.send(rank_, peer, bytes));
  }
  void receive(int peer, std::span<std::byte> bytes) override {
    if (!bytes.empty()) open_.push_back(meeting_.receive(peer, rank_, bytes));
  }
  void make_progress() override { meeting_.deliver(rank_, open_, false); }

  void wait() override try { meeting_.deliver(rank_, open_, true); } catch (const Error&) {
    meeting_.withdraw(std::exchange(open_, {}));
    throw;
  }

 private:
  ThreadMeeting& meeting_;
  int rank_;
  std::vector<ThreadMeeting::Letter> open_;
};

class ThreadMaximum : public PendingMaximum {
 public:
  ThreadMaximum(ThreadMeeting& meeting, int rank, std::vector<std::int64_t> values)
      : meeting_(meeting),
        rank_(rank),
        values_(std::move(values)),
        round_(meeting.contribute(rank, bytes_of(std::span(values_)))) {}

  std::optional<std::vector<std::int64_t>> poll() override {
    if (!meeting_.is_whole(*round_)) return std::nullopt;
    combine_parts(*round_, rank_, values_, Combine::max);
    return values_;
  }

 private:
  ThreadMeeting& meeting_;
  int rank_;
  std::vector<std::int64_t> values_;
  std::shared_ptr<const Round> round_;
};

class ThreadTransport : public Transport {
 public:
  ThreadTransport(ThreadMeeting& meeting, int rank) : meeting_(meeting) {
    const int count = meeting.ranks();
    ranks_ = {.own = rank, .count = count, .own_on_node = rank, .on_node = count, .in_process = count};
  }

  std::unique_ptr<MessageBatch> new_batch() override {
    return std::make_unique<ThreadBatch>(meeting_, ranks_.own);
  }

  void all_reduce(std::span<std::int64_t> values, Combine how, Among) override {
    combine_parts(*meet(bytes_of(values)), ranks_.own, values, how);
  }

  void all_reduce(std::span<Total> totals) override {
    merge_parts(*meet(bytes_of(totals)), ranks_.own, totals,
                [](Total& total, const Total& theirs) { total.merge(theirs); });
  }

  std::unique_ptr<PendingMaximum> start_maximum(std::vector<std::int64_t> values) override {
    return std::make_unique<ThreadMaximum>(meeting_, ranks_.own, std::move(values));
  }

  void broadcast(std::span<std::byte> bytes, int from) override {
    const auto round = meet(ranks_.own == from ? bytes_of(bytes) : "");
    round->parts[from].value().copy(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }

  std::vector<std::string> gather(const std::string& text) override {
    const auto round = meet(text);
    return ranks_.own == 0 ? texts_of(*round) : std::vector<std::string>();
  }

  std::vector<std::string> share_on_node(const std::string& text) override { return texts_of(*meet(text)); }

 private:
  std::shared_ptr<const Round> meet(std::string part) {
    std::shared_ptr<const Round> round = meeting_.contribute(ranks_.own, std::move(part));
    meeting_.wait(*round);
    return round;
  }

  static std::vector<std::string> texts_of(const Round& round) {
    std::vector<std::string> texts;
    texts.reserve(round.parts.size());
    for (const std::optional<std::string>& part : round.parts) texts.push_back(part.value());
    return texts;
  }

  ThreadMeeting& meeting_;
};

}  // namespace

std::unique_ptr<Transport> thread_transport(ThreadMeeting& meeting, int rank) {
  return std::make_unique<ThreadTransport>(meeting, rank);
}

}  // namespace fp64sim
