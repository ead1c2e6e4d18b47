#include "io/arrays/numpy/npz.hpp"
#include "tests/fuzz/array_file.hpp"

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (fp64sim::npz::is_zip({data, size})) read_as_array_file({data, size});
  return 0;
}
