// All numbers are big-endian, and names and values are padded to four bytes:
//
//   "CDF" version records  dimensions  attributes  variables
//   dimension = name length                 a list is a tag, a count and its items
//   attribute = name type count values
//   variable  = name rank dimension... attributes type size offset
#include "io/arrays/netcdf/classic_header.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <utility>

namespace fp64sim::netcdf {
namespace {

class HeaderParser {
 public:
  HeaderParser(const ArrayFile& file, Index file_bytes)
      : file_(file), stream_(file.path, std::ios::binary), file_bytes_(file_bytes), version_(take(4)[3]) {}

  ClassicHeader parse() {
    const std::uint64_t records = unsigned_number(count_bytes());
    for (Index left = list_of(kDimensions); left > 0; --left) {
      std::string own = name();
      const Index length = count();
      header_.axes.push_back({std::move(own), length, length == 0});
    }
    attributes();
    for (Index left = list_of(kVariables); left > 0; --left) header_.variables.push_back(variable());
    lay_out_records(records);
    return std::move(header_);
  }

 private:
  static constexpr std::uint64_t kDimensions = 10, kVariables = 11, kAttributes = 12;
  static constexpr Index kLongestHeader = Index{1} << 26, kMostAxes = 64, kLargest = Index{1} << 61;

  void require(bool holds, std::string_view fault = "its header makes no sense") const {
    if (!holds) refuse_damage(file_, fault);
  }

  std::string take(Index bytes) {
    constexpr std::string_view kShort = "it ends within its header";
    require(bytes <= file_bytes_ - taken_, kShort);
    taken_ += round_up(bytes, 4);
    require(taken_ <= kLongestHeader, "its header is past the limit of 64 MiB");
    std::string text(round_up(bytes, 4), '\0');
    require(!stream_.read(text.data(), std::ssize(text)).fail(), kShort);
    text.resize(bytes);
    return text;
  }

  std::uint64_t unsigned_number(int bytes) {
    std::uint64_t number = 0;
    for (const char byte : take(bytes)) number = number << 8 | static_cast<unsigned char>(byte);
    return number;
  }

  Index checked(std::uint64_t number) const {
    require(number < kLargest);
    return static_cast<Index>(number);
  }

  int count_bytes() const { return version_ == 5 ? 8 : 4; }
  Index count() { return checked(unsigned_number(count_bytes())); }

  std::string name() {
    std::string text = take(count());
    require(!text.empty());
    return text;
  }

  Index list_of(std::uint64_t tag) {
    const std::uint64_t found = unsigned_number(4);
    const Index items = count();
    require(found == tag || (found == 0 && items == 0));
    return items;
  }

  // NC_BYTE is 1 and NC_CHAR is 2. Those after NC_DOUBLE are CDF-5's.
  std::optional<NumberType> type() {
    constexpr std::array kTypes{"i1", "", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"};
    const std::uint64_t number = unsigned_number(4);
    require(number >= 1 && number <= kTypes.size());
    return number == 2 ? std::nullopt : NumberType::parse(kTypes[number - 1]);
  }

  decltype(ClassicHeader::Entry::attributes) attributes() {
    decltype(ClassicHeader::Entry::attributes) all;
    for (Index left = list_of(kAttributes); left > 0; --left) {
      ClassicHeader::Attribute& attribute = all[name()];
      attribute.type = type();
      attribute.bytes = take(element_count({count(), attribute.type ? attribute.type->bytes : 1}));
    }
    return all;
  }

  ClassicHeader::Entry variable() {
    ClassicHeader::Entry entry{name()};
    const Index rank = count();
    require(rank <= kMostAxes);
    Extents factors;
    while (std::ssize(entry.axes) < rank) {
      entry.axes.push_back(count());
      require(entry.axes.back() < header_.axes.size());
      const ClassicHeader::Axis& axis = header_.axes[entry.axes.back()];
      require(!axis.is_unlimited || entry.axes.size() == 1);
      entry.has_records |= axis.is_unlimited;
      if (!axis.is_unlimited) factors.push_back(axis.length);
    }
    entry.attributes = attributes();
    entry.type = type();
    unsigned_number(count_bytes());  // its size, which is wrong past 4 GiB
    entry.first_byte = checked(unsigned_number(version_ == 1 ? 4 : 8));
    factors.push_back(entry.type ? entry.type->bytes : 1);
    entry.bytes = checked(element_count(factors));
    return entry;
  }

  // A variable that has the records to itself is not padded. A file that was streamed does not count them.
  void lay_out_records(std::uint64_t stated) {
    const auto sharers = std::ranges::count(header_.variables, true, &ClassicHeader::Entry::has_records);
    Index first_byte = file_bytes_;
    for (const ClassicHeader::Entry& entry : header_.variables) {
      require(entry.first_byte >= taken_);
      if (!entry.has_records) continue;
      header_.record_bytes = checked(header_.record_bytes + round_up(entry.bytes, sharers == 1 ? 1 : 4));
      first_byte = std::min(first_byte, entry.first_byte);
    }
    const bool is_streamed = stated == ~std::uint64_t{0} >> (64 - 8 * count_bytes());
    const Index records =
        is_streamed ? (file_bytes_ - first_byte) / std::max<Index>(header_.record_bytes, 1) : checked(stated);
    for (ClassicHeader::Axis& axis : header_.axes) {
      if (axis.is_unlimited) axis.length = records;
    }
  }

  const ArrayFile& file_;
  std::ifstream stream_;
  Index file_bytes_;
  Index taken_ = 0;
  char version_;
  ClassicHeader header_;
};

}  // namespace

ClassicHeader read_classic_header(const ArrayFile& file, Index file_bytes) {
  return HeaderParser(file, file_bytes).parse();
}

void refuse_damage(const ArrayFile& file, std::string_view fault) {
  file.refuse(std::string("is a NetCDF-3 file that is damaged or cut short: ").append(fault),
              "copy or write it again");
}

}  // namespace fp64sim::netcdf
