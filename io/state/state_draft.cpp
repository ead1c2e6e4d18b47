#include "io/state/state_draft.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "engine/parallel/world.hpp"
#include "io/state/checksum.hpp"

namespace fp64sim {
namespace {

using hdf5::check;
using hdf5::Handle;

static_assert(std::endian::native == std::endian::little, "values go into the file as they lie in memory");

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

void add_groups_above(hid_t file, const std::string& name) {
  for (auto end = name.find('/', 1); end != std::string::npos; end = name.find('/', end + 1)) {
    const std::string group = name.substr(0, end);
    if (check(H5Lexists(file, group.c_str(), H5P_DEFAULT)) > 0) continue;
    const Handle created(
        H5Gcreate2(file, group.c_str(), H5P_DEFAULT, timeless(H5P_GROUP_CREATE), H5P_DEFAULT));
  }
}

void add_table(hid_t file, const StoredTable& table) {
  const std::string name = "/" + table.path;
  add_groups_above(file, name);
  const std::vector<hsize_t> lengths(table.shape.begin(), table.shape.end());
  const Handle space(H5Screate_simple(static_cast<int>(lengths.size()), lengths.data(), nullptr));
  const Handle dataset(H5Dcreate2(file, name.c_str(), H5T_IEEE_F64LE, space, H5P_DEFAULT,
                                  timeless(H5P_DATASET_CREATE), H5P_DEFAULT));
  if (!table.values.empty())
    check(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, table.values.data()));
  const std::uint64_t sum = checksum(table.values, 0);
  add_attribute(dataset, "checksum", H5T_NATIVE_UINT64, &sum);
}

// Returns the byte at which its values start, if they are not compressed.
std::int64_t add_array(hid_t file, const StoredArray& array, bool compress) {
  const std::string name = array.dataset();
  add_groups_above(file, name);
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

// `work` may not wait for another rank, which may be a thread that needs the lock too.
void with_hdf5(const disk::Path& path, const std::function<void()>& work) {
  const hdf5::Lock lock;
  try {
    work();
  } catch (const hdf5::Failure& failure) {
    disk::fail("write", path, system_reason(failure).value_or(failure.what()));
  }
}

Handle draft_access() {
  Handle properties = hdf5::file_access();
  // The format of 1.8 has checksums on the structure too.
  check(H5Pset_libver_bounds(properties, H5F_LIBVER_V18, H5F_LIBVER_V110));
  check(H5Pset_alignment(properties, 1 << 16, 1 << 12));
  check(H5Pset_sieve_buf_size(properties, 0));  // or a failed write would show only when a dataset closes
  return properties;
}

void add_all_but_arrays(hid_t file, const StateHeader& header) {
  const Index version = header.format_version();
  add_attribute(file, "format_version", H5T_NATIVE_INT64, &version);
  add_attribute(file, "step", H5T_NATIVE_INT64, &header.step);
  add_attribute(file, "time", H5T_NATIVE_DOUBLE, &header.time);
  add_attribute(file, "dt", H5T_NATIVE_DOUBLE, &header.dt);
  add_attribute(file, "spacing", H5T_NATIVE_DOUBLE, header.spacing.data(), 3);
  add_attribute(file, "origin", H5T_NATIVE_DOUBLE, header.origin.data(), 3);
  if (!header.digest.empty()) add_digest(file, header.digest);
  if (header.is_shortened) {
    const Index flag = *header.is_shortened ? 1 : 0;
    add_attribute(file, "shortened", H5T_NATIVE_INT64, &flag);
  }
  add_config(file, header.config);
  if (!header.scalars.empty()) add_scalars(file, "scalars", header.scalars);
  if (!header.notes.empty()) add_scalars(file, "notes", header.notes);
  for (const StoredTable& table : header.tables) add_table(file, table);
}

template <class Number>
void write_numbers(disk::File& draft, std::int64_t start, Index place, std::span<const Number> numbers) {
  draft.write({reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()},
              start + place * Index{sizeof(Number)});
}

}  // namespace

std::vector<std::int64_t> lay_out_draft(const disk::Path& path, const StateHeader& header, bool compress) {
  std::vector<std::int64_t> starts(header.arrays.size());
  world::on_root([&] {
    with_hdf5(path, [&] {
      Handle file(H5Fcreate(disk::checked_name(disk::partial(path)).c_str(), H5F_ACC_TRUNC,
                            timeless(H5P_FILE_CREATE), draft_access()));
      add_all_but_arrays(file, header);
      for (std::size_t i = 0; i < starts.size(); ++i) starts[i] = add_array(file, header.arrays[i], compress);
      check(H5Fclose(file.release()));
    });
    if (!compress) disk::File(disk::partial(path), O_WRONLY).reserve();
  });
  world::broadcast_bytes(std::as_writable_bytes(std::span(starts)));
  return starts;
}

void write_values(disk::File& draft, std::int64_t start, Index place, std::span<const double> values,
                  bool single_precision) {
  if (single_precision) {
    write_numbers<float>(draft, start, place, std::vector<float>(values.begin(), values.end()));
  } else {
    write_numbers(draft, start, place, values);
  }
  if (std::ssize(values) > kSlabValues / 4) draft.start_syncing();
}

DraftEditor::DraftEditor(disk::Path path, const StateHeader& header)
    : path_(std::move(path)), header_(header), array_of_dataset_(header.arrays.size()) {
  with_hdf5(path_, [&] {
    file_ = Handle(H5Fopen(disk::checked_name(disk::partial(path_)).c_str(), H5F_ACC_RDWR, draft_access()));
  });
}

hid_t DraftEditor::dataset(std::size_t array) {
  if (std::exchange(array_of_dataset_, array) != array)
    dataset_ = Handle(H5Dopen2(file_, header_.arrays[array].dataset().c_str(), H5P_DEFAULT));
  return dataset_;
}

void DraftEditor::write_chunk(std::size_t array, const Index3& first_cell, const std::string& compressed) {
  std::array<hsize_t, 4> start{};
  std::ranges::copy(first_cell, start.begin());
  with_hdf5(path_, [&] {
    check(H5Dwrite_chunk(dataset(array), H5P_DEFAULT, 0, start.data(), compressed.size(), compressed.data()));
  });
}

void DraftEditor::finish(std::span<const std::int64_t> checksums) {
  with_hdf5(path_, [&] {
    for (std::size_t i = 0; i < checksums.size(); ++i)
      check(H5Awrite(Handle(H5Aopen(dataset(i), "checksum", H5P_DEFAULT)), H5T_NATIVE_UINT64, &checksums[i]));
    dataset_ = {};
    check(H5Fclose(file_.release()));
  });
}

}  // namespace fp64sim
