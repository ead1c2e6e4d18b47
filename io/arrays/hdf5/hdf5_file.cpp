#include "io/arrays/hdf5/hdf5_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"
#include "io/arrays/dataset_choice.hpp"
#include "io/arrays/hdf5/hdf5_dimensions.hpp"

namespace fp64sim::hdf5 {
namespace {

// NetCDF puts this before the name of a variable that is named like a dimension but is not its coordinate.
constexpr std::string_view kNotCoordinate = "_nc4_non_coord_";

constexpr std::string_view kForOlderReaders =
    "write it again in a format that older readers know: in h5py, leave out libver='latest'";

std::string library_name() {
  unsigned major = 0, minor = 0, patch = 0;
  H5get_libversion(&major, &minor, &patch);
  return fmt::format("HDF5 ({}.{}.{})", major, minor, patch);
}

// The library has no code for this, only words such as "bad version number for layout message". An
// object's header has no newer version, so a bad one there is damage.
bool is_too_new(const Failure& failure) {
  const std::string words = failure.what();
  return words.find(" version") != std::string::npos && words.find("object header") == std::string::npos;
}

struct Link {
  std::string path;
  H5L_type_t type;

  std::string name() const {  // as NetCDF shows it
    const std::size_t at = path.find(kNotCoordinate);
    return at == std::string::npos ? path : std::string(path).erase(at, kNotCoordinate.size());
  }
};

std::vector<Link> links_in(hid_t root) {
  const auto collect = [](hid_t, const char* path, const H5L_info_t* info, void* links) -> herr_t {
    static_cast<std::vector<Link>*>(links)->push_back({path, info->type});
    return 0;
  };
  std::vector<Link> links;
  check(H5Lvisit(root, H5_INDEX_NAME, H5_ITER_INC, collect, &links));
  return links;
}

std::string external_target(hid_t root, const Link& link) {
  H5L_info_t info{};
  check(H5Lget_info(root, link.path.c_str(), &info, H5P_DEFAULT));
  std::string value(info.u.val_size, '\0');
  check(H5Lget_val(root, link.path.c_str(), value.data(), value.size(), H5P_DEFAULT));
  const char *file = nullptr, *object = nullptr;
  check(H5Lunpack_elink_val(value.data(), value.size(), nullptr, &file, &object));
  return fmt::format("'{}' in '{}'", object, file);
}

// What cannot be opened may be just the dataset that the user means, so it must not be passed over.
[[noreturn]] void refuse_hidden(const ArrayFile& file, hid_t root, const Link& link, const Failure& failure) {
  const std::string_view otherwise = file.dataset ? "" : "; or name the dataset, if you mean another";
  if (is_too_new(failure)) {
    file.refuse_once_misread(fmt::format("holds {}, an object too new for this {}: {}", in_quotes(link.path),
                                         library_name(), failure.what()),
                             fmt::format("{}{}", kForOlderReaders, otherwise));
  }
  if (link.type == H5L_TYPE_EXTERNAL) {
    file.refuse_once_misread(fmt::format("holds {}, a link to {}, which cannot be opened",
                                         in_quotes(link.path), external_target(root, link)),
                             fmt::format("put that file beside this one{}", otherwise));
  }
  file.refuse(fmt::format("holds {}, which cannot be opened: {}", in_quotes(link.path), failure.what()),
              fmt::format("it may be damaged{}", otherwise));
}

bool holds_values(hid_t root, const std::string& path) {
  const hid_t dataset = H5Dopen2(root, path.c_str(), H5P_DEFAULT);
  return dataset >= 0 && !is_bare_dimension(Handle(dataset));
}

std::string find_dataset(const ArrayFile& file, hid_t root) {
  if (file.dataset && holds_values(root, *file.dataset)) return *file.dataset;
  const std::string wanted = wanted_dataset(file);
  std::vector<std::string> names;
  std::string last_path;
  for (const Link& link : links_in(root)) {
    try {
      const Handle object(H5Oopen(root, link.path.c_str(), H5P_DEFAULT));
      if (H5Iget_type(object) != H5I_DATASET || is_dimension(object)) continue;
      if (link.name() == wanted) return link.path;
      names.push_back(link.name());
      last_path = link.path;
    } catch (const Failure& failure) {
      const bool may_be_meant =
          file.dataset ? (wanted + "/").starts_with(link.name() + "/") : link.type != H5L_TYPE_SOFT;
      if (may_be_meant) refuse_hidden(file, root, link, failure);
    }
  }
  if (names.empty()) file.refuse("is an HDF5 file without any dataset");
  if (!file.dataset && names.size() == 1) return last_path;
  refuse_choice_of_dataset(file, names);
}

}  // namespace

// HDF5 shares a file among all in the process who open it, and refuses one who asks for other locks or flags
// than the first did. Under another driver, it takes the file for another.
Handle open_for_reading(const std::filesystem::path& path) {
  const Handle access = file_access();
  try {
    return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
  } catch (const Failure& failure) {
    if (failure.is_of_content() ||
        std::string_view(failure.what()).find("errno = ") != std::string_view::npos)
      throw;
  }
  check(H5Pset_fapl_stdio(access));
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access));
}

Extents shape_of(hid_t dataset) {
  std::array<hsize_t, H5S_MAX_RANK> lengths{};
  const int axes = check(H5Sget_simple_extent_dims(Handle(H5Dget_space(dataset)), lengths.data(), nullptr));
  return {lengths.begin(), lengths.begin() + axes};
}

std::string path_of(hid_t object) {
  return text_from([&](char* text, std::size_t room) { return H5Iget_name(object, text, room); });
}

std::string choose_dataset(const ArrayFile& file, hid_t root) {
  // The second is a MINC 1 file that nccopy has converted.
  if (H5Lexists(root, "minc-2.0", H5P_DEFAULT) > 0 ||
      (H5Lexists(root, "image", H5P_DEFAULT) > 0 && H5Lexists(root, "image-max", H5P_DEFAULT) > 0)) {
    file.refuse_once_misread("is a MINC volume, which scales its values in its own way", kFromMinc);
  }
  return find_dataset(file, root);
}

void refuse_unreadable(const ArrayFile& file, const Failure& failure) {
  if (is_too_new(failure)) {
    file.refuse(fmt::format("holds an object too new for this {}: {}", library_name(), failure.what()),
                kForOlderReaders);
  }
  file.refuse(fmt::format("is an HDF5 file that cannot be read: {}", failure.what()),
              "it may be cut short or damaged, or still open in the program that writes it");
}

}  // namespace fp64sim::hdf5
