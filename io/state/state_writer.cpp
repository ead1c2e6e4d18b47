// The ranks take the arrays a slab at a time, and each writes its own. Compressed chunks have no place until
// their size is known, so the ranks compress them and the root writes them.
#include "io/state/state_writer.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <optional>

#include "engine/core/float_mode.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/checksum.hpp"
#include "io/state/slab_exchange.hpp"
#include "io/state/state_draft.hpp"

namespace fp64sim {
namespace {

constexpr Index kChunksAtOnce = 16;  // for a rank's threads to share

// What HDF5's shuffle and deflate filters make of a chunk. One at the array's edge is padded with zeros.
template <class Number>
std::string deflated(const std::vector<double>& values, std::size_t chunk_values) {
  std::vector<Bytef> shuffled(chunk_values * sizeof(Number));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto bytes = std::bit_cast<std::array<Bytef, sizeof(Number)>>(static_cast<Number>(values[i]));
    for (std::size_t byte = 0; byte < bytes.size(); ++byte) shuffled[byte * chunk_values + i] = bytes[byte];
  }
  uLongf length = compressBound(shuffled.size());
  std::string packed(length, '\0');
  const int status = compress2(reinterpret_cast<Bytef*>(packed.data()), &length, shuffled.data(),
                               shuffled.size(), kDeflateLevel);
  packed.resize(status == Z_OK ? length : 0);
  return packed;
}

class Writer {
 public:
  Writer(const disk::Path& path, const StateHeader& header, const ArrayShare& share, bool compress)
      : path_(path), header_(header), share_(share), compress_(compress) {}

  void write() {
    starts_ = lay_out_draft(path_, header_, compress_);
    // Opened before the writes, since a sync reports only the errors that came after.
    world::agree([&] {
      if (world::is_root() || !compress_) draft_.emplace(disk::partial(path_), O_WRONLY);
      if (world::is_root() && compress_) editor_.emplace(path_, header_);
    });
    std::vector<std::int64_t> checksums;
    for (std::size_t array = 0; array < header_.arrays.size(); ++array)
      checksums.push_back(write_array(array));
    world::agree([&] {
      if (!draft_ || world::is_root()) return;
      draft_->sync();
      draft_->close();
    });
    world::all_reduce(checksums, Combine::sum);
    world::on_root([&] {
      if (!editor_) editor_.emplace(path_, header_);
      editor_->finish(checksums);
      draft_.value().sync();
      disk::publish(path_);
    });
  }

 private:
  // Returns this rank's part of the checksum.
  std::int64_t write_array(std::size_t number) {
    const StoredArray& array = header_.arrays[number];
    SlabExchange exchange(array.shape, array.channels,
                          share_.blocks.empty() ? share_.block : share_.blocks[number],
                          compress_ ? kChunkValues : kSlabValues);
    std::uint64_t sum = 0;
    std::vector<std::vector<double>> chunks;
    for (Index round = 0; round < exchange.rounds(); ++round) {
      world::agree([&] {
        exchange.gather(round,
                        [&](const Box& box, std::span<double> part) { share_.read(number, box, part); });
        const std::span<double> values = exchange.values(round);
        if (array.single_precision) {
          for (double& value : values) value = static_cast<float>(value);
        }
        const Index place = array.place_of(exchange.slab(round).lo);
        sum += checksum(values, place);
        if (compress_) {
          chunks.emplace_back(values.begin(), values.end());
        } else {
          write_values(draft_.value(), starts_[number], place, values, array.single_precision);
        }
      });
      if (compress_ && (std::ssize(chunks) == kChunksAtOnce || round + 1 == exchange.rounds())) {
        write_chunks(number, exchange, round + 1 - std::ssize(chunks), chunks);
        chunks.clear();
      }
    }
    return static_cast<std::int64_t>(sum);
  }

  void write_chunks(std::size_t number, const SlabExchange& exchange, Index first_round,
                    const std::vector<std::vector<double>>& chunks) {
    const StoredArray& array = header_.arrays[number];
    const auto deflate = array.single_precision ? deflated<float> : deflated<double>;
    const std::size_t chunk_values = product(exchange.largest_extent()) * array.channels;
    std::vector<std::string> packed(chunks.size());
#pragma omp parallel for schedule(dynamic) if (chunks.size() > 1)
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const DefaultFloatMode mode;
      if (!chunks[i].empty()) packed[i] = deflate(chunks[i], chunk_values);
    }
    const auto put = [&](const Box& box, const std::string& bytes) {
      if (bytes.empty()) disk::fail("compress", path_, ENOMEM);
      editor_.value().write_chunk(number, box.lo, bytes);
    };
    for (Index i = 0; i < std::ssize(packed); ++i)
      world::agree([&] { exchange.collect(first_round + i, packed[i], put); });
  }

  const disk::Path& path_;
  const StateHeader& header_;
  const ArrayShare& share_;
  bool compress_;
  std::vector<std::int64_t> starts_;
  std::optional<disk::File> draft_;    // on the ranks that write
  std::optional<DraftEditor> editor_;  // on the root
};

}  // namespace

void write_state_file(const std::filesystem::path& path, const StateHeader& header, const ArrayShare& share,
                      bool compress) {
  try {
    Writer(path, header, share, compress).write();
  } catch (const AgreedError&) {
    if (world::is_root()) disk::discard(disk::partial(path));
    throw;
  }
}

}  // namespace fp64sim
