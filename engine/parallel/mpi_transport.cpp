#include "engine/parallel/mpi_transport.hpp"

#include <link.h>
#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <string_view>
#include <utility>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/parallel/launcher.hpp"

namespace fp64sim {
namespace {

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

bool is_loaded(std::string_view library) {
  const auto has_name = [](dl_phdr_info* loaded, std::size_t, void* name) {
    return std::string_view(loaded->dlpi_name).find(*static_cast<std::string_view*>(name)) !=
                   std::string_view::npos
               ? 1
               : 0;
  };
  return dl_iterate_phdr(has_name, &library) != 0;
}

// MPI answers for itself alone. A UCX beneath it crashes on a device pointer if it lacks its CUDA module, or
// has been told to leave that out.
bool ucx_forbids_device_pointers() {
  if (!is_loaded("/libucp.so")) return false;
  const char* given = std::getenv("UCX_TLS");
  const std::string_view transports = given != nullptr ? given : "all";
  const bool names_cuda = transports.find("cuda") != std::string_view::npos;
  const bool allows_cuda = transports == "all" || names_cuda != transports.starts_with('^');
  return !allows_cuda || !is_loaded("/libuct_cuda.so");
}

// MPI counts in ints, and some networks fail well before those overflow.
std::size_t longest_message() {
  constexpr Index kMostBytes = 1 << 30;
  const auto given = numbers_from_environment("FP64SIM_MESSAGE_BYTES", 1, sizeof(double));
  return std::min(given ? given->front() : kMostBytes, kMostBytes);
}

class MpiBatch : public MessageBatch {
 public:
  explicit MpiBatch(MPI_Comm ranks) : ranks_(ranks) {}

  void send(int peer, std::span<const std::byte> bytes) override { post(MPI_Isend, peer, bytes); }
  void receive(int peer, std::span<std::byte> bytes) override { post(MPI_Irecv, peer, bytes); }

  void make_progress() override {
    int done = 0;
    if (!open_.empty()) MPI_Testall(static_cast<int>(open_.size()), open_.data(), &done, MPI_STATUSES_IGNORE);
  }

  void wait() override {
    if (!open_.empty()) MPI_Waitall(static_cast<int>(open_.size()), open_.data(), MPI_STATUSES_IGNORE);
    open_.clear();
  }

 private:
  template <class Byte, class Post>
  void post(Post start, int peer, std::span<Byte> bytes) {
    for (std::size_t first = 0; first < bytes.size(); first += longest_) {
      const auto count = static_cast<int>(std::min(longest_, bytes.size() - first));
      start(bytes.data() + first, count, MPI_BYTE, peer, 0, ranks_, &open_.emplace_back());
    }
  }

  MPI_Comm ranks_;
  std::vector<MPI_Request> open_;
  std::size_t longest_ = longest_message();
};

class MpiMaximum : public PendingMaximum {
 public:
  MpiMaximum(std::vector<std::int64_t> values, MPI_Comm ranks) : values_(std::move(values)) {
    MPI_Iallreduce(MPI_IN_PLACE, values_.data(), static_cast<int>(values_.size()), MPI_INT64_T, MPI_MAX,
                   ranks, &request_);
  }

  std::optional<std::vector<std::int64_t>> poll() override {
    int done = 0;
    MPI_Test(&request_, &done, MPI_STATUS_IGNORE);
    return done != 0 ? std::optional(values_) : std::nullopt;
  }

 private:
  std::vector<std::int64_t> values_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

// Texts of known lengths, end to end.
struct Texts {
  explicit Texts(std::vector<int> their_lengths)
      : lengths(std::move(their_lengths)),
        starts(lengths.size()),
        all(std::reduce(lengths.begin(), lengths.end()), '\0') {
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  }

  std::vector<std::string> each() const {
    std::vector<std::string> texts;
    texts.reserve(lengths.size());
    for (std::size_t i = 0; i < lengths.size(); ++i) texts.push_back(all.substr(starts[i], lengths[i]));
    return texts;
  }

  std::vector<int> lengths;
  std::vector<int> starts;
  std::string all;
};

class MpiTransport : public Transport {
 public:
  explicit MpiTransport(MPI_Comm given) {
    MPI_Comm_dup(given, &all_);
    MPI_Comm_set_errhandler(all_, MPI_ERRORS_ARE_FATAL);  // no call here looks at MPI's return code
    MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_);
    MPI_Comm_rank(all_, &ranks_.own);
    MPI_Comm_size(all_, &ranks_.count);
    MPI_Comm_rank(node_, &ranks_.own_on_node);
    MPI_Comm_size(node_, &ranks_.on_node);
    ranks_.use_mpi = true;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    if (!is_mpi_running()) return;
    MPI_Comm_free(&node_);
    MPI_Comm_free(&all_);
  }

  bool takes_device_pointers() const override {
    if (const auto forced = numbers_from_environment("FP64SIM_CUDA_AWARE_MPI", 1, 0))
      return forced->front() != 0;
    return mpi_knows_if_cuda_aware() && says_cuda_aware() && !ucx_forbids_device_pointers();
  }

  std::unique_ptr<MessageBatch> new_batch() override { return std::make_unique<MpiBatch>(all_); }

  void all_reduce(std::span<std::int64_t> values, Combine how, Among among) override {
    const auto count = static_cast<int>(values.size());
    MPI_Comm ranks = among == Among::all ? all_ : node_;
    if (how == Combine::sum) {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_UINT64_T, MPI_SUM, ranks);
    } else {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT64_T, how == Combine::min ? MPI_MIN : MPI_MAX,
                    ranks);
    }
  }

  void all_reduce(std::span<Total> totals) override {
    const auto merge = [](void* from, void* into, int* count, MPI_Datatype*) {
      for (int i = 0; i < *count; ++i) static_cast<Total*>(into)[i].merge(static_cast<const Total*>(from)[i]);
    };
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    MPI_Type_contiguous(sizeof(Total) / sizeof(std::int64_t), MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(merge, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, totals.data(), static_cast<int>(totals.size()), type, op, all_);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
  }

  std::unique_ptr<PendingMaximum> start_maximum(std::vector<std::int64_t> values) override {
    return std::make_unique<MpiMaximum>(std::move(values), all_);
  }

  void broadcast(std::span<std::byte> bytes, int from) override {
    MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, from, all_);
  }

  std::vector<std::string> gather(const std::string& text) override {
    const auto length = static_cast<int>(text.size());
    std::vector<int> lengths(ranks_.own == 0 ? ranks_.count : 0);
    MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, all_);
    Texts texts(std::move(lengths));
    MPI_Gatherv(text.data(), length, MPI_CHAR, texts.all.data(), texts.lengths.data(), texts.starts.data(),
                MPI_CHAR, 0, all_);
    return texts.each();
  }

  std::vector<std::string> share_on_node(const std::string& text) override {
    const auto length = static_cast<int>(text.size());
    std::vector<int> lengths(ranks_.on_node);
    MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, node_);
    Texts texts(std::move(lengths));
    MPI_Allgatherv(text.data(), length, MPI_CHAR, texts.all.data(), texts.lengths.data(), texts.starts.data(),
                   MPI_CHAR, node_);
    return texts.each();
  }

 private:
  MPI_Comm all_ = MPI_COMM_NULL;
  MPI_Comm node_ = MPI_COMM_NULL;
};

}  // namespace

std::unique_ptr<Transport> mpi_transport(int fortran_handle) {
  if (!is_mpi_running()) {
    throw ConfigError("a communicator was given, but " + mpi_library() + " is not running",
                      "start MPI first, and see that the communicator comes from this same MPI library");
  }
  MPI_Comm given = MPI_Comm_f2c(fortran_handle);
  if (given == MPI_COMM_NULL) throw ConfigError("the communicator is MPI_COMM_NULL");
  return std::make_unique<MpiTransport>(given);
}

MpiSession::MpiSession() {
  if (!launcher::offers_mpi()) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  all_ = std::make_unique<MpiTransport>(MPI_COMM_WORLD);
}

MpiSession::~MpiSession() {
  if (!all_) return;
  all_.reset();
  MPI_Finalize();
}

void abort_mpi(int exit_code) { MPI_Abort(MPI_COMM_WORLD, exit_code); }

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

}  // namespace fp64sim
