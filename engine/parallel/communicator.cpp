#include "engine/parallel/communicator.hpp"

#include <mpi.h>
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <numeric>

#include "engine/core/environment.hpp"
#include "engine/parallel/launcher.hpp"

namespace fp64sim {
namespace {

MPI_Comm node_ranks = MPI_COMM_NULL;

bool has_mpi() { return node_ranks != MPI_COMM_NULL; }

int ask(int (*question)(MPI_Comm, int*), MPI_Comm ranks, int when_alone) {
  int answer = when_alone;
  if (has_mpi()) question(ranks, &answer);
  return answer;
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

MpiSession::MpiSession() {
  if (!launcher::offers_mpi()) return;
  // Shared file pointers, which HDF5 does not use, need lock files or a semaphore that outlive a kill.
  // Open MPI insists on having a component for them, but lets that one decline every file.
  setenv("OMPI_MCA_sharedfp", "sm", 0);
  setenv("OMPI_MCA_sharedfp_sm_priority", "-1", 0);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_ranks);
}

MpiSession::~MpiSession() {
  if (!has_mpi()) return;
  MPI_Comm_free(&node_ranks);
  MPI_Finalize();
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

int rank() { return ask(MPI_Comm_rank, MPI_COMM_WORLD, 0); }
int size() { return ask(MPI_Comm_size, MPI_COMM_WORLD, 1); }
int node_rank() { return ask(MPI_Comm_rank, node_ranks, 0); }
int node_size() { return ask(MPI_Comm_size, node_ranks, 1); }

bool mpi_takes_device_pointers() {
  if (const auto forced = numbers_from_environment("FP64SIM_CUDA_AWARE_MPI", 1, 0))
    return forced->front() != 0;
  return has_mpi() && mpi_knows_if_cuda_aware() && says_cuda_aware();
}

void agree(const std::function<void()>& work) {
  ExitCode code = ExitCode::success;
  std::string message;
  const auto keep = [&](const Error& error) {
    code = error.code();
    message = error.what();
  };
  try {
    work();
  } catch (const Error& error) {
    keep(error);
  } catch (const std::bad_alloc&) {
    keep(MachineError("out of memory"));
  } catch (const std::exception& error) {
    keep(MachineError(error.what()));
  }
  const auto first = static_cast<int>(all_reduce(code == ExitCode::success ? size() : rank(), Combine::min));
  if (first == size()) return;
  if (size() > 1) MPI_Bcast(&code, sizeof code, MPI_BYTE, first, MPI_COMM_WORLD);
  broadcast(message, first);
  throw AgreedError(code, message);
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
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  } else {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_INT64_T, how == Combine::min ? MPI_MIN : MPI_MAX,
                  MPI_COMM_WORLD);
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
  MPI_Allreduce(MPI_IN_PLACE, totals.data(), static_cast<int>(totals.size()), type, op, MPI_COMM_WORLD);
  MPI_Op_free(&op);
  MPI_Type_free(&type);
}

void sum_over_node(std::span<std::int64_t> values) {
  if (size() == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T, MPI_SUM,
                node_ranks);
}

std::int64_t sum_over_node(std::int64_t value) {
  sum_over_node({&value, 1});
  return value;
}

void broadcast(std::string& text, int from) {
  if (size() == 1) return;
  auto length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, from, MPI_COMM_WORLD);
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, from, MPI_COMM_WORLD);
}

void broadcast_bytes(std::span<std::byte> bytes) {
  if (size() == 1) return;
  MPI_Bcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
}

std::vector<std::string> gather(const std::string& text) {
  if (size() == 1) return {text};
  const auto length = static_cast<int>(text.size());
  std::vector<int> lengths(is_root() ? size() : 0);
  MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string all(std::reduce(lengths.begin(), lengths.end()), '\0');
  MPI_Gatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR, 0,
              MPI_COMM_WORLD);
  std::vector<std::string> texts;
  texts.reserve(lengths.size());
  for (std::size_t i = 0; i < lengths.size(); ++i) texts.push_back(all.substr(starts[i], lengths[i]));
  return texts;
}

}  // namespace world
}  // namespace fp64sim
