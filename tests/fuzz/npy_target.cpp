#include "io/arrays/numpy/npy.hpp"
#include "tests/fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace fp64sim;
  const std::string_view file(data, size);
  if (!file.starts_with(npy::kMagic)) return 0;
  try {
    const Array array = npy::open({"fuzz.npy"}, file, std::ssize(file), {});
    promise(element_count(array.shape()) < std::ssize(file), "the values lie in the file");
  } catch (const ConfigError& error) {
    promise(std::string_view(error.what()).find("fuzz.npy") != std::string_view::npos,
            "an error names the file");
  }
  return 0;
}
