#include "io/arrays/joined_array.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

namespace fp64sim {
namespace {

struct JoinedParts {
  Extents ends;
  std::function<Array(Index)> part;
};

class JoinedReader {
 public:
  explicit JoinedReader(std::shared_ptr<const JoinedParts> parts) : parts_(std::move(parts)) {}

  void operator()(Region region, std::span<double> values) {
    const Extents& ends = parts_->ends;
    const Index end = region.start[0] + region.count[0];
    for (Index next = region.start[0]; next < end; next += region.count[0]) {
      const Index number = std::ranges::upper_bound(ends, next) - ends.begin();
      if (!read_ || number != open_) {
        read_ = nullptr;  // which closes its file first
        read_ = parts_->part(open_ = number).open();
      }
      region.start[0] = next - (number == 0 ? 0 : ends[number - 1]);
      region.count[0] = std::min(end, ends[number]) - next;
      read_(region, values.first(element_count(region.count)));
      values = values.subspan(element_count(region.count));
    }
  }

 private:
  std::shared_ptr<const JoinedParts> parts_;
  Index open_ = 0;
  Array::Reader read_;
};

}  // namespace

Array joined_array(const Extents& lengths, std::function<Array(Index)> part, FileNotes notes) {
  const Array first = part(0);
  Extents ends(lengths.size()), shape = first.shape();
  std::partial_sum(lengths.begin(), lengths.end(), ends.begin());
  shape[0] = ends.back();
  const auto parts = std::make_shared<const JoinedParts>(JoinedParts{std::move(ends), std::move(part)});
  return {shape, first.chunk(), [parts] { return JoinedReader(parts); }, std::move(notes),
          first.dimensions()};
}

}  // namespace fp64sim
