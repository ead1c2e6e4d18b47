#include "io/arrays/hdf5_array.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "engine/core/wording.hpp"
#include "io/arrays/hdf5.hpp"

namespace fp64sim::hdf5 {
namespace {

template <class Work>
auto blaming(const ArrayFile& file, Work work) {
  try {
    return work();
  } catch (const Failure& failure) {
    file.refuse(fmt::format("is an HDF5 file that cannot be read: {}", failure.what()),
                "it may be cut short or damaged, or still open in the program that writes it");
  }
}

Handle open_file(const ArrayFile& file) {
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_file_locking(access, false, true));  // many cluster file systems have no locks
  return Handle(H5Fopen(file.path.c_str(), H5F_ACC_RDONLY, access));
}

// NetCDF stores each dimension as a dataset too; those are no candidates.
std::vector<std::string> dataset_names(hid_t file) {
  const auto collect = [](hid_t root, const char* name, const H5L_info_t*, void* names) -> herr_t {
    const hid_t dataset = H5Dopen2(root, name, H5P_DEFAULT);
    if (dataset < 0) return 0;
    const Handle owner(dataset);
    const bool is_dimension = H5Aexists(dataset, "CLASS") > 0 && H5Aexists(dataset, "NAME") > 0;
    if (!is_dimension) static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return 0;
  };
  std::vector<std::string> names;
  check(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, collect, &names));
  return names;
}

std::string choose_dataset(const ArrayFile& file, hid_t handle) {
  if (file.dataset) {
    if (const hid_t dataset = H5Dopen2(handle, file.dataset->c_str(), H5P_DEFAULT); dataset >= 0) {
      H5Dclose(dataset);
      return *file.dataset;
    }
  }
  const std::vector<std::string> names = dataset_names(handle);
  if (names.empty()) file.refuse("is an HDF5 file without any dataset");
  if (!file.dataset && names.size() == 1) return names[0];
  constexpr std::size_t kMostShown = 20;
  const std::vector<std::string_view> all(names.begin(), names.end());
  const std::string choices = listed(std::span(all).first(std::min(all.size(), kMostShown))) +
                              (all.size() > kMostShown ? ", ..." : "");
  if (!file.dataset) {
    file.refuse(
        fmt::format("holds {} datasets", names.size()),
        (file.where.file ? "choose one with 'dataset': " : "choose one, as FILE:DATASET: ") + choices);
  }
  const std::string guess = did_you_mean(file.dataset->substr(file.dataset->starts_with('/') ? 1 : 0), all);
  file.refuse("has no dataset " + in_quotes(*file.dataset), guess.empty() ? "it holds " + choices : guess);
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

void check_filters(const ArrayFile& file, hid_t creation) {
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter =
        check(H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    file.refuse(
        fmt::format("is compressed with {} (filter {}), for which HDF5 finds no plug-in",
                    in_quotes(name.data()), filter),
        "write it with gzip (h5py: compression='gzip'), or name the plug-in's folder in HDF5_PLUGIN_PATH");
  }
}

std::optional<double> number_attribute(const ArrayFile& file, hid_t dataset, const char* name) {
  if (check(H5Aexists(dataset, name)) == 0) return std::nullopt;
  const Handle attribute(H5Aopen(dataset, name, H5P_DEFAULT));
  double value = 0;
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1 ||
      H5Aread(attribute, H5T_NATIVE_DOUBLE, &value) < 0) {
    file.refuse(fmt::format("has an attribute '{}' that is not one number", name));
  }
  return value;
}

struct Dataset {
  ArrayFile file;
  std::string name;
  std::optional<NumberType> type{};
  std::optional<double> fill{}, scale{}, offset{};
  std::size_t cache_bytes = 0;
};

class DatasetReader {
 public:
  explicit DatasetReader(Dataset dataset) : dataset_(std::move(dataset)) {
    constexpr std::size_t kCacheSlots = 10007;
    const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
    check(H5Pset_chunk_cache(access, kCacheSlots, dataset_.cache_bytes, 0));
    handle_ = std::make_shared<Handle>(H5Dopen2(open_file(dataset_.file), dataset_.name.c_str(), access));
  }

  void operator()(const Region& region, std::span<double> values) {
    blaming(dataset_.file, [&] { read_stored(region, values); });
    if (!dataset_.fill && !dataset_.scale && !dataset_.offset) return;
    for (double& value : values) {
      value =
          value == dataset_.fill ? NAN : value * dataset_.scale.value_or(1) + dataset_.offset.value_or(-0.0);
    }
  }

 private:
  void read_stored(const Region& region, std::span<double> values) {
    const std::vector<hsize_t> start(region.start.begin(), region.start.end());
    const std::vector<hsize_t> count(region.count.begin(), region.count.end());
    const Handle in_memory(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
    const Handle in_file(H5Dget_space(*handle_));
    if (!count.empty()) {
      check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
    }
    if (!dataset_.type) {
      check(H5Dread(*handle_, H5T_NATIVE_DOUBLE, in_memory, in_file, H5P_DEFAULT, values.data()));
      return;
    }
    stored_.resize(values.size() * dataset_.type->bytes);
    check(H5Dread(*handle_, Handle(H5Dget_type(*handle_)), in_memory, in_file, H5P_DEFAULT, stored_.data()));
    dataset_.type->decode(stored_.data(), values);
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

Array describe(const ArrayFile& file) {
  const Handle handle = open_file(file);
  Dataset dataset{file, choose_dataset(file, handle)};
  const Handle data(H5Dopen2(handle, dataset.name.c_str(), H5P_DEFAULT));
  const Handle type(H5Dget_type(data));
  dataset.type = plain_type(file, type);
  dataset.fill = number_attribute(file, data, "_FillValue");
  dataset.scale = number_attribute(file, data, "scale_factor");
  dataset.offset = number_attribute(file, data, "add_offset");

  std::array<hsize_t, H5S_MAX_RANK> lengths{};
  const int axes = check(H5Sget_simple_extent_dims(Handle(H5Dget_space(data)), lengths.data(), nullptr));
  const Extents shape(lengths.begin(), lengths.begin() + axes);
  const Handle creation(H5Dget_create_plist(data));
  check_filters(file, creation);
  lengths.fill(1);
  if (H5Pget_layout(creation) == H5D_CHUNKED) check(H5Pget_chunk(creation, axes, lengths.data()));
  const Extents chunk(lengths.begin(), lengths.begin() + axes);
  dataset.cache_bytes = cache_bytes(shape, chunk, H5Tget_size(type));
  return {shape, chunk, [dataset] { return blaming(dataset.file, [&] { return DatasetReader(dataset); }); }};
}

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  initialize();
  return H5Fis_hdf5(path.c_str()) > 0;
}

Array open_dataset(const ArrayFile& file) {
  return blaming(file, [&] { return describe(file); });
}

}  // namespace fp64sim::hdf5
