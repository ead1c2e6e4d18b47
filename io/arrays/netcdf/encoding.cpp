#include "io/arrays/netcdf/encoding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "io/arrays/attribute_text.hpp"

namespace fp64sim::netcdf {
namespace {

long double range_of(const Type& integer) { return std::ldexp(1.0L, integer.bits); }

bool holds(const Type& integer, long double value) {
  const long double least = integer.is_signed ? -range_of(integer) / 2 : 0;
  return value == std::floor(value) && value >= least && value < least + range_of(integer);
}

bool fits_in_single(const Type& type) { return type.bits <= (type.is_float ? 32 : 16); }

// NC_FILL_BYTE and the others, of netcdf.h.
long double default_fill(const Type& type) {
  if (type.is_float) return 0x1.Ep122L;
  const int further = type.bits == 64 ? 1 : 0;
  return type.is_signed ? -range_of(type) / 2 + 1 + further : range_of(type) - 1 - further;
}

// NWB, HDF-EOS and satellite products name their scaling so. Some multiply by it, and some divide.
constexpr const char* kForeignScales[] = {"conversion", "ScaleFactor", "Slope", "slope"};

class Attributes {
 public:
  Attributes(const ArrayFile& file, const Variable& variable, FileNotes& notes)
      : file_(file), variable_(variable), notes_(notes) {}

  bool is_long_integer() const { return !type_.is_float && type_.bits > 32; }

  Mask mask(const std::optional<Packing>& packing) {
    Mask mask;
    if (type_.is_signed && lower_case(variable_.text("_Unsigned")) == "true") {
      wrap_ = mask.unsigned_wrap = range_of(type_);
      notes_.once_ignored.emplace_back("_Unsigned");
    }
    mask.missing = marks("missing_value");
    if (!mask.missing.empty()) notes_.once_ignored.emplace_back("missing_value");
    if (const auto fill = marks("_FillValue"); !fill.empty()) {
      mask.missing.insert(mask.missing.end(), fill.begin(), fill.end());
    } else if (variable_.has_default_fill) {
      mask.missing.push_back(default_fill(type_));
      notes_.once_ignored.emplace_back("default fill value");
    }
    set_valid_range(mask, packing);
    return mask;
  }

  // The library computes in the types that NumPy 2 picks. Other HDF5 files are unpacked in double.
  std::optional<Packing> packing() {
    const std::optional<Numbers> scale = one_number("scale_factor"), offset = one_number("add_offset");
    if (!scale) refuse_foreign_scales();
    if (!scale && !offset) return variable_.other_packing ? variable_.other_packing() : std::nullopt;
    Packing packing;
    if (scale) packing.scale = static_cast<double>(scale->values[0]);
    if (offset) packing.offset = static_cast<double>(offset->values[0]);
    if (!variable_.is_netcdf) return packing;

    bool fits_single = fits_in_single(type_), is_float = type_.is_float;
    const auto is_single_with = [&](const Type& operand) {
      fits_single = fits_single && fits_in_single(operand);
      is_float = is_float || operand.is_float;
      return fits_single && is_float;
    };
    packing.product_is_single = scale && is_single_with(scale->type);
    packing.sum_is_single = offset && is_single_with(offset->type);
    if (scale && offset && packing.scale == 1 &&
        packing.offset == 0) {  // then it only takes the scale's type
      packing.product_is_single = scale->type.is_float && fits_in_single(scale->type);
    }
    if (packing.product_is_single || packing.sum_is_single)
      notes_.once_ignored.emplace_back("float32 packing");
    return packing;
  }

 private:
  // The stored numbers that an attribute marks as missing, whatever its own type.
  std::vector<long double> marks(const char* name) const {
    const std::optional<Numbers> numbers = variable_.numbers(name);
    if (!numbers) return {};
    const bool is_single = numbers->type.is_float && numbers->type.bits == 32;
    std::vector<long double> marked;
    for (const long double value : numbers->values) {
      if (!type_.is_float) {
        marked.push_back(value < 0 ? value + wrap_ : value);
        if (!holds(type_, value) && !holds(type_, value - wrap_)) marked.pop_back();
        continue;
      }
      for (const long double each : floats_marked_by(value, type_.bits)) marked.push_back(each);
      if (!is_single || type_.bits <= 32) continue;
      // 1e20 as a float32 marks the double 1e20 too.
      for (const double each : numbers_in(fmt::format("{}", static_cast<float>(value))))
        marked.push_back(each);
    }
    return marked;
  }

  // Empty if the attribute is absent.
  std::vector<long double> limits(const char* name, std::size_t count) {
    const std::optional<Numbers> numbers = variable_.numbers(name);
    if (!numbers || numbers->values.empty()) return {};
    if (numbers->values.size() != count) {
      file_.refuse_once_misread(
          fmt::format("has a '{}' that is not {}", name, count == 2 ? "two numbers" : "one number"),
          "write the attribute again, or remove it");
    }
    notes_.once_ignored.emplace_back(name);
    return numbers->values;
  }

  void set_valid_range(Mask& mask, const std::optional<Packing>& packing) {
    std::vector<long double> range = limits("valid_range", 2);
    if (range.empty()) {
      range = {mask.least, mask.most};
      for (const long double least : limits("valid_min", 1)) range[0] = least;
      for (const long double most : limits("valid_max", 1)) range[1] = most;
    }
    // Limits with a fraction cannot be of packed integers, so they are of the values that those stand for.
    const auto has_fraction = [](long double limit) { return limit != std::floor(limit); };
    if (packing && !type_.is_float && std::ranges::any_of(range, has_fraction)) {
      for (long double& limit : range) limit = (limit - packing->offset) / packing->scale - packing->shift;
      mask.least = std::floor(std::min(range[0], range[1]));
      mask.most = std::ceil(std::max(range[0], range[1]));
      return;
    }
    for (long double& limit : range) {
      if (type_.is_float) limit = rounded_to_float(limit, type_.bits);
      if (limit < 0 && holds(type_, limit)) limit += wrap_;
    }
    mask.least = range[0];
    mask.most = range[1];
  }

  std::optional<Numbers> one_number(const char* name) const {
    std::optional<Numbers> numbers = variable_.numbers(name);
    if (numbers && (numbers->values.size() != 1 || numbers->is_text)) {
      file_.refuse(fmt::format("has an attribute '{}' that is not one number", name));
    }
    return numbers;
  }

  void refuse_foreign_scales() const {
    for (const char* name : kForeignScales) {
      const std::optional<Numbers> factor = variable_.numbers(name);
      if (!factor || std::ranges::all_of(factor->values, [](long double value) { return value == 1; }))
        continue;
      file_.refuse_once_misread(
          fmt::format("has an attribute '{}', and formats differ in how that scales the values", name),
          fmt::format("say what it means, as stored * scale_factor + add_offset. This, in Python, takes the "
                      "numbers as they are stored:\n{}",
                      variable_.python_that_unscales));
    }
  }

  const ArrayFile& file_;
  const Variable& variable_;
  FileNotes& notes_;
  Type type_ = variable_.type;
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

Encoding::Encoding(const ArrayFile& file, const Variable& variable, FileNotes& notes) {
  Attributes attributes(file, variable, notes);
  is_long_integer_ = attributes.is_long_integer();
  packing_ = attributes.packing();
  mask_ = attributes.mask(packing_);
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
  const auto [scale, offset, product_is_single, sum_is_single, shift] = *packing_;
  for (double& value : values) {
    value += shift;
    value = product_is_single ? static_cast<float>(value * scale) : value * scale;
    value = sum_is_single ? static_cast<float>(value + offset) : value + offset;
  }
}

}  // namespace fp64sim::netcdf
