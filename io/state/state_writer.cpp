// The root alone writes the file's structure, and reserves its space. Only then do all ranks open it with
// parallel HDF5, each to write whole slabs on its own: collective MPI-IO calls can hang on a failing disk, or
// report success for data that they lost. Compressed chunks have no place until their size is known, so the
// ranks compress them and the root writes them.
#include "io/state/state_writer.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>

#include "engine/core/float_mode.hpp"
#include "engine/parallel/mpi_handle.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/disk.hpp"
#include "io/state/checksum.hpp"
#include "io/state/slab_exchange.hpp"

namespace fp64sim {
namespace {

using hdf5::check;
using hdf5::Handle;

constexpr Index kChunkValues = Index{1} << 17;  // 1 MB, which fits a reader's default chunk cache
constexpr Index kChunksAtOnce = 16;             // for a rank's threads to share
constexpr int kDeflateLevel = 1;                // higher levels gain little on floating-point numbers

hid_t stored_type(const StoredArray& array) {
  return array.single_precision ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
}

// Without times in it, equal states give equal files.
Handle timeless(hid_t property_class) {
  Handle properties(H5Pcreate(property_class));
  check(H5Pset_obj_track_times(properties, false));
  return properties;
}

void add_attribute(hid_t owner, const char* name, hid_t type, const void* value, hsize_t count = 1) {
  const Handle space(count == 1 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &count, nullptr));
  check(H5Awrite(Handle(H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), type, value));
}

void add_digest(hid_t file, const std::string& digest) {
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, digest.size() + 1));
  add_attribute(file, "problem_digest", type, digest.c_str());
}

void add_config(hid_t file, const std::string& text) {
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, text.size() + 1));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  const Handle dataset(H5Dcreate2(file, "config", type, Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT,
                                  timeless(H5P_DATASET_CREATE), H5P_DEFAULT));
  check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.c_str()));
}

void add_scalars(hid_t file, const char* group_name, const std::vector<StoredScalar>& scalars) {
  const Handle group(H5Gcreate2(file, group_name, H5P_DEFAULT, timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
  for (const auto& [name, value] : scalars) {
    const Handle dataset(H5Dcreate2(group, name.c_str(), H5T_IEEE_F64LE, Handle(H5Screate(H5S_SCALAR)),
                                    H5P_DEFAULT, timeless(H5P_DATASET_CREATE), H5P_DEFAULT));
    check(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &value));
    const std::uint64_t sum = checksum({&value, 1}, 0);
    add_attribute(dataset, "checksum", H5T_NATIVE_UINT64, &sum);
  }
}

// Returns the byte at which its values start, if they are not compressed.
std::int64_t add_array(hid_t file, const StoredArray& array, bool compress) {
  const std::string name = array.dataset();
  for (auto end = name.find('/', 1); end != std::string::npos; end = name.find('/', end + 1)) {
    const std::string group = name.substr(0, end);
    if (check(H5Lexists(file, group.c_str(), H5P_DEFAULT)) > 0) continue;
    const Handle created(
        H5Gcreate2(file, group.c_str(), H5P_DEFAULT, timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
  }
  const Handle properties = timeless(H5P_DATASET_CREATE);
  check(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
  if (compress) {
    const auto chunk = array.dimensions(slabs({{}, array.shape}, kChunkValues / array.channels)[0].extent());
    check(H5Pset_chunk(properties, static_cast<int>(chunk.size()), chunk.data()));
    check(H5Pset_shuffle(properties));
    check(H5Pset_deflate(properties, kDeflateLevel));
  } else {
    check(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
  }
  const Selection whole(array, {{}, array.shape});
  const Handle dataset(H5Dcreate2(file, name.c_str(), stored_type(array), whole.in_memory, H5P_DEFAULT,
                                  properties, H5P_DEFAULT));
  add_attribute(dataset, "checksum", H5T_NATIVE_UINT64, &array.checksum);
  return static_cast<std::int64_t>(H5Dget_offset(dataset));
}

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
      : path_(path), partial_(disk::partial(path)), header_(header), share_(share), compress_(compress) {}

  void write() {
    on_root([&] { lay_out(); });
    // Opened before the writes, since a sync reports only the errors that came after.
    on_all([&] {
      if (world::is_root() || parallel()) on_disk_.emplace(partial_, O_WRONLY);
    });
    on_root([&] {
      if (!compress_) on_disk_->reserve();
      disk::check_guards(partial_);
    });
    on_all([&] {
      if (on_disk_) open(parallel());
    });
    std::vector<std::int64_t> checksums;
    for (std::size_t array = 0; array < header_.arrays.size(); ++array)
      checksums.push_back(write_array(array));
    on_all([&] {
      if (on_disk_) close();
      if (parallel()) on_disk_->sync();
    });
    world::all_reduce(checksums, world::Combine::sum);
    on_root([&] { seal(checksums); });
  }

  std::vector<std::int64_t> lay_out_alone() {
    on_root([&] {
      lay_out();
      disk::File(partial_, O_WRONLY).reserve();
    });
    starts_.resize(header_.arrays.size());
    world::broadcast_bytes(std::as_writable_bytes(std::span(starts_)));
    return starts_;
  }

 private:
  bool parallel() const { return !compress_ && world::size() > 1; }

  void on_all(const std::function<void()>& work) const {
    world::agree([&] {
      const hdf5::Lock lock;
      try {
        work();
      } catch (const hdf5::Failure& failure) {
        disk::fail("write", path_, system_reason(failure).value_or(failure.what()));
      }
    });
  }

  void on_root(const std::function<void()>& work) const {
    on_all([&] {
      if (world::is_root()) work();
    });
  }

  static Handle access() {
    Handle properties = hdf5::file_access();
    // The format of 1.8 has checksums on the structure too.
    check(H5Pset_libver_bounds(properties, H5F_LIBVER_V18, H5F_LIBVER_V110));
    check(H5Pset_alignment(properties, 1 << 16, 1 << 12));
    check(H5Pset_sieve_buf_size(properties, 0));  // or a failed write would show only when a dataset closes
    return properties;
  }

  void open(bool on_all_ranks) {
    const Handle properties = access();
    if (on_all_ranks) check(H5Pset_fapl_mpio(properties, world::mpi_handle(), MPI_INFO_NULL));
    const disk::Path name = on_all_ranks ? partial_ : disk::checked_name(partial_);
    file_ = Handle(H5Fopen(name.c_str(), H5F_ACC_RDWR, properties));
  }

  void close() { check(H5Fclose(file_.release())); }

  Handle open_dataset(const StoredArray& array) const {
    return Handle(H5Dopen2(file_, array.dataset().c_str(), H5P_DEFAULT));
  }

  void lay_out() {
    file_ = Handle(
        H5Fcreate(disk::checked_name(partial_).c_str(), H5F_ACC_TRUNC, timeless(H5P_FILE_CREATE), access()));
    const Index version = header_.format_version();
    add_attribute(file_, "format_version", H5T_NATIVE_INT64, &version);
    add_attribute(file_, "step", H5T_NATIVE_INT64, &header_.step);
    add_attribute(file_, "time", H5T_NATIVE_DOUBLE, &header_.time);
    add_attribute(file_, "dt", H5T_NATIVE_DOUBLE, &header_.dt);
    add_attribute(file_, "spacing", H5T_NATIVE_DOUBLE, header_.spacing.data(), 3);
    add_attribute(file_, "origin", H5T_NATIVE_DOUBLE, header_.origin.data(), 3);
    if (!header_.digest.empty()) add_digest(file_, header_.digest);
    if (header_.is_shortened) {
      const Index flag = *header_.is_shortened ? 1 : 0;
      add_attribute(file_, "shortened", H5T_NATIVE_INT64, &flag);
    }
    add_config(file_, header_.config);
    if (!header_.scalars.empty()) add_scalars(file_, "scalars", header_.scalars);
    if (!header_.notes.empty()) add_scalars(file_, "notes", header_.notes);
    for (const StoredArray& array : header_.arrays) starts_.push_back(add_array(file_, array, compress_));
    close();
  }

  // Returns this rank's part of the checksum.
  std::int64_t write_array(std::size_t number) {
    const StoredArray& array = header_.arrays[number];
    SlabExchange exchange(array.shape, array.channels, share_.block, compress_ ? kChunkValues : kSlabValues);
    Handle dataset;
    on_all([&] {
      if (on_disk_) dataset = open_dataset(array);
    });
    std::uint64_t sum = 0;
    std::vector<std::vector<double>> chunks;
    for (Index round = 0; round < exchange.rounds(); ++round) {
      on_all([&] {
        exchange.gather(round,
                        [&](const Box& box, std::span<double> part) { share_.read(number, box, part); });
        const std::span<double> values = exchange.values(round);
        if (array.single_precision) {
          for (double& value : values) value = static_cast<float>(value);
        }
        sum += checksum(values, array.place_of(exchange.slab(round).lo));
        if (compress_) {
          chunks.emplace_back(values.begin(), values.end());
        } else if (!values.empty()) {
          write_slab(dataset, array, exchange.slab(round), values);
        }
      });
      if (compress_ && (std::ssize(chunks) == kChunksAtOnce || round + 1 == exchange.rounds())) {
        write_chunks(dataset, array, exchange, round + 1 - std::ssize(chunks), chunks);
        chunks.clear();
      }
    }
    return static_cast<std::int64_t>(sum);
  }

  void write_slab(hid_t dataset, const StoredArray& array, const Box& box, std::span<const double> values) {
    const Selection selection(array, box);
    const auto put = [&](hid_t type, const void* data) {
      check(H5Dwrite(dataset, type, selection.in_memory, selection.in_file, H5P_DEFAULT, data));
    };
    if (array.single_precision) {
      put(H5T_NATIVE_FLOAT, std::vector<float>(values.begin(), values.end()).data());
    } else {
      put(H5T_NATIVE_DOUBLE, values.data());
    }
    if (std::ssize(values) > kSlabValues / 4) on_disk_->start_syncing();
  }

  void write_chunks(hid_t dataset, const StoredArray& array, const SlabExchange& exchange, Index first_round,
                    const std::vector<std::vector<double>>& chunks) const {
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
      std::array<hsize_t, 4> start{};
      std::ranges::copy(box.lo, start.begin());
      check(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, start.data(), bytes.size(), bytes.data()));
    };
    for (Index i = 0; i < std::ssize(packed); ++i)
      on_all([&] { exchange.collect(first_round + i, packed[i], put); });
  }

  void seal(const std::vector<std::int64_t>& checksums) {
    open(false);
    for (std::size_t i = 0; i < checksums.size(); ++i) {
      const Handle dataset = open_dataset(header_.arrays[i]);
      check(H5Awrite(Handle(H5Aopen(dataset, "checksum", H5P_DEFAULT)), H5T_NATIVE_UINT64, &checksums[i]));
    }
    close();
    on_disk_->sync();
    disk::publish(path_);
  }

  disk::Path path_;
  disk::Path partial_;
  const StateHeader& header_;
  const ArrayShare& share_;
  bool compress_;
  Handle file_;
  std::vector<std::int64_t> starts_;
  std::optional<disk::File> on_disk_;  // on the ranks that write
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

std::vector<std::int64_t> lay_out_state_file(const std::filesystem::path& path, const StateHeader& header) {
  return Writer(path, header, {}, false).lay_out_alone();
}

}  // namespace fp64sim
