#include "io/state/slab_exchange.hpp"

#include <mpi.h>

#include <algorithm>
#include <exception>

#include "engine/parallel/mpi_handle.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr int kTag = 32000;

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
  if (world::size() == 1) return {own};
  std::vector<Box> blocks(world::size());
  MPI_Allgather(&own, sizeof own, MPI_BYTE, blocks.data(), sizeof own, MPI_BYTE, world::mpi_handle());
  return blocks;
}

MPI_Datatype part_type(const Box& whole, const Box& part, int channels) {
  const auto counts = [&](const Index3& cells) {
    return std::array{static_cast<int>(cells[kZ]), static_cast<int>(cells[kY]),
                      static_cast<int>(cells[kX]) * channels};
  };
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, counts(whole.extent()).data(), counts(part.extent()).data(),
                           counts(part.lo - whole.lo).data(), MPI_ORDER_C, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

}  // namespace

SlabExchange::SlabExchange(const Index3& shape, int channels, const Box& own_block, Index max_values)
    : channels_(channels), slabs_(slabs({{}, shape}, max_values / channels)), blocks_(all_blocks(own_block)) {
  world::agree([&] {
    values_.resize(slabs_.front().cells() * channels);
    if (world::size() > 1) message_.resize(values_.size());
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
  const bool local = !own.empty() && intersect(own, blocks_[self]) == own;

  std::vector<MPI_Request> requests;
  for (int rank = 0; rank < ranks && !local; ++rank) {
    const Box part = intersect(own, blocks_[rank]);
    if (part.empty()) continue;
    MPI_Datatype type = part_type(own, part, channels_);
    MPI_Request* request = &requests.emplace_back();
    if (gathering) {
      MPI_Irecv(values, 1, type, rank, kTag, world::mpi_handle(), request);
    } else {
      MPI_Isend(values, 1, type, rank, kTag, world::mpi_handle(), request);
    }
    MPI_Type_free(&type);
  }

  Deferred deferred;
  for (int distance = 1; distance <= ranks; ++distance) {
    const int rank = (self + distance) % ranks;
    const Box part = intersect(slab_of(rank, round), blocks_[self]);
    if (part.empty()) continue;
    const bool direct = rank == self && local;
    const auto count = static_cast<int>(part.cells() * channels_);
    double* data = direct ? values : message_.data();
    if (!direct && !gathering)
      MPI_Recv(data, count, MPI_DOUBLE, rank, kTag, world::mpi_handle(), MPI_STATUS_IGNORE);
    deferred.attempt([&] { visit(part, std::span(data, count)); });
    if (!direct && gathering) MPI_Send(data, count, MPI_DOUBLE, rank, kTag, world::mpi_handle());
  }
  if (!requests.empty()) MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  deferred.rethrow();
}

void SlabExchange::collect(Index round, const std::string& bytes,
                           const std::function<void(const Box&, const std::string&)>& take) const {
  if (!world::is_root()) {
    // A synchronous send, or the root would have to buffer every rank's bytes at once.
    if (!slab(round).empty()) {
      MPI_Ssend(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, 0, kTag, world::mpi_handle());
    }
    return;
  }
  Deferred deferred;
  std::string received;
  for (int rank = 0; rank < world::size(); ++rank) {
    const Box box = slab_of(rank, round);
    if (box.empty()) continue;
    if (rank > 0) {
      MPI_Status status;
      int length = 0;
      MPI_Probe(rank, kTag, world::mpi_handle(), &status);
      MPI_Get_count(&status, MPI_CHAR, &length);
      received.resize(length);
      MPI_Recv(received.data(), length, MPI_CHAR, rank, kTag, world::mpi_handle(), MPI_STATUS_IGNORE);
    }
    deferred.attempt([&] { take(box, rank > 0 ? received : bytes); });
  }
  deferred.rethrow();
}

}  // namespace fp64sim
