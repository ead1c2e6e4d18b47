#include "engine/parallel/world.hpp"

#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "engine/core/environment.hpp"
#include "engine/parallel/launcher.hpp"
#include "engine/parallel/mpi_handle.hpp"

namespace fp64sim {

struct Communicator::Ranks {
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm node = MPI_COMM_NULL;  // those that share this one's memory
  int rank = 0;
  int size = 1;
  int node_rank = 0;
  int node_size = 1;
};

namespace {

const Communicator::Ranks kAlone;

thread_local const Communicator::Ranks* current = &kAlone;

bool is_mpi_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

bool says_cuda_aware() {
#if defined(MPIX_CUDA_AWARE_SUPPORT)
  return MPIX_Query_cuda_support() == 1;
#elif defined(MPIX_GPU_SUPPORT_CUDA)
  int supported = 0;  // not MPIX_Query_cuda_support, which fails an assertion in MPICH 4.0
  return MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported) == MPI_SUCCESS && supported == 1;
#else
  return false;
#endif
}

}  // namespace

Communicator::Communicator() : ranks_(std::make_unique<Ranks>()) {}

Communicator::Communicator(int fortran_handle) : Communicator() {
  if (!is_mpi_running()) {
    throw ConfigError("a communicator was given, but " + mpi_library() + " is not running",
                      "start MPI first, and see that the communicator comes from this same MPI library");
  }
  MPI_Comm given = MPI_Comm_f2c(fortran_handle);
  if (given == MPI_COMM_NULL) throw ConfigError("the communicator is MPI_COMM_NULL");
  MPI_Comm_dup(given, &ranks_->all);
  MPI_Comm_set_errhandler(ranks_->all, MPI_ERRORS_ARE_FATAL);  // no call here looks at MPI's return code
  MPI_Comm_split_type(ranks_->all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &ranks_->node);
  MPI_Comm_rank(ranks_->all, &ranks_->rank);
  MPI_Comm_size(ranks_->all, &ranks_->size);
  MPI_Comm_rank(ranks_->node, &ranks_->node_rank);
  MPI_Comm_size(ranks_->node, &ranks_->node_size);
}

Communicator::~Communicator() {
  if (ranks_->all == MPI_COMM_NULL || !is_mpi_running()) return;
  MPI_Comm_free(&ranks_->node);
  MPI_Comm_free(&ranks_->all);
}

MpiSession::MpiSession() : started_(launcher::offers_mpi()) {
  if (!started_) return;
  // Shared file pointers, which HDF5 does not use, need lock files or a semaphore that outlive a kill.
  // Open MPI insists on having a component for them, but lets that one decline every file.
  setenv("OMPI_MCA_sharedfp", "sm", 0);
  setenv("OMPI_MCA_sharedfp_sm_priority", "-1", 0);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
}

MpiSession::~MpiSession() {
  if (started_) MPI_Finalize();
}

Communicator MpiSession::all_ranks() const {
  return started_ ? Communicator(MPI_Comm_c2f(MPI_COMM_WORLD)) : Communicator();
}

std::string mpi_library() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);  // allowed before MPI has started
  return {text.data(), std::strcspn(text.data(), ",\n")};
}

bool mpi_knows_if_cuda_aware() {
  // Before release 5, Open MPI tells only how it was built, not what the transport in use can do.
  int major = 0;
  if (std::sscanf(mpi_library().c_str(), "Open MPI v%d", &major) == 1) return major >= 5;
  return mpi_library().find("MPICH") != std::string::npos;
}

namespace world {

Scope::Scope(const Communicator& communicator) : previous_(std::exchange(current, &communicator.ranks())) {}
Scope::~Scope() { current = previous_; }

MPI_Comm mpi_handle() { return current->all; }
int rank() { return current->rank; }
int size() { return current->size; }
int node_rank() { return current->node_rank; }
int node_size() { return current->node_size; }

bool mpi_takes_device_pointers() {
  if (const auto forced = numbers_from_environment("FP64SIM_CUDA_AWARE_MPI", 1, 0))
    return forced->front() != 0;
  return mpi_handle() != MPI_COMM_NULL && mpi_knows_if_cuda_aware() && says_cuda_aware();
}

void agree(const std::function<void()>& work) {
  std::optional<Error> failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = current_error();
  }
  const auto first = static_cast<int>(all_reduce(failure ? rank() : size(), Combine::min));
  if (first == size()) return;
  const Error own = failure.value_or(InternalError(""));
  const auto kind = all_reduce(rank() == first ? static_cast<int>(own.kind()) : 0, Combine::sum);
  std::array<std::string, 4> texts{own.what(), own.place(), own.cause(), own.hint()};
  for (std::string& text : texts) broadcast(text, first);
  throw AgreedError(static_cast<ErrorKind>(kind), texts[0], Error::Parts{texts[1], texts[2], texts[3]});
}

void on_root(const std::function<void()>& work) {
  agree([&] {
    if (is_root()) work();
  });
}

void all_reduce(std::span<std::int64_t> values, Combine how) {
  if (size() == 1) return;
  const auto count = static_cast<int>(values.size());
  if (how == Combine::sum) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_UINT64_T, MPI_SUM, mpi_handle());
  } else {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT64_T, how == Combine::min ? MPI_MIN : MPI_MAX,
                  mpi_handle());
  }
}

std::int64_t all_reduce(std::int64_t value, Combine how) {
  all_reduce({&value, 1}, how);
  return value;
}

void all_reduce(std::span<Total> totals) {
  if (size() == 1) return;
  const auto merge = [](void* from, void* into, int* count, MPI_Datatype*) {
    for (int i = 0; i < *count; ++i) static_cast<Total*>(into)[i].merge(static_cast<const Total*>(from)[i]);
  };
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op op = MPI_OP_NULL;
  MPI_Type_contiguous(sizeof(Total) / sizeof(std::int64_t), MPI_INT64_T, &type);
  MPI_Type_commit(&type);
  MPI_Op_create(merge, 1, &op);
  MPI_Allreduce(MPI_IN_PLACE, totals.data(), static_cast<int>(totals.size()), type, op, mpi_handle());
  MPI_Op_free(&op);
  MPI_Type_free(&type);
}

void sum_over_node(std::span<std::int64_t> values) {
  if (size() == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_SUM,
                current->node);
}

std::int64_t sum_over_node(std::int64_t value) {
  sum_over_node({&value, 1});
  return value;
}

void broadcast(std::string& text, int from) {
  if (size() == 1) return;
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, from, mpi_handle());
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, from, mpi_handle());
}

void broadcast_bytes(std::span<std::byte> bytes) {
  if (size() == 1) return;
  MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, mpi_handle());
}

std::vector<std::string> gather(const std::string& text) {
  if (size() == 1) return {text};
  const auto length = static_cast<int>(text.size());
  std::vector<int> lengths(is_root() ? size() : 0);
  MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, mpi_handle());
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(std::reduce(lengths.begin(), lengths.end()), '\0');
  MPI_Gatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR, 0,
              mpi_handle());
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (std::size_t i = 0; i < lengths.size(); ++i) texts.push_back(all.substr(starts[i], lengths[i]));
  return texts;
}

}  // namespace world
}  // namespace fp64sim
