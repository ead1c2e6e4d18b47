#include "engine/parallel/mpi/mpi_transport.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <string_view>
#include <thread>
#include <utility>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/parallel/launcher.hpp"
#include "engine/parallel/mpi/mpi_search.hpp"

namespace fp64sim {
namespace {

using mpi::Handle;

bool is_loaded(std::string_view library) {
  return std::ranges::any_of(mpi::loaded_libraries(), [&](const std::string& path) {
    return path.find(library) != std::string::npos;
  });
}

// Before release 5, Open MPI tells only how it was built, not what the transport in use can do.
bool knows_if_cuda_aware(const mpi::Library& library) {
  int major = 0;
  if (std::sscanf(library.name().c_str(), "Open MPI v%d", &major) == 1) return major >= 5;
  return library.name().find("MPICH") != std::string::npos;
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
  MpiBatch(const mpi::Library& library, Handle ranks) : mpi_(library), ranks_(ranks) {}

  void send(int peer, std::span<const std::byte> bytes) override { post(mpi_.isend, peer, bytes); }
  void receive(int peer, std::span<std::byte> bytes) override { post(mpi_.irecv, peer, bytes); }

  // A call for one message moves all of them on.
  void make_progress() override {
    for (; !open_.empty(); open_.pop_front()) {
      int done = 0;
      mpi_.test(&open_.front(), &done, mpi_.no_status);
      if (done == 0) return;
    }
  }

  void wait() override {
    for (; !open_.empty(); open_.pop_front()) mpi_.wait(&open_.front(), mpi_.no_status);
  }

 private:
  template <class Byte, class Post>
  void post(Post start, int peer, std::span<Byte> bytes) {
    for (std::size_t first = 0; first < bytes.size(); first += longest_) {
      const auto count = static_cast<int>(std::min(longest_, bytes.size() - first));
      start(bytes.data() + first, count, mpi_.byte, peer, 0, ranks_, &open_.emplace_back());
    }
  }

  const mpi::Library& mpi_;
  Handle ranks_;
  std::deque<Handle> open_;
  std::size_t longest_ = longest_message();
};

class MpiMaximum : public PendingMaximum {
 public:
  MpiMaximum(const mpi::Library& library, std::vector<std::int64_t> values, Handle ranks)
      : mpi_(library), values_(std::move(values)) {
    mpi_.iallreduce(mpi_.in_place, values_.data(), static_cast<int>(values_.size()), mpi_.int64, mpi_.max,
                    ranks, &request_);
  }

  std::optional<std::vector<std::int64_t>> poll() override {
    int done = 0;
    mpi_.test(&request_, &done, mpi_.no_status);
    return done != 0 ? std::optional(values_) : std::nullopt;
  }

 private:
  const mpi::Library& mpi_;
  std::vector<std::int64_t> values_;
  Handle request_ = 0;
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
  MpiTransport(const mpi::Library& library, Handle given) : mpi_(library) {
    mpi_.comm_dup(given, &all_);
    mpi_.comm_set_errhandler(all_, mpi_.errors_are_fatal);  // no call here looks at MPI's return code
    mpi_.comm_split_type(all_, mpi_.shared_memory, 0, mpi_.no_info, &node_);
    mpi_.comm_rank(all_, &ranks_.own);
    mpi_.comm_size(all_, &ranks_.count);
    mpi_.comm_rank(node_, &ranks_.own_on_node);
    mpi_.comm_size(node_, &ranks_.on_node);
    ranks_.use_mpi = true;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    if (!mpi_.is_running()) return;
    mpi_.comm_free(&node_);
    mpi_.comm_free(&all_);
  }

  bool takes_device_pointers() const override {
    if (const auto forced = numbers_from_environment("FP64SIM_CUDA_AWARE_MPI", 1, 0))
      return forced->front() != 0;
    return knows_if_cuda_aware(mpi_) && mpi_.says_cuda_aware() && !ucx_forbids_device_pointers();
  }

  std::unique_ptr<MessageBatch> new_batch() override { return std::make_unique<MpiBatch>(mpi_, all_); }

  void all_reduce(std::span<std::int64_t> values, Combine how, Among among) override {
    const bool sums = how == Combine::sum;
    mpi_.allreduce(
        mpi_.in_place, values.data(), static_cast<int>(values.size()), sums ? mpi_.uint64 : mpi_.int64,
        sums ? mpi_.sum : (how == Combine::min ? mpi_.min : mpi_.max), among == Among::all ? all_ : node_);
  }

  void all_reduce(std::span<Total> totals) override {
    const auto merge = [](void* from, void* into, int* count, void*) {
      for (int i = 0; i < *count; ++i) static_cast<Total*>(into)[i].merge(static_cast<const Total*>(from)[i]);
    };
    Handle type = 0;
    Handle op = 0;
    mpi_.type_contiguous(sizeof(Total) / sizeof(std::int64_t), mpi_.int64, &type);
    mpi_.type_commit(&type);
    mpi_.op_create(merge, 1, &op);
    mpi_.allreduce(mpi_.in_place, totals.data(), static_cast<int>(totals.size()), type, op, all_);
    mpi_.op_free(&op);
    mpi_.type_free(&type);
  }

  std::unique_ptr<PendingMaximum> start_maximum(std::vector<std::int64_t> values) override {
    return std::make_unique<MpiMaximum>(mpi_, std::move(values), all_);
  }

  void broadcast(std::span<std::byte> bytes, int from) override {
    mpi_.bcast(bytes.data(), static_cast<int>(bytes.size()), mpi_.byte, from, all_);
  }

  std::vector<std::string> gather(const std::string& text) override {
    const auto length = static_cast<int>(text.size());
    std::vector<int> lengths(ranks_.own == 0 ? ranks_.count : 0);
    mpi_.gather(&length, sizeof length, mpi_.byte, lengths.data(), sizeof length, mpi_.byte, 0, all_);
    Texts texts(std::move(lengths));
    mpi_.gatherv(text.data(), length, mpi_.byte, texts.all.data(), texts.lengths.data(), texts.starts.data(),
                 mpi_.byte, 0, all_);
    return texts.each();
  }

  std::vector<std::string> share_on_node(const std::string& text) override {
    const auto length = static_cast<int>(text.size());
    std::vector<int> lengths(ranks_.on_node);
    mpi_.allgather(&length, sizeof length, mpi_.byte, lengths.data(), sizeof length, mpi_.byte, node_);
    Texts texts(std::move(lengths));
    mpi_.allgatherv(text.data(), length, mpi_.byte, texts.all.data(), texts.lengths.data(),
                    texts.starts.data(), mpi_.byte, node_);
    return texts.each();
  }

 private:
  const mpi::Library mpi_;
  Handle all_ = 0;
  Handle node_ = 0;
};

// A Slurm step may have no PMI. Open MPI then aborts. The others may be linked to Slurm's own libpmi, which
// sets no variable, and otherwise start alone.
bool may_join_slurms_tasks() try {
  return launcher::is_one_of_slurms_tasks() && mpi::library_for_launcher().family == mpi::Family::mpich;
} catch (const MachineError&) {
  return false;
}

// A launcher ends all processes when one fails. So the first reports alone, unless it has not failed.
[[noreturn]] void refuse_launch(const std::string& cause, const std::string& hint) {
  if (!launcher::is_first_process()) std::this_thread::sleep_for(std::chrono::seconds(2));
  throw MachineError("a launcher started several processes, but " + cause, hint);
}

const mpi::Library& required_library() try {
  return mpi::library_for_launcher();
} catch (const MachineError& error) {
  refuse_launch(error.cause(), error.hint());
}

}  // namespace

std::unique_ptr<Transport> mpi_transport(int fortran_handle) {
  const mpi::Library library = mpi::running_library();
  const Handle given = library.communicator(fortran_handle);
  if (given == library.no_communicator) throw ConfigError("the communicator is MPI_COMM_NULL");
  return std::make_unique<MpiTransport>(library, given);
}

MpiSession::MpiSession() {
  if (!launcher::offers_mpi() && !may_join_slurms_tasks()) return;
  const mpi::Library& library = required_library();
  int provided = 0;
  library.init_thread(nullptr, nullptr, mpi::Library::kThreadFunneled, &provided);
  int count = 0;
  library.comm_size(library.world, &count);
  if (launcher::offers_mpi() && count == 1 && launcher::processes() > 1) {
    library.finalize();
    refuse_launch(
        fmt::format("each is alone in {}", mpi_library()),
        "use the mpirun of that library, or name the launcher's own libmpi.so in FP64SIM_MPI; under "
        "Slurm, `srun --mpi=list` shows other ways to join them");
  }
  all_ = std::make_unique<MpiTransport>(library, library.world);
}

MpiSession::~MpiSession() {
  if (!all_) return;
  all_.reset();
  mpi::library_for_launcher().finalize();
}

void abort_mpi(int exit_code) {
  mpi::library_for_launcher().abort(mpi::library_for_launcher().world, exit_code);
}

std::string mpi_library() {
  return fmt::format("{} ({})", mpi::library_for_launcher().name(), mpi::library_for_launcher().path());
}

bool mpi_knows_if_cuda_aware() { return knows_if_cuda_aware(mpi::library_for_launcher()); }

}  // namespace fp64sim
