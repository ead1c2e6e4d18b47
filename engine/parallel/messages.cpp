#include "engine/parallel/messages.hpp"

#include <algorithm>
#include <vector>

#include "engine/core/environment.hpp"
#include "engine/parallel/mpi_handle.hpp"

namespace fp64sim {
namespace {

// MPI counts in ints, and some networks fail well before those overflow.
std::size_t longest_message() {
  constexpr Index kMostBytes = 1 << 30;
  const auto given = numbers_from_environment("FP64SIM_MESSAGE_BYTES", 1, sizeof(double));
  return std::min(given ? given->front() : kMostBytes, kMostBytes) / sizeof(double);
}

}  // namespace

struct Messages::Requests {
  std::vector<MPI_Request> open;
  std::size_t longest = longest_message();

  template <class Value, class Post>
  void post(Post start, int peer, std::span<Value> values) {
    for (std::size_t first = 0; first < values.size(); first += longest) {
      const auto count = static_cast<int>(std::min(longest, values.size() - first));
      start(values.data() + first, count, MPI_DOUBLE, peer, 0, world::mpi_handle(), &open.emplace_back());
    }
  }
};

Messages::Messages() : requests_(std::make_unique<Requests>()) {}
Messages::~Messages() = default;

void Messages::send(int peer, std::span<const double> values) { requests_->post(MPI_Isend, peer, values); }
void Messages::receive(int peer, std::span<double> values) { requests_->post(MPI_Irecv, peer, values); }

void Messages::make_progress() {
  if (requests_->open.empty()) return;
  int done = 0;
  MPI_Testall(static_cast<int>(requests_->open.size()), requests_->open.data(), &done, MPI_STATUSES_IGNORE);
}

void Messages::wait() {
  if (requests_->open.empty()) return;
  MPI_Waitall(static_cast<int>(requests_->open.size()), requests_->open.data(), MPI_STATUSES_IGNORE);
  requests_->open.clear();
}

struct PendingMaximum::Request {
  std::vector<std::int64_t> values;
  MPI_Request handle = MPI_REQUEST_NULL;
};

PendingMaximum::PendingMaximum(std::vector<std::int64_t> values) : request_(std::make_unique<Request>()) {
  request_->values = std::move(values);
  MPI_Iallreduce(MPI_IN_PLACE, request_->values.data(), static_cast<int>(request_->values.size()),
                 MPI_INT64_T, MPI_MAX, world::mpi_handle(), &request_->handle);
}

PendingMaximum::~PendingMaximum() = default;

std::optional<std::vector<std::int64_t>> PendingMaximum::poll() {
  int done = 0;
  MPI_Test(&request_->handle, &done, MPI_STATUS_IGNORE);
  return done != 0 ? std::optional(request_->values) : std::nullopt;
}

}  // namespace fp64sim
