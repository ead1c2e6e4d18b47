#include "tests/stand_in/counters.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "kernels/templates/cuda/cuda_arguments.hpp"
#include "tests/stand_in/memory.hpp"

namespace stand_in {

Counters::~Counters() {
  const char* path = std::getenv("FP64SIM_STAND_IN_COUNTERS");
  if (path == nullptr || contexts == 0) return;
  std::ostringstream line;
  line << R"({"bus": )" << bus << R"(, "to_device": )" << to_device << R"(, "to_host": )" << to_host
       << R"(, "from_peers": )" << from_peers << R"(, "waits": )" << waits << R"(, "contexts": )" << contexts
       << R"(, "modules": )" << modules;
  for (const auto& [key, by_kernel] :
       {std::pair{"launches", launches}, {"shared_bytes", shared_bytes}, {"moved_bytes", moved_bytes}}) {
    line << ", \"" << key << "\": {";
    const char* comma = "";
    for (const auto& [name, count] : by_kernel)
      line << std::exchange(comma, ", ") << '"' << name << "\": " << count;
    line << '}';
  }
  std::ofstream(path, std::ios::app) << line.str() + "}\n";
}

void Counters::count_launch(const std::string& kernel, std::size_t shared, const Traffic& traffic,
                            const std::string& argument) {
  ++launches[kernel];
  shared_bytes[kernel] = shared;
  if (traffic) moved_bytes[kernel] += traffic(argument);
  if (!kernel.starts_with("copy_")) return;
  for (long long i = 0; i < read_at<long long>(argument, 0); ++i) {
    const auto box = read_at<gpu::CopiedBox>(argument, sizeof i + i * sizeof(gpu::CopiedBox));
    const std::size_t bytes = sizeof(double) * box.extent[0] * box.extent[1] * box.extent[2] * box.extent[3];
    moved_bytes[kernel] += 2 * bytes;
    if (is_read_from_peer(box.from, bus)) from_peers += bytes;
  }
}

}  // namespace stand_in
