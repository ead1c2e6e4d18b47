#include "io/arrays/hdf5/netcdf_encoding.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_dimensions.hpp"

namespace fp64sim::hdf5 {
namespace {

// As much of a number type as the conventions ask about.
struct Type {
  explicit Type(hid_t type)
      : is_float(H5Tget_class(type) == H5T_FLOAT),
        is_signed(!is_float && H5Tget_sign(type) == H5T_SGN_2),
        bits(8 * static_cast<int>(H5Tget_size(type))) {}

  long double range() const { return std::ldexp(1.0L, bits); }  // of an integer

  bool holds(long double value) const {
    if (is_float) {
      return bits > 64 || std::isnan(value) ||
             value == (bits <= 32 ? static_cast<float>(value) : static_cast<double>(value));
    }
    const long double least = is_signed ? -range() / 2 : 0;
    return value == std::floor(value) && value >= least && value < least + range();
  }

  bool fits_single() const { return bits <= (is_float ? 32 : 16); }

  // NC_FILL_BYTE and the others, of netcdf.h.
  long double default_fill() const {
    if (is_float) return 0x1.Ep122L;
    const int further = bits == 64 ? 1 : 0;
    return is_signed ? -range() / 2 + 1 + further : range() - 1 - further;
  }

  bool is_float;
  bool is_signed;
  int bits;
};

// Other formats inside HDF5 name their scaling so: NeXus, NWB, HDF-EOS and satellite products.
constexpr const char* kForeignScales[] = {"scaling_factor", "conversion", "ScaleFactor", "Slope", "slope"};

class Attributes {
 public:
  Attributes(const ArrayFile& file, hid_t dataset, FileNotes& notes)
      : file_(file), dataset_(dataset), notes_(notes) {}

  bool is_long_integer() const { return !type_.is_float && type_.bits > 32; }

  Mask mask() {
    Mask mask;
    if (type_.is_signed && lower_case(text_attribute(dataset_, "_Unsigned")) == "true") {
      wrap_ = mask.unsigned_wrap = type_.range();
      notes_.once_ignored.emplace_back("_Unsigned");
    }
    mask.missing = stored_numbers("missing_value");
    if (const auto fill = stored_numbers("_FillValue", 1); !fill.empty()) {
      mask.missing.push_back(fill[0]);
    } else if (has_default_fill()) {
      mask.missing.push_back(type_.default_fill());
      notes_.once_ignored.emplace_back("default fill value");
    }
    if (const auto range = stored_numbers("valid_range", 2); !range.empty()) {
      mask.least = range[0];
      mask.most = range[1];
    } else {
      for (const long double least : stored_numbers("valid_min", 1)) mask.least = least;
      for (const long double most : stored_numbers("valid_max", 1)) mask.most = most;
    }
    return mask;
  }

  // The library computes in the types that NumPy 2 picks. Other HDF5 files are unpacked in double.
  std::optional<Packing> packing() {
    const std::optional<Numbers> scale = one_number("scale_factor"), offset = one_number("add_offset");
    if (!scale) warn_of_foreign_scales();
    if (!scale && !offset) return std::nullopt;
    Packing packing;
    if (scale) packing.scale = static_cast<double>(scale->values[0]);
    if (offset) packing.offset = static_cast<double>(offset->values[0]);
    if (!is_netcdf_) return packing;

    bool fits_single = type_.fits_single(), is_float = type_.is_float;
    const auto is_single_with = [&](const Type& operand) {
      fits_single = fits_single && operand.fits_single();
      is_float = is_float || operand.is_float;
      return fits_single && is_float;
    };
    packing.product_is_single = scale && is_single_with(Type(scale->type));
    packing.sum_is_single = offset && is_single_with(Type(offset->type));
    if (scale && offset && packing.scale == 1 &&
        packing.offset == 0) {  // then it only takes the scale's type
      packing.product_is_single = Type(scale->type).is_float && Type(scale->type).fits_single();
    }
    if (packing.product_is_single || packing.sum_is_single)
      notes_.once_ignored.emplace_back("float32 packing");
    return packing;
  }

 private:
  // Bytes have few values to spare, so they have no default fill value where filling was turned off.
  bool has_default_fill() const {
    if (!is_netcdf_ || type_.bits > 8) return is_netcdf_;
    H5D_fill_value_t status = H5D_FILL_VALUE_UNDEFINED;
    check(H5Pfill_value_defined(Handle(H5Dget_create_plist(dataset_)), &status));
    return status == H5D_FILL_VALUE_USER_DEFINED;
  }

  // An attribute that is compared with the stored numbers. None if it is absent or unfit.
  std::vector<long double> stored_numbers(const char* name, std::optional<std::size_t> count = {}) {
    std::optional<Numbers> numbers = number_attribute(dataset_, name);
    if (!numbers) return {};
    std::vector<long double>& values = numbers->values;
    if (values.empty() || values.size() != count.value_or(values.size()) ||
        !std::ranges::all_of(values, [&](long double value) { return type_.holds(value); })) {
      notes_.warnings.push_back(file_.warning(
          fmt::format("has a '{}' that is not {} of the dataset's own type, so it marks nothing as missing",
                      name, count == 2 ? "two numbers" : "a number"),
          "netCDF4 ignores it too; write the attribute again, in that type"));
      return {};
    }
    for (long double& value : values) value += value < 0 ? wrap_ : 0;
    if (std::string_view(name) != "_FillValue") notes_.once_ignored.emplace_back(name);
    return values;
  }

  std::optional<Numbers> one_number(const char* name) const {
    std::optional<Numbers> numbers = number_attribute(dataset_, name);
    if (numbers && numbers->values.size() != 1) {
      file_.refuse(fmt::format("has an attribute '{}' that is not one number", name));
    }
    return numbers;
  }

  void warn_of_foreign_scales() {
    for (const char* name : kForeignScales) {
      const std::optional<Numbers> factor = number_attribute(dataset_, name);
      if (!factor || std::ranges::all_of(factor->values, [](long double value) { return value == 1; }))
        continue;
      notes_.warnings.push_back(file_.warning(
          fmt::format("has an attribute '{}', which is not applied: the values are read as they are stored",
                      name),
          "scale them yourself, or call it 'scale_factor' if it is a factor"));
    }
  }

  const ArrayFile& file_;
  hid_t dataset_;
  FileNotes& notes_;
  Type type_{Handle(H5Dget_type(dataset_))};
  bool is_netcdf_ = is_netcdf_variable(dataset_);
  long double wrap_ = 0;
};

template <class Real>
void apply_mask(const Mask& mask, std::span<const Real> stored, std::span<double> values) {
  const std::vector<Real> missing(mask.missing.begin(), mask.missing.end());
  const auto wrap = static_cast<Real>(mask.unsigned_wrap);
  const auto least = static_cast<Real>(mask.least), most = static_cast<Real>(mask.most);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Real number = stored[i] < 0 ? stored[i] + wrap : stored[i];
    const bool is_missing = number < least || number > most || std::ranges::count(missing, number) > 0;
    values[i] = is_missing ? NAN : static_cast<double>(number);
  }
}

}  // namespace

Encoding::Encoding(const ArrayFile& file, hid_t dataset, FileNotes& notes) {
  Attributes attributes(file, dataset, notes);
  is_long_integer_ = attributes.is_long_integer();
  mask_ = attributes.mask();
  packing_ = attributes.packing();
}

void Encoding::decode(std::span<double> values) const {
  if (mask_.does_anything()) apply_mask<double>(mask_, values, values);
  unpack(values);
}

void Encoding::decode(std::span<const long double> stored, std::span<double> values) const {
  apply_mask(mask_, stored, values);
  unpack(values);
}

// A double has so many more digits than a float that rounding twice gives the bits of float arithmetic.
void Encoding::unpack(std::span<double> values) const {
  if (!packing_) return;
  const auto [scale, offset, product_is_single, sum_is_single] = *packing_;
  for (double& value : values) {
    value = product_is_single ? static_cast<float>(value * scale) : value * scale;
    value = sum_is_single ? static_cast<float>(value + offset) : value + offset;
  }
}

}  // namespace fp64sim::hdf5
