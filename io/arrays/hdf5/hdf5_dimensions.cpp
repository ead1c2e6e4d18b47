#include "io/arrays/hdf5/hdf5_dimensions.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <optional>
#include <sstream>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_encoding.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/hdf5/nexus.hpp"

namespace fp64sim::hdf5 {
namespace {

// Invalid if the reference leads to no dataset, as one does that was copied from another file.
Handle follow(hid_t from, const void* reference) {
  const hid_t id = H5Rdereference2(from, H5P_DEFAULT, H5R_OBJECT, reference);
  Handle object = id >= 0 ? Handle(id) : Handle();
  return H5Iget_type(object) == H5I_DATASET ? std::move(object) : Handle();
}

// One for each axis; invalid where it has none.
std::vector<Handle> scales_of(hid_t dataset) {
  std::vector<Handle> scales(shape_of(dataset).size());
  if (!has_attribute(dataset, "DIMENSION_LIST")) return scales;
  const Handle attribute(H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT));
  std::vector<hvl_t> lists(scales.size());
  if (H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != std::ssize(lists) ||
      H5Aread(attribute, Handle(H5Tvlen_create(H5T_STD_REF_OBJ)), lists.data()) < 0) {
    return scales;
  }
  for (std::size_t axis = 0; axis < scales.size(); ++axis) {
    if (lists[axis].len > 0) scales[axis] = follow(dataset, lists[axis].p);
    H5free_memory(lists[axis].p);
  }
  return scales;
}

bool is_unlimited(hid_t scale) {
  std::array<hsize_t, H5S_MAX_RANK> most{};
  check(H5Sget_simple_extent_dims(Handle(H5Dget_space(scale)), nullptr, most.data()));
  return most[0] == H5S_UNLIMITED;
}

Index longest_along(hid_t scale) {
  struct Use {
    hobj_ref_t dataset;
    int axis;
  };
  Index longest = shape_of(scale)[0];
  if (!has_attribute(scale, "REFERENCE_LIST")) return longest;
  const Handle type(H5Tcreate(H5T_COMPOUND, sizeof(Use)));
  check(H5Tinsert(type, "dataset", offsetof(Use, dataset), H5T_STD_REF_OBJ));
  check(H5Tinsert(type, "dimension", offsetof(Use, axis), H5T_NATIVE_INT));
  const Handle attribute(H5Aopen(scale, "REFERENCE_LIST", H5P_DEFAULT));
  std::vector<Use> uses(check(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute)))));
  if (H5Aread(attribute, type, uses.data()) < 0) return longest;
  for (const Use& use : uses) {
    const Handle user = follow(scale, &use.dataset);
    const Extents shape = user >= 0 ? shape_of(user) : Extents();
    if (use.axis >= 0 && use.axis < std::ssize(shape)) longest = std::max(longest, shape[use.axis]);
  }
  return longest;
}

Coordinates coordinates_of(const ArrayFile& file, hid_t scale) {
  constexpr Index kMostRead = Index{1} << 26;
  const Extents shape = shape_of(scale);
  if (is_bare_dimension(scale) || shape.size() != 1 || shape[0] < 2) return {};
  const hsize_t start = 0, count = std::min(shape[0], kMostRead);
  const Handle in_file(H5Dget_space(scale));
  check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, nullptr, &count, nullptr));
  std::vector<double> values(count);
  if (H5Dread(scale, H5T_NATIVE_DOUBLE, Handle(H5Screate_simple(1, &count, nullptr)), in_file, H5P_DEFAULT,
              values.data()) < 0) {
    return {};  // they are labels
  }
  FileNotes unused;
  const Encoding encoding = encoding_of(file, scale, unused);
  encoding.decode(values);
  const Handle type(H5Dget_type(scale));
  if (H5Tget_class(type) != H5T_FLOAT) return {std::move(values), 0, std::abs(encoding.scale())};
  std::size_t stored_digits = 0;
  check(H5Tget_fields(type, nullptr, nullptr, nullptr, nullptr, &stored_digits));
  return {std::move(values), std::min(static_cast<int>(stored_digits) + 1, DBL_MANT_DIG)};
}

Dimension dimension_with(const ArrayFile& file, std::string name, hid_t scale) {
  const auto attribute = [&](const char* key) { return scale >= 0 ? text_attribute(scale, key) : ""; };
  if (name.empty() && scale >= 0) {
    name = is_bare_dimension(scale) ? "" : attribute("NAME");
    if (name.empty()) name = std::filesystem::path(path_of(scale)).filename();
  }
  return described_dimension(std::move(name), attribute,
                             scale >= 0 ? coordinates_of(file, scale) : Coordinates());
}

// A dimension that only counts the cells may have its coordinates in another variable, such as depth(k),
// which the attribute `coordinates` names. Several, such as a station's latitude and longitude, are no axis.
std::optional<Dimension> auxiliary_along(const ArrayFile& file, hid_t dataset, hid_t scale) {
  std::vector<Dimension> found;
  std::istringstream names(text_attribute(dataset, "coordinates"));
  for (std::string name; names >> name;) {
    const std::filesystem::path path = std::filesystem::path(path_of(dataset)).parent_path() / name;
    const hid_t id = H5Dopen2(dataset, path.c_str(), H5P_DEFAULT);
    if (id < 0) continue;
    const Handle variable(id);
    const std::vector<Handle> own = scales_of(variable);
    if (own.size() != 1 || own[0] < 0 || path_of(own[0]) != path_of(scale)) continue;
    if (Dimension each = dimension_with(file, name, variable); each.role != 0)
      found.push_back(std::move(each));
  }
  return found.size() == 1 ? std::optional(found[0]) : std::nullopt;
}

}  // namespace

bool is_dimension(hid_t dataset) { return text_attribute(dataset, "CLASS") == "DIMENSION_SCALE"; }

bool is_bare_dimension(hid_t dataset) {
  return text_attribute(dataset, "NAME").starts_with("This is a netCDF dimension but not a netCDF variable");
}

// Files from before NetCDF 4.4.1 have no _NCProperties.
bool is_netcdf_variable(hid_t dataset) {
  const auto is_marked = [](hid_t object) {
    return object >= 0 && (has_attribute(object, "_Netcdf4Dimid") ||
                           has_attribute(object, "_Netcdf4Coordinates") || is_bare_dimension(object));
  };
  const Handle root(H5Gopen2(dataset, "/", H5P_DEFAULT));
  return has_attribute(root, "_NCProperties") || has_attribute(root, "_nc3_strict") || is_marked(dataset) ||
         std::ranges::any_of(scales_of(dataset), is_marked);
}

Extents netcdf_shape(hid_t variable) {
  Extents shape = shape_of(variable);
  const std::vector<Handle> scales = scales_of(variable);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (scales[axis] >= 0 && is_unlimited(scales[axis]))
      shape[axis] = std::max(shape[axis], longest_along(scales[axis]));
  }
  return shape;
}

std::vector<Dimension> dimensions_of(const ArrayFile& file, hid_t dataset) {
  const std::vector<Handle> scales = scales_of(dataset);
  std::vector<std::string> labels = texts_attribute(dataset, "DIMENSION_LABELS");
  labels.resize(scales.size());
  const std::vector<NexusAxis> nexus = nexus_axes(dataset);
  std::vector<Dimension> dimensions;
  for (std::size_t axis = 0; axis < scales.size(); ++axis) {
    const bool is_nexus = !nexus.empty() && labels[axis].empty() && scales[axis] < 0;
    dimensions.push_back(is_nexus ? dimension_with(file, nexus[axis].name, nexus[axis].coordinates)
                                  : dimension_with(file, labels[axis], scales[axis]));
    Dimension& dimension = dimensions.back();
    if (scales[axis] < 0 || (dimension.role != 0 && !is_bare_dimension(scales[axis]))) continue;
    const std::optional<Dimension> auxiliary = auxiliary_along(file, dataset, scales[axis]);
    if (auxiliary && (dimension.role == 0 || dimension.role == auxiliary->role)) dimension = *auxiliary;
  }
  settle_roles(dimensions);
  return dimensions;
}

}  // namespace fp64sim::hdf5
