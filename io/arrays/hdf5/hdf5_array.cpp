#include "io/arrays/hdf5/hdf5_array.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "io/arrays/hdf5/hdf5_dimensions.hpp"
#include "io/arrays/hdf5/hdf5_encoding.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/hdf5/hdf5_storage.hpp"

namespace fp64sim::hdf5 {
namespace {

template <class Work>
auto blaming(const ArrayFile& file, Work work) {
  const Lock lock;
  try {
    return work();
  } catch (const Failure& failure) {
    refuse_unreadable(file, failure);
  }
}

// The usual types are decoded here, many times faster than the library converts them. Nothing for the others.
std::optional<NumberType> plain_type(const ArrayFile& file, hid_t type) {
  using Kind = NumberType::Kind;
  NumberType plain{Kind::unsigned_integer, static_cast<int>(H5Tget_size(type)),
                   H5Tget_order(type) == H5T_ORDER_BE};
  switch (H5Tget_class(type)) {
    case H5T_ENUM:
      return plain_type(file, Handle(H5Tget_super(type)));
    case H5T_BITFIELD:
      break;
    case H5T_INTEGER:
      if (H5Tget_sign(type) == H5T_SGN_2) plain.kind = Kind::signed_integer;
      break;
    case H5T_FLOAT:
      plain.kind = Kind::floating;
      if (plain.bytes > 8 ||
          H5Tget_ebias(type) != (plain.bytes == 2 ? 15U : (plain.bytes == 4 ? 127U : 1023U))) {
        return std::nullopt;
      }
      break;
    case H5T_COMPOUND:
      file.refuse("holds complex numbers or records, but only real numbers can be read",
                  "save each part as a dataset of its own");
    default:
      file.refuse("holds text or references, not integers, booleans or floats", "choose another 'dataset'");
  }
  const bool fills_its_bytes = H5Tget_precision(type) == 8 * H5Tget_size(type);
  return fills_its_bytes && plain.is_readable() ? std::optional(plain) : std::nullopt;
}

struct Dataset {
  ArrayFile file;
  std::string name;
  std::optional<NumberType> type;
  Encoding encoding;
  Extents written;  // the shape in the file, which NetCDF's may pass
  std::size_t cache_bytes;
};

Handle space_of(const Extents& shape) {
  const std::vector<hsize_t> lengths(shape.begin(), shape.end());
  return Handle(H5Screate_simple(static_cast<int>(lengths.size()), lengths.data(), nullptr));
}

void select(hid_t space, H5S_seloper_t how, const Region& region) {
  const std::vector<hsize_t> start(region.start.begin(), region.start.end());
  const std::vector<hsize_t> count(region.count.begin(), region.count.end());
  if (!count.empty()) check(H5Sselect_hyperslab(space, how, start.data(), nullptr, count.data(), nullptr));
}

class DatasetReader {
 public:
  explicit DatasetReader(Dataset dataset) : dataset_(std::move(dataset)) {
    // Chunks that fall into one slot push each other out. Their numbers are padded to powers of two.
    const auto slots = std::max<std::size_t>(10007, 16 * dataset_.file.cached_chunks.value_or(0) + 1);
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
    check(H5Pset_chunk_cache(access, slots, dataset_.cache_bytes, 0));
    handle_ = std::make_shared<Handle>(
        H5Dopen2(open_for_reading(dataset_.file.path), dataset_.name.c_str(), access));
  }

  void operator()(const Region& region, std::span<double> values) {
    blaming(dataset_.file, [&] { read(region, values); });
  }

 private:
  void read(const Region& region, std::span<double> values) {
    Extents written = region.count;
    for (std::size_t axis = 0; axis < written.size(); ++axis) {
      written[axis] = std::clamp<Index>(dataset_.written[axis] - region.start[axis], 0, region.count[axis]);
    }
    if (element_count(written) == 0) {
      std::ranges::fill(values, NAN);
      return;
    }
    const Handle in_file(H5Dget_space(*handle_));
    const Handle in_memory = space_of(region.count);
    select(in_file, H5S_SELECT_SET, {region.start, written});
    if (written == region.count) return read_decoded(in_file, in_memory, values);

    const Region corner{Extents(written.size()), written};
    select(in_memory, H5S_SELECT_SET, corner);
    read_decoded(in_file, in_memory, values);
    select(in_memory, H5S_SELECT_SET, {corner.start, region.count});
    select(in_memory, H5S_SELECT_NOTB, corner);
    const double missing = NAN;
    check(H5Dfill(&missing, H5T_NATIVE_DOUBLE, values.data(), H5T_NATIVE_DOUBLE, in_memory));
  }

  void read_decoded(hid_t in_file, hid_t in_memory, std::span<double> values) {
    const auto read_as = [&](hid_t type, void* into) {
      check(H5Dread(*handle_, type, in_memory, in_file, H5P_DEFAULT, into));
    };
    if (dataset_.encoding.needs_long_double()) {
      std::vector<long double> stored(values.size());
      read_as(H5T_NATIVE_LDOUBLE, stored.data());
      dataset_.encoding.decode(stored, values);
      return;
    }
    if (dataset_.type) {
      stored_.resize(values.size() * dataset_.type->bytes);
      read_as(Handle(H5Dget_type(*handle_)), stored_.data());
      dataset_.type->decode(stored_.data(), values);
    } else {
      read_as(H5T_NATIVE_DOUBLE, values.data());
    }
    dataset_.encoding.decode(values);
  }

  Dataset dataset_;
  std::shared_ptr<Handle> handle_;
  std::vector<unsigned char> stored_;
};

// Room for the chunks that hold all channels of a cell, so that a chunk read in several pieces is
// decompressed once. The channels are the first or the last of four axes, after any batch.
std::size_t cache_bytes(const Extents& shape, const Extents& chunk, std::size_t value_bytes) {
  constexpr Index kLeast = Index{1} << 20, kMost = Index{1} << 32;
  Index chunks = 1;
  if (const std::size_t axes = shape.size(); axes >= 4) {
    chunks = std::max(ceil_div(shape[axes - 4], chunk[axes - 4]), ceil_div(shape[axes - 1], chunk[axes - 1]));
  }
  const Index one = element_count({element_count(chunk), static_cast<Index>(value_bytes)});
  return one <= kLeast / 4 ? kLeast : std::clamp(element_count({one, chunks}), kLeast, kMost);
}

Extents chunk_of(hid_t dataset, int axes) {
  const Handle creation(H5Dget_create_plist(dataset));
  std::vector<hsize_t> lengths(axes, 1);
  if (H5Pget_layout(creation) == H5D_CHUNKED) check(H5Pget_chunk(creation, axes, lengths.data()));
  return {lengths.begin(), lengths.end()};
}

Array describe(const ArrayFile& file) {
  const Handle root = open_for_reading(file.path);
  const std::string name = choose_dataset(file, root);
  const Handle data(H5Dopen2(root, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Dget_type(data));
  const std::optional<NumberType> plain = plain_type(file, type);
  FileNotes notes{require_storage(file, data)};
  const Extents written = shape_of(data);
  const Extents shape = is_netcdf_variable(data) ? netcdf_shape(data) : written;
  if (shape != written) notes.once_ignored.emplace_back("unwritten records");
  const Extents chunk = chunk_of(data, static_cast<int>(shape.size()));
  if (element_count(chunk) > 1)
    notes.chunk_bytes = element_count(chunk) * static_cast<Index>(H5Tget_size(type));
  const std::size_t cache = file.cached_chunks
                                ? static_cast<std::size_t>(*file.cached_chunks * notes.chunk_bytes)
                                : (file.scratch ? 0 : cache_bytes(shape, chunk, H5Tget_size(type)));
  const Dataset dataset{file, name, plain, encoding_of(file, data, notes), written, cache};
  return {shape, chunk, [dataset] { return blaming(dataset.file, [&] { return DatasetReader(dataset); }); },
          notes, dimensions_of(file, data)};
}

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  const Lock lock;
  return H5Fis_hdf5(path.c_str()) > 0;
}

Array open_dataset(const ArrayFile& file) {
  return blaming(file, [&] { return describe(file); });
}

}  // namespace fp64sim::hdf5
