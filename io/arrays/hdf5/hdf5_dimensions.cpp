#include "io/arrays/hdf5/hdf5_dimensions.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <sstream>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/hdf5/netcdf_encoding.hpp"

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

// The names of the CF conventions and of common models, which may go on with a digit or a '_': lat_u, time1.
char role_of_name(const std::string& name) {
  constexpr std::pair<char, std::string_view> kNames[] = {
      {'t', "t nt time times ocean_time valid_time"},
      {'x', "x nx xc xt xu xspace lon lons nlon rlon longitude grid_longitude west_east projection_x"},
      {'y', "y ny yc yt yv yspace lat lats nlat rlat latitude grid_latitude south_north projection_y"},
      {'z',
       "z nz zc zt zw zspace lev ilev nlev plev level levels depth deptht height alt altitude bottom_top "
       "pressure air_pressure"},
  };
  const std::string given = lower_case(name) + '_';
  for (const auto& [role, names] : kNames) {
    std::istringstream words{std::string(names)};
    for (std::string word; words >> word;) {
      if (given.starts_with(word) && given.find_first_of("_0123456789", word.size()) == word.size())
        return role;
    }
  }
  return 0;
}

char role_of_coordinates(hid_t scale) {
  const std::string axis = lower_case(text_attribute(scale, "axis"));
  if (axis == "z" || axis == "y" || axis == "x" || axis == "t") return axis[0];
  const std::string units = lower_case(text_attribute(scale, "units"));
  if (units.find(" since ") != std::string::npos) return 't';
  if (units.starts_with("degree") && (units.ends_with("east") || units.ends_with("_e"))) return 'x';
  if (units.starts_with("degree") && (units.ends_with("north") || units.ends_with("_n"))) return 'y';
  if (has_attribute(scale, "positive")) return 'z';
  return role_of_name(text_attribute(scale, "standard_name"));
}

Dimension::Order order_of_coordinates(const ArrayFile& file, hid_t scale) {
  constexpr Index kMostRead = Index{1} << 16;
  const Extents shape = shape_of(scale);
  if (is_bare_dimension(scale) || shape.size() != 1 || shape[0] < 2) return Dimension::Order::rising;
  const hsize_t start = 0, count = std::min(shape[0], kMostRead);
  const Handle in_file(H5Dget_space(scale));
  check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, nullptr, &count, nullptr));
  std::vector<double> values(count);
  if (H5Dread(scale, H5T_NATIVE_DOUBLE, Handle(H5Screate_simple(1, &count, nullptr)), in_file, H5P_DEFAULT,
              values.data()) < 0) {
    return Dimension::Order::rising;  // they are labels
  }
  FileNotes unused;
  Encoding(file, scale, unused).decode(values);
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (std::ranges::is_sorted(values)) return Dimension::Order::rising;
  return std::ranges::is_sorted(values, std::greater()) ? Dimension::Order::falling : Dimension::Order::mixed;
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
  std::vector<Dimension> dimensions;
  for (std::size_t axis = 0; axis < scales.size(); ++axis) {
    Dimension& dimension = dimensions.emplace_back(Dimension{labels[axis]});
    if (const hid_t scale = scales[axis]; scale >= 0) {
      if (dimension.name.empty()) dimension.name = std::filesystem::path(path_of(scale)).filename();
      dimension.role = role_of_coordinates(scale);
      dimension.order = order_of_coordinates(file, scale);
    }
    if (dimension.role == 0) dimension.role = role_of_name(dimension.name);
  }
  // Beside a width, a height is that of a picture.
  const auto width = std::ranges::find(dimensions, "width", &Dimension::name);
  const auto height = std::ranges::find(dimensions, "height", &Dimension::name);
  if (width != dimensions.end() && height != dimensions.end()) {
    width->role = 'x';
    height->role = 'y';
  }
  return dimensions;
}

}  // namespace fp64sim::hdf5
