// An MPI library, called without its header, so that one build of fp64sim runs with any of them.
//
// There are two binary interfaces. In Open MPI's, a handle is the address of an object. In that of MPICH and
// its relatives (Intel's, Cray's, MVAPICH), it is an int with a fixed value. Either travels in one register
// or stack slot, and an int that is stored into a cleared word fills its low half. So one type serves for
// both, as long as no call takes an array of handles.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fp64sim::mpi {

enum class Family { open_mpi, mpich };

using Handle = std::intptr_t;

// Nothing if this result of dlopen has neither interface.
std::optional<Family> family_of(void* opened);

class Library {
  template <class... Arguments>
  using Call = int (*)(Arguments...);
  using Combiner = void (*)(void* from, void* into, int* count, void* type);

  struct Symbol {
    void* address;
    template <class Result, class... Arguments>
    using Function = Result (*)(Arguments...);
    template <class Result, class... Arguments>
    operator Function<Result, Arguments...>() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function<Result, Arguments...>>(address);
    }
  };

  Symbol find(const char* name) const;
  Handle constant(const char* open_mpi_object, Handle mpich_value) const;
  Handle number(Handle open_mpi_value, Handle mpich_value) const;

  void* scope_;

 public:
  Library(void* opened, Family its_family);

  std::string path() const;
  std::string name() const;  // with its release
  bool is_running() const;
  Handle communicator(int fortran_handle) const;
  bool says_cuda_aware() const;  // once it is running

  const Family family;

  const Handle world = constant("ompi_mpi_comm_world", 0x44000000);
  const Handle no_communicator = constant("ompi_mpi_comm_null", 0x04000000);
  const Handle no_info = constant("ompi_mpi_info_null", 0x1c000000);
  const Handle errors_are_fatal = constant("ompi_mpi_errors_are_fatal", 0x54000000);
  const Handle byte = constant("ompi_mpi_byte", 0x4c00010d);
  const Handle int64 = constant("ompi_mpi_int64_t", 0x4c00083a);
  const Handle uint64 = constant("ompi_mpi_uint64_t", 0x4c00083e);
  const Handle max = constant("ompi_mpi_op_max", 0x58000001);
  const Handle min = constant("ompi_mpi_op_min", 0x58000002);
  const Handle sum = constant("ompi_mpi_op_sum", 0x58000003);
  const Handle in_place = number(1, -1);
  const Handle no_status = number(0, 1);
  const Handle shared_memory = number(0, 1);
  static constexpr int kThreadFunneled = 1;

  const Call<int*, char***, int, int*> init_thread = find("MPI_Init_thread");
  const Call<> finalize = find("MPI_Finalize");
  const Call<Handle, int> abort = find("MPI_Abort");

  const Call<Handle, Handle*> comm_dup = find("MPI_Comm_dup");
  const Call<Handle, Handle, int, Handle, Handle*> comm_split_type = find("MPI_Comm_split_type");
  const Call<Handle, Handle> comm_set_errhandler = find("MPI_Comm_set_errhandler");
  const Call<Handle, int*> comm_rank = find("MPI_Comm_rank");
  const Call<Handle, int*> comm_size = find("MPI_Comm_size");
  const Call<Handle*> comm_free = find("MPI_Comm_free");

  const Call<const void*, int, Handle, int, int, Handle, Handle*> isend = find("MPI_Isend");
  const Call<void*, int, Handle, int, int, Handle, Handle*> irecv = find("MPI_Irecv");
  const Call<Handle*, int*, Handle> test = find("MPI_Test");
  const Call<Handle*, Handle> wait = find("MPI_Wait");

  const Call<Handle, void*, int, Handle, Handle, Handle> allreduce = find("MPI_Allreduce");
  const Call<Handle, void*, int, Handle, Handle, Handle, Handle*> iallreduce = find("MPI_Iallreduce");
  const Call<void*, int, Handle, int, Handle> bcast = find("MPI_Bcast");
  const Call<const void*, int, Handle, void*, int, Handle, int, Handle> gather = find("MPI_Gather");
  const Call<const void*, int, Handle, void*, const int*, const int*, Handle, int, Handle> gatherv =
      find("MPI_Gatherv");
  const Call<const void*, int, Handle, void*, int, Handle, Handle> allgather = find("MPI_Allgather");
  const Call<const void*, int, Handle, void*, const int*, const int*, Handle, Handle> allgatherv =
      find("MPI_Allgatherv");

  const Call<int, Handle, Handle*> type_contiguous = find("MPI_Type_contiguous");
  const Call<Handle*> type_commit = find("MPI_Type_commit");
  const Call<Handle*> type_free = find("MPI_Type_free");
  const Call<Combiner, int, Handle*> op_create = find("MPI_Op_create");
  const Call<Handle*> op_free = find("MPI_Op_free");
};

}  // namespace fp64sim::mpi
