// All formats keep the values in one stretch of bytes. The root lays the file out; all ranks then write
// there.
#include "library/conv/conv_output.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/hdf5/hdf5.hpp"
#include "io/arrays/hdf5/hdf5_array.hpp"
#include "io/arrays/numpy/npy.hpp"
#include "io/arrays/tiff/tiff_layout.hpp"
#include "io/state/float32_range.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

constexpr Index kBytesBetweenSyncs = 8 << 20;
constexpr Index kRoundedAtOnce = 1 << 16;

bool is_named_as_hdf5(const fs::path& path) {
  return path.extension() == ".h5" || path.extension() == ".hdf5";
}

bool is_named_as_tiff(const fs::path& path) {
  std::string ending = path.extension();
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending == ".tif" || ending == ".tiff";
}

int value_bytes(const OutputFormat& format) { return format.single_precision ? 4 : 8; }

std::string npy_head(const Extents& shape, const OutputFormat& format) {
  constexpr Index kHeaderBytes = 256;
  constexpr Index kPreambleBytes = 10;
  std::string lengths;
  for (const Index length : shape) lengths += fmt::format("{}, ", length);
  const std::string description =
      fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': ({})}}", value_bytes(format), lengths);
  const std::string version_and_length{1, 0, static_cast<char>(kHeaderBytes - kPreambleBytes), 0};
  return fmt::format("{}{}{:{}}\n", npy::kMagic, version_and_length, description,
                     kHeaderBytes - kPreambleBytes - 1);
}

std::string tiff_head(const ArrayFile& file, const Extents& shape, const OutputFormat& format) {
  using tiffs::Channels;
  const Index batch_axes = std::max<Index>(std::ssize(shape) - (format.has_channels ? 4 : 3), 0);
  if (!format.has_times && element_count({shape.begin(), shape.begin() + batch_axes}) > 1) {
    file.refuse(fmt::format("cannot hold a batch, and the output has the shape {}", shape_text(shape)),
                "a TIFF is one volume: end the name with .npy or .h5");
  }
  const Channels place = format.channels_first ? Channels::first : Channels::last;
  return tiffs::head_of_stack(shape, format.has_channels ? place : Channels::none, value_bytes(format),
                              format.has_times);
}

// Each `start` function returns the byte at which the values begin.
Index start_with(const std::string& head, const fs::path& draft, Index bytes_of_values) {
  disk::File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
  file.write(head, 0);
  file.truncate(std::ssize(head) + bytes_of_values);
  file.close();
  return std::ssize(head);
}

hdf5::Handle open_copy(const ArrayFile& file, const fs::path& draft, const std::string& dataset) {
  if (!hdf5::is_hdf5(file.path)) file.refuse("exists and is no HDF5 file", "remove it, or name another");
  fs::copy_file(file.path, draft, fs::copy_options::overwrite_existing);
  hdf5::Handle copy(H5Fopen(draft.c_str(), H5F_ACC_RDWR, hdf5::file_access()));
  if (const hid_t old = H5Oopen(copy, dataset.c_str(), H5P_DEFAULT); old >= 0) {
    if (H5Iget_type(hdf5::Handle(old)) != H5I_DATASET) {
      file.refuse(fmt::format("has a group named {}", in_quotes(dataset)), "name a dataset, as FILE:DATASET");
    }
    hdf5::check(H5Ldelete(copy, dataset.c_str(), H5P_DEFAULT));
  }
  return copy;
}

Index start_hdf5(const ArrayFile& file, const fs::path& draft, const Extents& shape,
                 const OutputFormat& format) try {
  using hdf5::check, hdf5::Handle;
  const hdf5::Lock lock;
  const std::string name = file.dataset.value_or("output");
  Handle output = disk::exists(file.path)
                      ? open_copy(file, draft, name)
                      : Handle(H5Fcreate(draft.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, hdf5::file_access()));
  const Handle links(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(links, 1));
  const Handle storage(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_alloc_time(storage, H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(storage, H5D_FILL_TIME_NEVER));
  const std::vector<hsize_t> lengths(shape.begin(), shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(lengths.size()), lengths.data(), nullptr));
  const hid_t type = format.single_precision ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  const haddr_t first_byte =
      H5Dget_offset(Handle(H5Dcreate2(output, name.c_str(), type, space, links, storage, H5P_DEFAULT)));
  check(H5Fclose(output.release()));
  return check(static_cast<Index>(first_byte));
} catch (const hdf5::Failure& failure) {
  disk::fail("write", file.path, failure.what());
}

Index start(const ArrayFile& file, const fs::path& draft, const Extents& shape, const OutputFormat& format) {
  if (!fs::is_directory(fs::absolute(file.path).parent_path()))
    file.refuse("is in a folder that does not exist");
  if (fs::exists(file.path) && !fs::is_regular_file(file.path)) file.refuse("is not an ordinary file");
  const Index bytes = value_bytes(format) * element_count(shape);
  if (file.path.extension() == ".npy" && !file.dataset)
    return start_with(npy_head(shape, format), draft, bytes);
  if (is_named_as_tiff(file.path) && !file.dataset)
    return start_with(tiff_head(file, shape, format), draft, bytes);
  if (is_named_as_hdf5(file.path) || (fs::exists(file.path) && hdf5::is_hdf5(file.path))) {
    return start_hdf5(file, draft, shape, format);
  }
  file.refuse("has a name that tells no format", "end it with .npy, .h5, .h5:DATASET or .tif");
}

}  // namespace

ArrayFile array_file_named(const std::string& text) {
  std::error_code absent;
  for (auto colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    const fs::path path = text.substr(0, colon);
    if (is_named_as_hdf5(path) || path.extension() == ".npz" || fs::is_regular_file(path, absent))
      return {path, text.substr(colon + 1)};
  }
  return {text};
}

OutputWriter::OutputWriter(const disk::Path& path, Index first_byte, Extents shape, bool single_precision)
    : file_(path, O_WRONLY),
      first_byte_(first_byte),
      shape_(std::move(shape)),
      single_precision_(single_precision) {}

template <class Number>
void OutputWriter::write_stretch(Index place, std::span<const Number> values) {
  file_.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()},
              first_byte_ + Index{sizeof(Number)} * place);
  unsynced_bytes_ += static_cast<Index>(values.size_bytes());
  if (unsynced_bytes_ < kBytesBetweenSyncs) return;
  file_.start_syncing();
  unsynced_bytes_ = 0;
}

void OutputWriter::write(const Region& region, std::span<const double> values) {
  for_each_stretch(shape_, region, [&](Index place, Index done, Index count) {
    if (!single_precision_) return write_stretch(place, values.subspan(done, count));
    for (Index first = 0; first < count; first += kRoundedAtOnce) {
      const auto part = values.subspan(done + first, std::min(kRoundedAtOnce, count - first));
      rounded_.assign(part.begin(), part.end());
      write_stretch<float>(place + first, rounded_);
    }
  });
}

void OutputWriter::finish() {
  file_.sync();
  file_.close();
}

void require_room_in_float32(double largest) {
  largest = largest_on_any_rank(largest);
  if (fits_float32(largest)) return;
  throw AgreedError(
      ConfigError(fmt::format("the result's largest size is {:.3g}, which is too {} for float32", largest,
                              largest > 1 ? "large" : "small"),
                  "leave the dtype at float64, or scale the weights"));
}

void write_output(const ArrayFile& file, const Extents& shape, const std::function<void(OutputWriter&)>& fill,
                  const OutputFormat& format) {
  const fs::path draft = disk::partial(file.path);
  try {
    Index first_byte = 0;
    world::on_root([&] {
      first_byte = start(file, draft, shape, format);
      disk::File(draft, O_RDWR).reserve();
    });
    first_byte = world::all_reduce(first_byte, world::Combine::max);
    std::optional<OutputWriter> writer;
    world::agree([&] { writer.emplace(draft, first_byte, shape, format.single_precision); });
    fill(*writer);
    world::agree([&] { writer->finish(); });
    world::on_root([&] { disk::publish(file.path); });
  } catch (...) {
    std::error_code absent;
    fs::remove(draft, absent);
    throw;
  }
}

}  // namespace fp64sim
