// What a dataset's stored numbers stand for, by NetCDF's attribute conventions as the netCDF4 library for
// Python applies them. Other HDF5 files borrow the attributes, but have no default fill value.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "io/arrays/array_file.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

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

class Encoding {
 public:
  Encoding(const ArrayFile& file, hid_t dataset, FileNotes& notes);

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

}  // namespace fp64sim::hdf5
