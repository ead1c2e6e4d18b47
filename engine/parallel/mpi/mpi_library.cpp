#include "engine/parallel/mpi/mpi_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "engine/core/error.hpp"

namespace fp64sim::mpi {
namespace {

// The process's own scope has the wrappers of a preloaded profiler, and a program's copies of Open MPI's
// objects. It serves unless another MPI comes first there, or none.
void* scope_of(void* opened) {
  return dlsym(RTLD_DEFAULT, "PMPI_Init") == dlsym(opened, "PMPI_Init") ? RTLD_DEFAULT : opened;
}

}  // namespace

std::optional<Family> family_of(void* opened) {
  if (dlsym(opened, "PMPI_Init") == nullptr) return std::nullopt;
  if (dlsym(opened, "ompi_mpi_comm_world") != nullptr) return Family::open_mpi;
  if (dlsym(opened, "MPIR_Dup_fn") != nullptr) return Family::mpich;
  return std::nullopt;
}

Library::Library(void* opened, Family its_family) : scope_(scope_of(opened)), family(its_family) {}

Library::Symbol Library::find(const char* name) const {
  void* address = dlsym(scope_, name);
  if (address == nullptr)
    throw MachineError(fmt::format("{} lacks {}", path(), name), "fp64sim needs a library of MPI 3 or later");
  return {address};
}

Handle Library::constant(const char* open_mpi_object, Handle mpich_value) const {
  return family == Family::open_mpi ? reinterpret_cast<Handle>(find(open_mpi_object).address) : mpich_value;
}

Handle Library::number(Handle open_mpi_value, Handle mpich_value) const {
  return family == Family::open_mpi ? open_mpi_value : mpich_value;
}

std::string Library::path() const {
  Dl_info file{};
  dladdr(dlsym(scope_, "PMPI_Init"), &file);
  return std::filesystem::path(file.dli_fname).lexically_normal();
}

std::string Library::name() const {
  std::array<char, 8192> text{};  // MPICH's limit, which is the larger
  int length = 0;
  const Call<char*, int*> get_version = find("MPI_Get_library_version");
  get_version(text.data(), &length);  // allowed before MPI has started
  std::istringstream words({text.data(), std::strcspn(text.data(), ",\n")});
  std::string result;
  for (std::string word; words >> word;) {
    if (word != "Version:") result += (result.empty() ? "" : " ") + word;
  }
  return result;
}

bool Library::is_running() const {
  const auto has = [&](Call<int*> ask) {
    int answer = 0;
    ask(&answer);
    return answer != 0;
  };
  return has(find("MPI_Initialized")) && !has(find("MPI_Finalized"));
}

Handle Library::communicator(int fortran_handle) const {
  if (family == Family::mpich) return fortran_handle;
  Handle (*from_fortran)(int) = find("MPI_Comm_f2c");
  return from_fortran(fortran_handle);
}

bool Library::says_cuda_aware() const {
  if (family == Family::open_mpi) {
    const Call<> ask = Symbol{dlsym(scope_, "MPIX_Query_cuda_support")};
    return ask != nullptr && ask() == 1;
  }
  // MPICH has the call above too, but in release 4.0 it fails an assertion.
  constexpr int kCuda = 0;
  const Call<int, int*> ask = Symbol{dlsym(scope_, "MPIX_GPU_query_support")};
  int supported = 0;
  return ask != nullptr && ask(kCuda, &supported) == 0 && supported == 1;
}

}  // namespace fp64sim::mpi
