#include "io/arrays/hdf5/hdf5_encoding.hpp"

#include <fmt/core.h>

#include <utility>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_dimensions.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/hdf5/nexus.hpp"

namespace fp64sim::hdf5 {
namespace {

netcdf::Type described_type(hid_t type) {
  const bool is_float = H5Tget_class(type) == H5T_FLOAT;
  return {is_float, !is_float && H5Tget_sign(type) == H5T_SGN_2, 8 * static_cast<int>(H5Tget_size(type))};
}

bool has_own_fill_value(hid_t dataset) {
  H5D_fill_value_t status = H5D_FILL_VALUE_UNDEFINED;
  check(H5Pfill_value_defined(Handle(H5Dget_create_plist(dataset)), &status));
  return status == H5D_FILL_VALUE_USER_DEFINED;
}

}  // namespace

Encoding encoding_of(const ArrayFile& file, hid_t dataset, FileNotes& notes) {
  const auto numbers = [&](const char* name) -> std::optional<netcdf::Numbers> {
    std::optional<Numbers> found = number_attribute(dataset, name);
    if (!found) return std::nullopt;
    const bool is_text = H5Tget_class(found->type) == H5T_STRING;
    return netcdf::Numbers{std::move(found->values), is_text ? netcdf::Type() : described_type(found->type),
                           is_text};
  };
  netcdf::Variable variable{described_type(Handle(H5Dget_type(dataset))), numbers,
                            [&](const char* name) { return text_attribute(dataset, name); },
                            is_netcdf_variable(dataset)};
  // Bytes have few values to spare, so they have no default fill value where filling was turned off.
  variable.has_default_fill = variable.is_netcdf && (variable.type.bits > 8 || has_own_fill_value(dataset));
  variable.other_packing = [&]() -> std::optional<netcdf::Packing> {
    const auto [offset, factor] = nexus_scale(file, dataset);
    if (offset == 0 && factor == 1) return std::nullopt;
    notes.once_ignored.emplace_back("NeXus scale");
    return netcdf::Packing{.scale = factor, .shift = offset == 0 ? -0.0 : offset};
  };
  variable.python_that_unscales = fmt::format(
      "    import h5py\n    h5py.File(FILE, 'r+')['{}'].attrs.update(scale_factor=1.0)", path_of(dataset));
  return {file, variable, notes};
}

}  // namespace fp64sim::hdf5
