#include "io/arrays/tiff/tiff_file.hpp"

#include <fmt/core.h>
#include <tiffio.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <vector>

#include "engine/core/wording.hpp"

namespace fp64sim::tiffs {
namespace {

using Kind = NumberType::Kind;

constexpr Index kLargestPiece = Index{1} << 32;  // bytes

std::string text_of(const char* format, va_list arguments) {
  std::array<char, 200> buffer{};
  std::vsnprintf(buffer.data(), buffer.size(), format, arguments);
  std::string text = buffer.data();
  std::ranges::replace_if(text, is_control, ' ');
  return text;
}

int keep_error(TIFF*, void* fault, const char*, const char* format, va_list arguments) {
  std::string& first = *static_cast<std::string*>(fault);
  if (first.empty()) first = text_of(format, arguments);
  return 1;
}

// Most warnings are of private tags. These mean that something was lost, or that values were made up.
int keep_grave_warning(TIFF* handle, void* fault, const char* module, const char* format, va_list arguments) {
  const std::string_view text = format;
  const bool is_grave = text.starts_with("IO error") || text.find("loop") != std::string_view::npos ||
                        (module != nullptr && std::string_view(module) == "JPEGLib");
  return is_grave ? keep_error(handle, fault, module, format, arguments) : 1;
}

template <class Value>
Value tag(TIFF* handle, std::uint32_t number) {
  Value value{};
  TIFFGetFieldDefaulted(handle, number, &value);
  return value;
}

int short_tag(TIFF* handle, std::uint32_t number) { return tag<std::uint16_t>(handle, number); }
Index long_tag(TIFF* handle, std::uint32_t number) { return tag<std::uint32_t>(handle, number); }

// libtiff gives a count with the values of a tag that it does not know by itself.
template <class Value>
std::span<const Value> private_tag(TIFF* handle, std::uint32_t number, TIFFDataType type) {
  const TIFFField* field = TIFFFindField(handle, number, type);
  const Value* values = nullptr;
  std::uint32_t count = 0;
  if (field == nullptr) return {};
  if (TIFFFieldPassCount(field) == 0) {
    if (type == TIFF_ASCII && TIFFGetField(handle, number, &values) != 0)
      count = std::strlen(reinterpret_cast<const char*>(values));
  } else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2) {
    TIFFGetField(handle, number, &count, &values);
  } else {
    std::uint16_t short_count = 0;
    TIFFGetField(handle, number, &short_count, &values);
    count = short_count;
  }
  return {values, values == nullptr ? 0 : count};
}

Index count_of_pieces(TIFF* handle) {
  return TIFFIsTiled(handle) != 0 ? TIFFNumberOfTiles(handle) : TIFFNumberOfStrips(handle);
}

Kind kind_of_samples(const ArrayFile& file, int format) {
  if (format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) return Kind::unsigned_integer;
  if (format == SAMPLEFORMAT_INT) return Kind::signed_integer;
  if (format == SAMPLEFORMAT_IEEEFP) return Kind::floating;
  file.refuse("holds complex numbers, but only real ones can be read",
              "save array.real and array.imag apart");
}

bool is_deflate(int compression) {
  return compression == COMPRESSION_DEFLATE || compression == COMPRESSION_ADOBE_DEFLATE;
}

// libtiff stops inflating when it has enough values, and so never reaches the checksum.
bool has_sound_checksum(TIFF* handle, std::uint32_t number) {
  std::vector<unsigned char> stored(
      std::min<std::uint64_t>(TIFFGetStrileByteCount(handle, number), UINT32_MAX));
  const auto read = TIFFIsTiled(handle) != 0 ? TIFFReadRawTile : TIFFReadRawStrip;
  if (read(handle, number, stored.data(), std::ssize(stored)) < 0) return false;
  if (short_tag(handle, TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB)
    TIFFReverseBits(stored.data(), std::ssize(stored));
  z_stream stream{};
  stream.next_in = stored.data();
  stream.avail_in = stored.size();
  std::vector<unsigned char> discarded(1 << 16);
  int status = inflateInit(&stream);
  while (status == Z_OK) {
    stream.next_out = discarded.data();
    stream.avail_out = discarded.size();
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END;
}

// The most that a method can shrink anything.
Index best_ratio(int compression) {
  if (compression == COMPRESSION_PACKBITS) return 128;
  if (is_deflate(compression)) return 1032;
  return compression == COMPRESSION_LZW ? 4096 : 1 << 16;
}

}  // namespace

void refuse_kind(const ArrayFile& file, std::string_view predicate, std::string_view flags) {
  file.refuse(
      predicate,
      fmt::format("convert it in Python, to a file for each image in it:\n    import numpy, tifffile\n"
                  "    for i in range(len(tifffile.TiffFile(FILE{0}).series)): "
                  "numpy.save(f'out{{i}}.npy', tifffile.imread(FILE, series=i{0}))",
                  flags));
}

void refuse_damage(const ArrayFile& file, std::string_view fault) {
  file.refuse(fmt::format("is a TIFF file that is damaged or cut short: {}", fault),
              "copy or write it again");
}

File::File(ArrayFile file) : file_(std::move(file)), handle_(nullptr, TIFFClose) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, &fault_);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), keep_grave_warning, &fault_);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kLargestPiece);
  // Not mapped, so that a file that shrinks gives an error and no signal. Long plain strips are cut up.
  handle_.reset(TIFFOpenExt(file_.path.c_str(), "rmC", options.get()));
  begin_page(handle_ != nullptr);
}

void File::require(bool has_worked) const {
  if (!fault_.empty()) refuse_damage(file_, fault_);
  if (!has_worked) refuse_damage(file_, "a page cannot be read");
}

void File::begin_page(bool was_found) {
  // libtiff reports a bad value of a tag that does not matter as an error too, and goes on.
  if (was_found && fault_.find("Bad value") != std::string::npos &&
      fault_.find("Resolution") != std::string::npos)
    fault_.clear();
  require(was_found);
  decoded_piece_ = -1;
  TIFF* handle = handle_.get();
  if (short_tag(handle, TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
      short_tag(handle, TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR) {
    TIFFSetField(handle, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
  }
}

bool File::go_to_next_page() {
  if (TIFFLastDirectory(handle_.get()) != 0) return false;
  begin_page(TIFFReadDirectory(handle_.get()) != 0);
  return true;
}

void File::go_to(std::uint64_t address) {
  if (address != this->address()) begin_page(TIFFSetSubDirectory(handle_.get(), address) != 0);
}

std::uint64_t File::address() const { return TIFFCurrentDirOffset(handle_.get()); }

std::string File::description() const {
  const char* text = tag<const char*>(handle_.get(), TIFFTAG_IMAGEDESCRIPTION);
  return text == nullptr ? "" : text;
}

std::string File::text_tag(std::uint32_t number) const {
  const std::span<const char> text = private_tag<char>(handle_.get(), number, TIFF_ASCII);
  return {text.begin(), std::ranges::find(text, '\0')};
}

std::vector<double> File::numbers_tag(std::uint32_t number) const {
  const std::span<const double> numbers = private_tag<double>(handle_.get(), number, TIFF_DOUBLE);
  return {numbers.begin(), numbers.end()};
}

int File::orientation() const { return short_tag(handle_.get(), TIFFTAG_ORIENTATION); }

bool File::is_thumbnail() const {
  return (long_tag(handle_.get(), TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0;
}

bool File::is_mask() const {
  return (long_tag(handle_.get(), TIFFTAG_SUBFILETYPE) & FILETYPE_MASK) != 0 ||
         short_tag(handle_.get(), TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MASK;
}

bool File::is_big_endian() const { return TIFFIsBigEndian(handle_.get()) != 0; }

bool File::is_compressed() const { return short_tag(handle_.get(), TIFFTAG_COMPRESSION) != COMPRESSION_NONE; }

PageFormat File::format() const {
  TIFF* handle = handle_.get();
  // These say in private tags how their planes lie.
  for (const auto& [number, name] : {std::pair{34412U, "Zeiss LSM"}, std::pair{33629U, "MetaMorph STK"}}) {
    if (TIFFFindField(handle, number, TIFF_ANY) != nullptr)
      refuse_kind(file_, fmt::format("is a {} file, whose axes cannot be read", name));
  }
  if (long_tag(handle, TIFFTAG_IMAGEDEPTH) > 1) refuse_kind(file_, "has pages that are volumes themselves");
  if (const int method = short_tag(handle, TIFFTAG_COMPRESSION); TIFFIsCODECConfigured(method) == 0)
    refuse_kind(file_, fmt::format("is compressed by TIFF's method {}, which this libtiff lacks", method));
  PageFormat format{.height = long_tag(handle, TIFFTAG_IMAGELENGTH),
                    .width = long_tag(handle, TIFFTAG_IMAGEWIDTH),
                    .samples = short_tag(handle, TIFFTAG_SAMPLESPERPIXEL),
                    .bits = short_tag(handle, TIFFTAG_BITSPERSAMPLE),
                    .kind = kind_of_samples(file_, short_tag(handle, TIFFTAG_SAMPLEFORMAT))};
  format.is_planar = format.samples > 1 && short_tag(handle, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const bool is_readable = format.bits % 8 == 0
                               ? format.bits <= 64 && NumberType{format.kind, format.bits / 8}.is_readable()
                               : format.bits < 32 && format.kind == Kind::unsigned_integer;
  if (!is_readable)
    refuse_kind(file_, fmt::format("has samples of an unusual type, with {} bits", format.bits));
  return format;
}

Piece File::piece() const {
  TIFF* handle = handle_.get();
  if (TIFFIsTiled(handle) != 0) {
    return {long_tag(handle, TIFFTAG_TILELENGTH), long_tag(handle, TIFFTAG_TILEWIDTH),
            static_cast<Index>(TIFFTileRowSize64(handle))};
  }
  return {std::min(long_tag(handle, TIFFTAG_ROWSPERSTRIP), long_tag(handle, TIFFTAG_IMAGELENGTH)),
          long_tag(handle, TIFFTAG_IMAGEWIDTH), static_cast<Index>(TIFFScanlineSize64(handle))};
}

// Tiles are padded, but the last strip of a plane is not.
Index File::bytes_of_piece(Index number) const {
  const Piece size = piece();
  const Index height = long_tag(handle_.get(), TIFFTAG_IMAGELENGTH);
  if (TIFFIsTiled(handle_.get()) != 0) return size.rows * size.row_bytes;
  return std::min(size.rows, height - number % ceil_div(height, size.rows) * size.rows) * size.row_bytes;
}

void File::check_pieces(Index file_bytes) const {
  TIFF* handle = handle_.get();
  const PageFormat page = format();
  const Piece size = piece();
  require(page.height > 0 && size.rows > 0 && size.row_bytes > 0);
  if (size.row_bytes != ceil_div(size.columns * page.interleaved() * page.bits, 8))
    refuse_kind(file_, "holds its colours at a lower resolution than its brightness");
  const std::string claim = fmt::format("a page claims {} by {} values", page.height, page.width);
  if (element_count({size.rows, size.row_bytes}) > kLargestPiece)
    refuse_kind(file_, fmt::format("is past the limit of 4 GiB in one strip or tile: {}", claim));
  const Index count = count_of_pieces(handle);
  require(count == element_count({page.planes(), ceil_div(page.height, size.rows),
                                  ceil_div(page.width, size.columns)}));
  const Index ratio = is_compressed() ? best_ratio(short_tag(handle, TIFFTAG_COMPRESSION)) : 1;
  const auto end = static_cast<std::uint64_t>(file_bytes);
  for (std::uint32_t number = 0; number < count; ++number) {
    const std::uint64_t start = TIFFGetStrileOffset(handle, number);
    const std::uint64_t stored = TIFFGetStrileByteCount(handle, number);
    if (start == 0 || start > end || stored > end - start ||
        static_cast<Index>(stored) * ratio < bytes_of_piece(number)) {
      refuse_damage(file_, claim + ", which the file does not hold");
    }
  }
}

std::optional<Index> File::start_of_plain_values() const {
  TIFF* handle = handle_.get();
  if (is_compressed() || TIFFIsTiled(handle) != 0 || format().bits % 8 != 0) return std::nullopt;
  const auto start = static_cast<Index>(TIFFGetStrileOffset(handle, 0));
  Index next = start;
  for (std::uint32_t number = 0; number < count_of_pieces(handle); ++number) {
    if (static_cast<Index>(TIFFGetStrileOffset(handle, number)) != next) return std::nullopt;
    next += bytes_of_piece(number);
  }
  return start;
}

const unsigned char* File::decode(Index plane, Index row, Index column) {
  TIFF* handle = handle_.get();
  const bool is_tiled = TIFFIsTiled(handle) != 0;
  const Index number =
      is_tiled ? TIFFComputeTile(handle, column, row, 0, plane) : TIFFComputeStrip(handle, row, plane);
  if (number == decoded_piece_) return decoded_.get();
  const Index bytes = bytes_of_piece(number);
  if (bytes > decoded_capacity_) {
    decoded_ = std::make_unique_for_overwrite<unsigned char[]>(bytes);
    decoded_capacity_ = bytes;
  }
  decoded_piece_ = -1;
  require((is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(handle, number, decoded_.get(), bytes) ==
          bytes);
  if (is_deflate(short_tag(handle, TIFFTAG_COMPRESSION)) && !has_sound_checksum(handle, number))
    refuse_damage(file_, "compressed values do not match their checksum");
  decoded_piece_ = number;
  return decoded_.get();
}

}  // namespace fp64sim::tiffs
