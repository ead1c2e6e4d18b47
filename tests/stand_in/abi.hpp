// What a kernel compiled for the host shares with the stand-in driver. This text precedes prelude.hpp.
namespace stand_in {

struct Dim3 {
  unsigned x, y, z;
};

// The thread that is running. Each module exports one, as `stand_in_thread`.
struct Thread {
  Dim3 index, block, block_size, grid_size;
  void* shared;
  void (*barrier)(int line);
  void (*start_copy)(double* to, const double* from);
  void (*wait_for_copies)(unsigned pending);
  void (*multiply_add)(double* sums, double upper, double lower, double factor);
};

// Each module exports one for every kernel, as `stand_in_<name>`.
struct Entry {
  void (*call)(const void* argument);
  unsigned long argument_bytes;
  unsigned most_threads;
};

// What stands for a cubin: this header, the source, then a shared library, or in a dry run a real cubin.
struct Image {
  static constexpr unsigned long kMagic = 0x6e692d646e617473;
  unsigned long magic, architecture, source_bytes, library_bytes;
};

}  // namespace stand_in
