#include "io/arrays/tiff/tiff_stack.hpp"
#include "tests/fuzz/array_file.hpp"

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (fp64sim::tiffs::is_tiff({data, size})) read_as_array_file({data, size});
  return 0;
}
