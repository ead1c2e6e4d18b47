// For the targets of formats that are read from a file, through another library.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "io/arrays/array_file.hpp"
#include "tests/fuzz/target.hpp"

inline void read_as_array_file(std::string_view bytes) {
  using namespace fp64sim;
  constexpr Index kMostValues = 1 << 20;
  const int descriptor = memfd_create("fuzz", 0);
  promise(write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes), "the input is in the file");
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  try {
    const Array array = open_array({path});
    if (element_count(array.shape()) <= kMostValues) array.values();
  } catch (const ConfigError& error) {
    promise(std::string_view(error.what()).find(path) != std::string_view::npos, "an error names the file");
  }
  close(descriptor);
}
