#include "io/arrays/flat_array.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace fp64sim {
namespace {

class FlatReader {
 public:
  FlatReader(ArrayFile file, NumberType type, Extents shape, Index offset)
      : file_(std::move(file)), type_(type), shape_(std::move(shape)), offset_(offset) {
    std::FILE* stream = std::fopen(file_.path.c_str(), "rbe");
    if (stream == nullptr) fail();
    stream_.reset(stream, [](std::FILE* open) { std::fclose(open); });
  }

  void operator()(const Region& region, std::span<double> values) {
    // The values that lie together: the last axes that are read whole, and the one before them.
    std::size_t run = 1;
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      run *= region.count[axis];
      if (region.count[axis] != shape_[axis]) break;
    }
    for (std::size_t done = 0; done < values.size(); done += run) {
      Index first = 0;
      Index stride = 1;
      auto rest = static_cast<Index>(done);
      for (std::size_t axis = shape_.size(); axis-- > 0;) {
        first += (region.start[axis] + rest % region.count[axis]) * stride;
        rest /= region.count[axis];
        stride *= shape_[axis];
      }
      read_run(offset_ + first * type_.bytes, values.subspan(done, run));
    }
  }

 private:
  void read_run(Index offset, std::span<double> values) {
    while (!values.empty()) {
      const std::size_t wanted = std::min(values.size() * type_.bytes, buffer_.size());
      const ssize_t got = pread(fileno(stream_.get()), buffer_.data(), wanted, offset);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail();
      const Index count = got / type_.bytes;
      if (count == 0) file_.refuse("became shorter while it was being read");
      type_.decode(buffer_.data(), values.first(count));
      values = values.subspan(count);
      offset += count * type_.bytes;
    }
  }

  [[noreturn]] void fail() const {
    const std::string reason = std::generic_category().message(errno);
    throw MachineError(fmt::format("cannot read '{}': {}", file_.path.string(), reason));
  }

  ArrayFile file_;
  NumberType type_;
  Extents shape_;
  Index offset_;
  std::shared_ptr<std::FILE> stream_;
  std::vector<unsigned char> buffer_ = std::vector<unsigned char>(std::size_t{1} << 20);
};

}  // namespace

Array flat_array(const ArrayFile& file, NumberType type, const Extents& shape, Index offset) {
  return {
      shape, Extents(shape.size(), 1), [=] { return FlatReader(file, type, shape, offset); }, {{file.path}}};
}

}  // namespace fp64sim
