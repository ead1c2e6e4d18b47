// Preloaded, this makes MPI say that it takes device pointers, and stages them through the host. Like a real
// CUDA-aware MPI it waits for no stream: a send reads at once, and a receive may write from the start.
#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "tests/stand_in/cards.hpp"
#include "tests/stand_in/memory.hpp"

namespace {

struct Staged {
  std::vector<char> bytes;
  void* destination = nullptr;  // of a receive
};

std::map<MPI_Request, Staged> open_requests;

std::size_t size_of(int count, MPI_Datatype type) {
  int bytes = 0;
  PMPI_Type_size(type, &bytes);
  return static_cast<std::size_t>(count) * bytes;
}

void complete(MPI_Request request) {
  const auto node = open_requests.extract(request);
  if (!node || node.mapped().destination == nullptr) return;
  const Staged& staged = node.mapped();
  stand_in::as_copy_engine(
      [&] { std::memcpy(staged.destination, staged.bytes.data(), staged.bytes.size()); });
}

}  // namespace

// It poses as a build on UCX, whose CUDA module is an empty library here.
extern "C" int MPIX_Query_cuda_support() {
  dlopen("libucp.so.0", RTLD_LAZY);
  if (stand_in::setting("UCX_CUDA", 1) != 0) dlopen("libuct_cuda.so.0", RTLD_LAZY);
  return 1;
}

// The answer of an older Open MPI is not believed.
int MPI_Get_library_version(char* text, int* length) {
  const char* release = std::getenv("FP64SIM_STAND_IN_OPEN_MPI");
  *length = std::snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%s", release ? release : "5.0.0");
  return MPI_SUCCESS;
}

int MPI_Isend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm ranks,
              MPI_Request* request) {
  const std::size_t bytes = size_of(count, type);
  if (!stand_in::holds(stand_in::Space::device, from, bytes)) {
    return PMPI_Isend(from, count, type, peer, tag, ranks, request);
  }
  Staged staged{std::vector<char>(bytes)};
  stand_in::as_copy_engine([&] { std::memcpy(staged.bytes.data(), from, bytes); });
  const int result = PMPI_Isend(staged.bytes.data(), count, type, peer, tag, ranks, request);
  open_requests[*request] = std::move(staged);  // sends that are over already may share a request
  return result;
}

int MPI_Irecv(void* to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm ranks,
              MPI_Request* request) {
  const std::size_t bytes = size_of(count, type);
  if (!stand_in::holds(stand_in::Space::device, to, bytes)) {
    return PMPI_Irecv(to, count, type, peer, tag, ranks, request);
  }
  stand_in::as_copy_engine([&] { std::memset(to, 0xff, bytes); });
  Staged staged{std::vector<char>(bytes), to};
  const int result = PMPI_Irecv(staged.bytes.data(), count, type, peer, tag, ranks, request);
  open_requests[*request] = std::move(staged);
  return result;
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  MPI_Request before = *request;
  const int result = PMPI_Wait(request, status);
  complete(before);
  return result;
}

int MPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  MPI_Request before = *request;
  const int result = PMPI_Test(request, done, status);
  if (*done != 0) complete(before);
  return result;
}
