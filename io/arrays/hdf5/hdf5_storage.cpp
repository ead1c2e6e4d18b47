#include "io/arrays/hdf5/hdf5_storage.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "engine/core/wording.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"

namespace fp64sim::hdf5 {
namespace {

namespace fs = std::filesystem;

fs::path file_of(hid_t object) {
  return text_from([&](char* text, std::size_t room) { return H5Fget_name(object, text, room); });
}

void require_filters(const ArrayFile& file, hid_t dataset, hid_t creation) {
  constexpr H5Z_filter_t kLzf = 32000;
  for (int i = 0; i < H5Pget_nfilters(creation); ++i) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter =
        check(H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size() - 1, name.data(), nullptr));
    if (H5Zfilter_avail(filter) > 0) continue;
    // In a copy, so that the dimensions and the other datasets stay.
    const std::string rewrite = fmt::format(
        "f = h5py.File(shutil.copyfile('{0}', 'out.h5'), 'r+'); d = f['{1}']; v, a = d[...], dict(d.attrs); "
        "del f['{1}']; f.create_dataset('{1}', data=v, compression='gzip').attrs.update(a); f.close()",
        file_of(dataset).string(), path_of(dataset));
    if (filter == kLzf) {
      file.refuse("is compressed with 'lzf', which is built into h5py and not into HDF5",
                  "write it again with gzip, in Python: import h5py, shutil; " + rewrite);
    }
    file.refuse(fmt::format("is compressed with {} (filter {}), for which HDF5 finds no plug-in",
                            in_quotes(name.data()), filter),
                "name the plug-in's folder in HDF5_PLUGIN_PATH, or write it again with gzip, in Python: "
                "import h5py, hdf5plugin, shutil; " +
                    rewrite);
  }
}

// The places in which HDF5 looks for a source, in its order.
std::vector<fs::path> places_of(fs::path source, hid_t dataset) {
  const fs::path holder = file_of(dataset);
  if (source == ".") return {holder};
  std::vector<fs::path> places;
  if (source.is_absolute()) {
    places.push_back(source);
    source = source.filename();
  }
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  std::istringstream folders(prefixes != nullptr ? prefixes : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty()) places.push_back(folder / source);
  }
  // The same variable, with ${ORIGIN} filled in.
  const Handle access(H5Dget_access_plist(dataset));
  const std::string prefix =
      text_from([&](char* text, std::size_t room) { return H5Pget_virtual_prefix(access, text, room); });
  if (!prefix.empty()) places.push_back(prefix / source);
  std::error_code ignored;
  places.insert(places.end(), {holder.parent_path() / source, source,
                               fs::canonical(holder, ignored).parent_path() / source});
  return places;
}

// In a source's names, %b stands for the number of a block, and %% for a percent sign.
std::string name_of_block(std::string_view pattern, Index block) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const bool is_number = pattern[i] == '%' && ++i < pattern.size() && pattern[i] == 'b';
    name += is_number ? std::to_string(block) : pattern.substr(i, 1);
  }
  return name;
}

// How many blocks of a selection begin inside the dataset, if they go on without end.
std::optional<Index> endless_blocks(hid_t selection, const Extents& shape) {
  if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(selection) <= 0)
    return {};
  std::array<hsize_t, H5S_MAX_RANK> start{}, stride{}, count{}, block{};
  check(H5Sget_regular_hyperslab(selection, start.data(), stride.data(), count.data(), block.data()));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (block[axis] == H5S_UNLIMITED) return 1;
    if (count[axis] != H5S_UNLIMITED) continue;
    return ceil_div(std::max<Index>(shape[axis] - static_cast<Index>(start[axis]), 0),
                    static_cast<Index>(stride[axis]));
  }
  return {};
}

// HDF5 does not check this, and reads whatever follows the source's values.
bool lies_inside(hid_t selection, const Extents& shape) {
  if (H5Sget_select_type(selection) != H5S_SEL_HYPERSLABS) return true;
  if (H5Sget_simple_extent_ndims(selection) != std::ssize(shape)) return false;
  std::array<hsize_t, H5S_MAX_RANK> first{}, last{};
  if (endless_blocks(selection, shape) || H5Sget_select_bounds(selection, first.data(), last.data()) < 0)
    return true;
  return std::equal(shape.begin(), shape.end(), last.begin(),
                    [](Index length, hsize_t index) { return index < static_cast<hsize_t>(length); });
}

class StorageCheck {
 public:
  explicit StorageCheck(const ArrayFile& file) : file_(file) {}

  void follow(hid_t dataset, int depth) {
    constexpr int kDeepest = 16;
    if (depth > kDeepest) file_.refuse("is a virtual dataset whose sources lead back to it");
    files.insert(file_of(dataset));
    const Handle creation(H5Dget_create_plist(dataset));
    require_filters(file_, dataset, creation);
    if (H5Pget_layout(creation) != H5D_VIRTUAL) return;
    const Extents shape = shape_of(dataset);
    std::size_t mappings = 0;
    check(H5Pget_virtual_count(creation, &mappings));
    for (std::size_t i = 0; i < mappings; ++i) {
      const std::string path = text_from(
          [&](char* text, std::size_t room) { return H5Pget_virtual_filename(creation, i, text, room); });
      const std::string name = text_from(
          [&](char* text, std::size_t room) { return H5Pget_virtual_dsetname(creation, i, text, room); });
      const bool is_numbered = name_of_block(path + name, 0) != name_of_block(path + name, 1);
      const Index blocks =
          is_numbered ? endless_blocks(Handle(H5Pget_virtual_vspace(creation, i)), shape).value_or(1) : 1;
      for (Index block = 0; block < blocks; ++block) {
        const Handle source = open_source(dataset, name_of_block(path, block), name_of_block(name, block));
        const hid_t selection = H5Pget_virtual_srcspace(creation, i);  // which fails for some endless ones
        if (selection >= 0 && !lies_inside(Handle(selection), shape_of(source))) {
          refuse_source(path,
                        fmt::format("has a {} of only {}", in_quotes(name), shape_text(shape_of(source))));
        }
        follow(source, depth + 1);
      }
    }
  }

  std::set<fs::path> files;

 private:
  Handle open_source(hid_t dataset, const std::string& path, const std::string& name) const {
    std::string fault = "is missing";
    for (const fs::path& place : places_of(path, dataset)) {
      std::error_code ignored;
      if (!fs::exists(place, ignored)) continue;
      Handle root;
      try {
        root = open_for_reading(place);
        return Handle(H5Dopen2(root, name.c_str(), H5P_DEFAULT));
      } catch (const Failure& failure) {
        fault = fmt::format("has no {} that can be read: {}", in_quotes(name), failure.what());
        if (root >= 0) break;  // HDF5 looks no further than the first file that it can open
      }
    }
    refuse_source(path, fault);
  }

  [[noreturn]] void refuse_source(const std::string& path, const std::string& fault) const {
    file_.refuse_once_misread(fmt::format("holds a virtual dataset whose source '{}' {}", path, fault),
                              "put the right file back, or name its folder in HDF5_VDS_PREFIX");
  }

  const ArrayFile& file_;
};

// HDF5 keeps all sources open, and takes one that it has no descriptor for as missing.
void allow_open_files(const ArrayFile& file, std::size_t sources) {
  constexpr rlim_t kForOtherUses = 256;
  const rlim_t needed = sources + kForOtherUses;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = limit.rlim_max;
  if (has_taken_over_process() && limit.rlim_max >= needed && setrlimit(RLIMIT_NOFILE, &limit) == 0) return;
  file.refuse_once_misread(
      fmt::format("holds a virtual dataset in {} files, more than this process may keep open", sources),
      fmt::format("raise `ulimit -n` to {}, or copy the values into one file", needed));
}

}  // namespace

std::vector<fs::path> require_storage(const ArrayFile& file, hid_t dataset) {
  StorageCheck storage(file);
  storage.follow(dataset, 0);
  if (storage.files.size() > 1) allow_open_files(file, storage.files.size());
  return {storage.files.begin(), storage.files.end()};
}

}  // namespace fp64sim::hdf5
