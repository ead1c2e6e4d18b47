// The header of a NetCDF-3 file: classic (CDF-1), with 64-bit offsets (CDF-2), or with 64-bit data (CDF-5).
// The grammar is so small that it is read here. The netCDF library would bring curl and an XML parser along.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::netcdf {

struct ClassicHeader {
  struct Axis {
    std::string name;
    Index length = 0;
    bool is_unlimited = false;
  };

  struct Attribute {
    std::optional<NumberType> type;  // none for text
    std::string bytes;
  };

  struct Entry {  // of a variable
    std::string name{};
    std::vector<std::size_t> axes{};
    std::map<std::string, Attribute, std::less<>> attributes{};
    std::optional<NumberType> type{};  // none for text
    Index first_byte = 0;
    bool has_records = false;  // its first axis is the unlimited one
    Index bytes = 0;           // of all its values, or of those in one record
  };

  std::vector<Axis> axes;
  std::vector<Entry> variables;
  Index record_bytes = 0;  // each record holds a part of every variable that has records
};

ClassicHeader read_classic_header(const ArrayFile& file, Index file_bytes);

[[noreturn]] void refuse_damage(const ArrayFile& file, std::string_view fault);

}  // namespace fp64sim::netcdf
