// What a dataset's stored numbers stand for, by NetCDF's attribute conventions as the netCDF4 library for
// Python applies them. Other HDF5 files borrow the attributes, but have no default fill value.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::netcdf {

// Which stored numbers are missing. A long double holds any 64-bit integer.
struct Mask {
  long double unsigned_wrap = 0;  // under _Unsigned, what is added to a negative number first
  std::vector<long double> missing;
  long double least = -HUGE_VALL;
  long double most = HUGE_VALL;

  bool does_anything() const {
    return unsigned_wrap != 0 || !missing.empty() || least > -HUGE_VALL || most < HUGE_VALL;
  }
};

// (stored + shift) * scale + offset, where the last two steps may round to float32.
struct Packing {
  double scale = 1;
  double offset = -0.0;  // which changes no value, not even -0
  bool product_is_single = false;
  bool sum_is_single = false;
  double shift = -0.0;
};

// As much of a number type as the conventions ask about.
struct Type {
  bool is_float = false;
  bool is_signed = false;  // of an integer
  int bits = 8;
};

struct Numbers {
  std::vector<long double> values;  // of a text, those in it
  Type type;
  bool is_text = false;
};

// A variable and its attributes, in whichever format.
struct Variable {
  Type type;
  std::function<std::optional<Numbers>(const char* attribute)> numbers;
  AttributeReader text;
  bool is_netcdf = true;
  bool has_default_fill = true;
  std::function<std::optional<Packing>()> other_packing{};  // if it has no scale_factor or add_offset
  std::string python_that_unscales{};                       // two lines, which set its scale_factor to 1
};

class Encoding {
 public:
  Encoding(const ArrayFile& file, const Variable& variable, FileNotes& notes);

  // Doubles cannot tell a 64-bit integer from its neighbours, of which only one may be missing.
  bool needs_long_double() const { return is_long_integer_ && mask_.does_anything(); }

  double scale() const { return packing_ ? packing_->scale : 1; }

  // NaN where a value is missing.
  void decode(std::span<double> values) const;
  void decode(std::span<const long double> stored, std::span<double> values) const;

 private:
  void unpack(std::span<double> values) const;

  bool is_long_integer_ = false;
  Mask mask_;
  std::optional<Packing> packing_;
};

}  // namespace fp64sim::netcdf
