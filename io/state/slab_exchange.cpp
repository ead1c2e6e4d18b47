#include "io/state/slab_exchange.hpp"

#include <algorithm>
#include <exception>

#include "engine/backend/box_copy.hpp"
#include "engine/parallel/messages.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

// Keeps the first exception for later, and skips the work after it.
class Deferred {
 public:
  void attempt(const std::function<void()>& work) {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

std::vector<Box> all_blocks(const Box& own) {
  std::vector<Index> corners(Index{6} * world::size());
  const auto corners_of = [&](int rank) { return corners.begin() + Index{6} * rank; };
  std::ranges::copy(own.hi, std::ranges::copy(own.lo, corners_of(world::rank())).out);
  world::all_reduce(corners, Combine::sum);
  std::vector<Box> blocks(world::size());
  for (int rank = 0; rank < world::size(); ++rank) {
    std::copy_n(corners_of(rank), 3, blocks[rank].lo.begin());
    std::copy_n(corners_of(rank) + 3, 3, blocks[rank].hi.begin());
  }
  return blocks;
}

}  // namespace

SlabExchange::SlabExchange(const Index3& shape, int channels, const Box& own_block, Index max_values)
    : channels_(channels), slabs_(slabs({{}, shape}, max_values / channels)), blocks_(all_blocks(own_block)) {
  world::agree([&] {
    values_.resize(slabs_.front().cells() * channels);
    if (world::size() == 1) return;
    parts_.resize(values_.size());
    message_.resize(values_.size());
  });
}

Index SlabExchange::rounds() const { return ceil_div(std::ssize(slabs_), world::size()); }

Box SlabExchange::slab_of(int rank, Index round) const {
  const auto first = [&](Index of) { return ceil_div(of * std::ssize(slabs_), std::ssize(blocks_)); };
  return first(rank) + round < first(rank + 1) ? slabs_[first(rank) + round] : Box{};
}

Box SlabExchange::slab(Index round) const { return slab_of(world::rank(), round); }

std::span<double> SlabExchange::values(Index round) {
  return std::span(values_).first(slab(round).cells() * channels_);
}

void SlabExchange::gather(Index round, const Read& read) { gather(round, values_, read); }

void SlabExchange::gather(Index round, std::span<double> into, const Read& read) {
  exchange(round, into.data(), true, read);
}

void SlabExchange::scatter(Index round, const Write& write) { exchange(round, values_.data(), false, write); }

// The slab's side of every message is posted first, so the block's side can go one by one through one buffer.
void SlabExchange::exchange(Index round, double* values, bool gathering, const Read& visit) {
  const int self = world::rank();
  const int ranks = world::size();
  const Box own = slab(round);
  const bool is_local = !own.empty() && intersect(own, blocks_[self]) == own;

  Messages of_slab;
  std::vector<BoxCopy> into_slab;
  std::span<double> own_part;
  double* next = parts_.data();
  for (int rank = 0; rank < ranks && !is_local; ++rank) {
    const Box part = intersect(own, blocks_[rank]);
    if (part.empty()) continue;
    const std::span<double> packed(next, part.cells() * channels_);
    next += packed.size();
    const BoxCopy::Index4 in_slab = interleaved_strides(own, channels_);
    const BoxCopy::Index4 in_part = interleaved_strides(part, channels_);
    double* place = values + offset_of(part.lo - own.lo, in_slab);
    if (gathering) {
      into_slab.push_back({packed.data(), in_part, place, in_slab, extent_of(part, channels_)});
    } else {
      copy_on_host({place, in_slab, packed.data(), in_part, extent_of(part, channels_)});
    }
    if (rank == self) {
      own_part = packed;
    } else {
      gathering ? of_slab.receive(rank, packed) : of_slab.send(rank, packed);
    }
  }

  Deferred deferred;
  Messages of_block;
  for (int distance = 1; distance < ranks; ++distance) {
    const int rank = (self + distance) % ranks;
    const Box part = intersect(slab_of(rank, round), blocks_[self]);
    if (part.empty()) continue;
    const std::span<double> message = std::span(message_).first(part.cells() * channels_);
    if (gathering) deferred.attempt([&] { visit(part, message); });
    gathering ? of_block.send(rank, message) : of_block.receive(rank, message);
    of_block.wait();
    if (!gathering) deferred.attempt([&] { visit(part, message); });
  }
  if (is_local) own_part = std::span(values, own.cells() * channels_);
  if (!own_part.empty()) deferred.attempt([&] { visit(intersect(own, blocks_[self]), own_part); });
  of_slab.wait();
  for (const BoxCopy& copy : into_slab) copy_on_host(copy);
  deferred.rethrow();
}

// The root asks each rank in turn, or it would have to buffer all their bytes at once.
void SlabExchange::collect(Index round, const std::string& bytes,
                           const std::function<void(const Box&, const std::string&)>& take) const {
  const std::vector<std::string> lengths = world::gather(std::to_string(bytes.size()));
  Messages messages;
  char request = 0;
  if (!world::is_root()) {
    if (slab(round).empty()) return;
    messages.receive(0, std::span(&request, 1));
    messages.wait();
    messages.send(0, std::span(bytes));
    return messages.wait();
  }
  Deferred deferred;
  std::string received;
  for (int rank = 0; rank < world::size(); ++rank) {
    const Box box = slab_of(rank, round);
    if (box.empty()) continue;
    if (rank > 0) {
      received.resize(std::stoul(lengths[rank]));
      messages.send(rank, std::span(&request, 1));
      messages.receive(rank, std::span(received));
      messages.wait();
    }
    deferred.attempt([&] { take(box, rank > 0 ? received : bytes); });
  }
  deferred.rethrow();
}

}  // namespace fp64sim
