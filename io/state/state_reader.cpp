#include "io/state/state_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/parallel/world.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/folder/digest.hpp"
#include "io/folder/disk.hpp"
#include "io/state/checksum.hpp"
#include "io/state/slab_exchange.hpp"

namespace fp64sim {
namespace {

using hdf5::check;
using hdf5::Handle;

bool has(hid_t group, const std::string& name) {
  return check(H5Lexists(group, name.c_str(), H5P_DEFAULT)) > 0;
}

void read_attribute(hid_t owner, const char* name, hid_t type, void* value, hssize_t count = 1) {
  if (check(H5Aexists(owner, name)) == 0) throw hdf5::Failure(fmt::format("it has no attribute `{}`", name));
  const Handle attribute(H5Aopen(owner, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != count) {
    throw hdf5::Failure(fmt::format("its attribute `{}` has the wrong length", name));
  }
  check(H5Aread(attribute, type, value));
}

std::string read_digest(hid_t file) {
  if (check(H5Aexists(file, "problem_digest")) == 0) return {};
  std::array<char, kDigestLength + 1> text{};
  const Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, text.size()));
  read_attribute(file, "problem_digest", type, text.data());
  text.back() = '\0';
  return text.data();
}

std::string read_config(hid_t file) {
  if (!has(file, "config")) return {};
  const Handle dataset(H5Dopen2(file, "config", H5P_DEFAULT));
  const Handle type(H5Dget_type(dataset));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 ||
      H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))) != 1) {
    throw hdf5::Failure("/config is not one string of fixed length");
  }
  std::string text(H5Tget_size(type), '\0');
  check(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.data()));
  return text.substr(0, text.find('\0'));
}

std::vector<std::string> members(hid_t file, const char* group) {
  std::vector<std::string> names;
  const auto add = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  check(H5Literate_by_name(file, group, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names, H5P_DEFAULT));
  return names;
}

StoredArray describe(hid_t file, const std::string& field, int level) {
  StoredArray array{.field = field, .level = level};
  const Handle dataset(H5Dopen2(file, array.dataset().c_str(), H5P_DEFAULT));
  const Handle space(H5Dget_space(dataset));
  std::array<hsize_t, H5S_MAX_RANK> lengths{};
  const int axes = check(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));
  array.lengths.assign(lengths.begin(), lengths.begin() + axes);
  if (level == 0 && axes != 3 && axes != 4) return describe(file, "fields/" + field, StoredArray::kOther);
  if (level == StoredArray::kOther) {
    lengths = {1, 1, static_cast<hsize_t>(H5Sget_simple_extent_npoints(space))};
  } else if (axes < 3 || axes > 4 || lengths[3] > kSlabValues || H5Sget_simple_extent_npoints(space) <= 0) {
    throw hdf5::Failure(fmt::format("{} is not a volume", array.dataset()));
  }
  std::copy_n(lengths.begin(), 3, array.shape.begin());
  array.channels = std::max(static_cast<int>(lengths[3]), 1);
  array.single_precision = H5Tget_size(Handle(H5Dget_type(dataset))) == sizeof(float);
  read_attribute(dataset, "checksum", H5T_NATIVE_UINT64, &array.checksum);
  return array;
}

StoredScalar read_scalar(hid_t file, const char* group, const std::string& name) {
  const std::string path = fmt::format("/{}/{}", group, name);
  const Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset))) != 1)
    throw hdf5::Failure(path + " is not one number");
  StoredScalar scalar{name};
  check(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &scalar.value));
  std::uint64_t sum = 0;
  read_attribute(dataset, "checksum", H5T_NATIVE_UINT64, &sum);
  if (sum != checksum({&scalar.value, 1}, 0))
    throw hdf5::Failure(fmt::format("the scalar {} does not match its checksum", name));
  return scalar;
}

std::vector<StoredScalar> read_scalars(hid_t file, const char* group) {
  std::vector<StoredScalar> scalars;
  if (!has(file, group)) return scalars;
  for (const std::string& name : members(file, group)) scalars.push_back(read_scalar(file, group, name));
  return scalars;
}

// A separable kernel is a group, with a dataset for each line.
void describe_tables(hid_t file, const std::string& group, std::vector<StoredArray>& arrays) {
  for (const std::string& name : members(file, group.c_str())) {
    const std::string path = fmt::format("{}/{}", group, name);
    if (H5Iget_type(Handle(H5Oopen(file, path.c_str(), H5P_DEFAULT))) != H5I_GROUP) {
      arrays.push_back(describe(file, path, StoredArray::kOther));
    } else if (group == "kernels") {
      describe_tables(file, path, arrays);
    }
  }
}

StateHeader read_header(hid_t file) {
  StateHeader header;
  read_attribute(file, "step", H5T_NATIVE_INT64, &header.step);
  read_attribute(file, "time", H5T_NATIVE_DOUBLE, &header.time);
  read_attribute(file, "dt", H5T_NATIVE_DOUBLE, &header.dt);
  read_attribute(file, "spacing", H5T_NATIVE_DOUBLE, header.spacing.data(), 3);
  read_attribute(file, "origin", H5T_NATIVE_DOUBLE, header.origin.data(), 3);
  header.digest = read_digest(file);
  header.config = read_config(file);
  if (check(H5Aexists(file, "shortened")) > 0) {
    Index flag = 0;
    read_attribute(file, "shortened", H5T_NATIVE_INT64, &flag);
    header.is_shortened = flag != 0;
  }
  header.scalars = read_scalars(file, "scalars");
  header.notes = read_scalars(file, "notes");
  const bool is_gradient = std::ranges::count(header.notes, kObjectiveNote, &StoredScalar::name) > 0;
  for (const std::string& field :
       is_gradient && !has(file, "fields") ? std::vector<std::string>() : members(file, "fields")) {
    header.arrays.push_back(describe(file, field, 0));
    if (has(file, "carried") && has(file, "carried/" + field))
      header.arrays.push_back(describe(file, field, State::kCarried));
    if (!has(file, "history") || !has(file, "history/" + field)) continue;
    for (int level = 1; has(file, fmt::format("history/{}/{}", field, level)); ++level) {
      header.arrays.push_back(describe(file, field, level));
    }
  }
  for (const char* group : {"params", "kernels", "sources"}) {
    if (is_gradient && has(file, group)) describe_tables(file, group, header.arrays);
  }
  return header;
}

}  // namespace

void agree_on_damage(const std::filesystem::path& path, const std::function<void()>& work) {
  std::string how;
  world::agree([&] {
    try {
      work();
    } catch (const Damaged& damage) {
      how = damage.how();
    }
  });
  const auto first = world::all_reduce(how.empty() ? world::size() : world::rank(), world::Combine::min);
  if (first == world::size()) return;
  world::broadcast(how, static_cast<int>(first));
  throw Damaged(path, how);
}

Damaged::Damaged(const std::filesystem::path& path, std::string_view how)
    : MachineError(fmt::format("{} is damaged, or is no state file: {}", path.string(), how)), how_(how) {}

StateFile::StateFile(const std::filesystem::path& path) : path_(path) {
  if (!std::filesystem::is_regular_file(path))
    throw ConfigError(fmt::format("there is no file {}", path.string()));
  guarded([&] {
    file_ = hdf5::open_for_reading(path);
    Index version = 0;
    read_attribute(file_, "format_version", H5T_NATIVE_INT64, &version);
    if (version > kStateFormatVersion) {
      throw MachineError(fmt::format("{} has format version {}, and this release reads up to {}",
                                     path.string(), version, kStateFormatVersion),
                         "use the newer fp64sim that wrote it");
    }
    header_ = read_header(file_);
  });
}

void StateFile::guarded(const std::function<void()>& work) const {
  const hdf5::Lock lock;
  try {
    work();
  } catch (const hdf5::Failure& failure) {
    if (!failure.is_of_content()) disk::fail("read", path_, system_reason(failure).value_or(failure.what()));
    throw Damaged(path_, failure.what());
  }
}

void StateFile::read(const StoredArray& array, const Box& box, std::span<double> values) const {
  guarded([&] {
    if (std::ssize(values) == product(array.shape) * array.channels) {
      check(H5Dread(Handle(H5Dopen2(file_, array.dataset().c_str(), H5P_DEFAULT)), H5T_NATIVE_DOUBLE, H5S_ALL,
                    H5S_ALL, H5P_DEFAULT, values.data()));
      return;
    }
    const Selection selection(array, box);
    check(H5Dread(Handle(H5Dopen2(file_, array.dataset().c_str(), H5P_DEFAULT)), H5T_NATIVE_DOUBLE,
                  selection.in_memory, selection.in_file, H5P_DEFAULT, values.data()));
  });
}

void StateFile::for_each_slab(const StoredArray& array,
                              const std::function<void(const Box&, std::span<const double>)>& visit) const {
  std::vector<double> values;
  const Index most_cells =
      array.level == StoredArray::kOther ? product(array.shape) : kSlabValues / array.channels;
  for (const Box& slab : slabs({{}, array.shape}, most_cells)) {
    values.resize(slab.cells() * array.channels);
    read(array, slab, values);
    visit(slab, values);
  }
}

void StateFile::read_whole(const StoredArray& array, std::span<double> values) const {
  read(array, {{}, array.shape}, values);
  verify(array, checksum(values, 0));
}

void StateFile::verify(const StoredArray& array, std::uint64_t sum) const {
  if (sum != array.checksum)
    throw Damaged(path_, fmt::format("{} does not match its checksum", array.label()));
}

StateFile open_on_all_ranks(const std::filesystem::path& path) {
  std::optional<StateFile> file;
  agree_on_damage(path, [&] { file.emplace(path); });
  return std::move(file).value();
}

void load_array(const StateFile& file, const StoredArray& array, int field, State& state) {
  SlabExchange exchange(array.shape, array.channels, state.block(), kSlabValues);
  const auto write = [&](const Box& box, std::span<const double> values) {
    state.write(field, array.level == State::kCarried ? 0 : array.level, box, values);
  };
  std::uint64_t sum = 0;
  for (Index round = 0; round < exchange.rounds(); ++round) {
    const Box slab = exchange.slab(round);
    agree_on_damage(file.path(), [&] {
      if (!slab.empty()) file.read(array, slab, exchange.values(round));
    });
    sum += checksum(exchange.values(round), array.place_of(slab.lo));
    world::agree([&] { exchange.scatter(round, write); });
  }
  file.verify(array, world::all_reduce(static_cast<std::int64_t>(sum), world::Combine::sum));
}

}  // namespace fp64sim
