#include "io/arrays/flat_array.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

namespace fp64sim {
namespace {

class FileReader {
 public:
  explicit FileReader(ArrayFile file) : file_(std::move(file)) {
    std::FILE* stream = std::fopen(file_.path.c_str(), "rbe");
    if (stream == nullptr) fail();
    stream_.reset(stream, [](std::FILE* open) { std::fclose(open); });
  }

  void operator()(Index offset, std::span<unsigned char> bytes) const {
    while (!bytes.empty()) {
      const ssize_t got = pread(fileno(stream_.get()), bytes.data(), bytes.size(), offset);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail();
      if (got == 0) file_.refuse("became shorter while it was being read");
      bytes = bytes.subspan(got);
      offset += got;
    }
  }

 private:
  [[noreturn]] void fail() const {
    const std::string reason = std::generic_category().message(errno);
    throw MachineError(fmt::format("cannot read '{}': {}", file_.path.string(), reason));
  }

  ArrayFile file_;
  std::shared_ptr<std::FILE> stream_;
};

class FlatReader {
 public:
  FlatReader(ByteReader read, NumberType type, Extents shape, Index offset)
      : read_(std::move(read)), type_(type), shape_(std::move(shape)), offset_(offset) {}

  void operator()(const Region& region, std::span<double> values) {
    for_each_stretch(shape_, region, [&](Index place, Index done, Index count) {
      read_run(offset_ + place * type_.bytes, values.subspan(done, count));
    });
  }

 private:
  void read_run(Index offset, std::span<double> values) {
    if (type_.is_double())
      return read_(offset, {reinterpret_cast<unsigned char*>(values.data()), values.size_bytes()});
    while (!values.empty()) {
      const auto count = static_cast<Index>(std::min(values.size(), buffer_.size() / type_.bytes));
      read_(offset, std::span(buffer_).first(count * type_.bytes));
      type_.decode(buffer_.data(), values.first(count));
      values = values.subspan(count);
      offset += count * type_.bytes;
    }
  }

  ByteReader read_;
  NumberType type_;
  Extents shape_;
  Index offset_;
  std::vector<unsigned char> buffer_ = std::vector<unsigned char>(std::size_t{1} << 20);
};

}  // namespace

// A stretch has the last axes that the region fills, and the one before them.
void for_each_stretch(const Extents& shape, const Region& region,
                      const std::function<void(Index place, Index done, Index count)>& visit) {
  Index count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    count *= region.count[axis];
    if (region.count[axis] != shape[axis]) break;
  }
  for (Index done = 0, all = element_count(region.count); done < all; done += count) {
    Index place = 0, stride = 1, rest = done;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      place += (region.start[axis] + rest % region.count[axis]) * stride;
      rest /= region.count[axis];
      stride *= shape[axis];
    }
    visit(place, done, count);
  }
}

Bytes bytes_of(const ArrayFile& file) {
  return {file.path, [file] { return FileReader(file); }};
}

Array flat_array(const Bytes& bytes, NumberType type, const Extents& shape, Index offset) {
  const auto open = [=] { return FlatReader(bytes.open(), type, shape, offset); };
  return {shape, Extents(shape.size(), 1), open, {.files = {bytes.file}, .held_bytes = bytes.held}};
}

}  // namespace fp64sim
