#include "io/arrays/tiff/tiff_layout.hpp"

#include <fmt/core.h>
#include <tiff.h>

#include <algorithm>
#include <vector>

#include "engine/core/wording.hpp"

namespace fp64sim::tiffs {
namespace {

constexpr Index kAlignment = 64;

std::string little_endian(Index value, Index bytes) {
  std::string text;
  for (Index i = 0; i < bytes; ++i) text += static_cast<char>(value >> 8 * i);
  return text;
}

struct Entry {
  int tag;
  TIFFDataType type;
  Index count;
  std::string bytes;
};

Entry numbers(int tag, TIFFDataType type, Index value, Index count = 1) {
  const Index bytes = type == TIFF_SHORT ? 2 : (type == TIFF_LONG ? 4 : 8);
  Entry entry{tag, type, count, {}};
  for (Index i = 0; i < count; ++i) entry.bytes += little_endian(value, bytes);
  return entry;
}

struct Pages {
  Index count;
  Index height;
  Index width;
  Index samples;
  Index value_bytes;
  std::string description;

  Index bytes_of_one() const { return height * width * samples * value_bytes; }
};

// The description is tifffile's, so that it gives the array back in this shape.
Pages pages_of(const Extents& shape, Channels channels, int value_bytes, bool has_times) {
  const std::string_view own =
      channels == Channels::none ? "ZYX" : (channels == Channels::first ? "CZYX" : "ZYXS");
  std::string letters = std::string(shape.size(), 'Q').append(own).substr(own.size());
  if (has_times) letters[0] = 'T';
  const auto length = [&](char letter) {
    return letters.find(letter) == std::string::npos ? 1 : shape[letters.find(letter)];
  };
  std::string description = fmt::format(R"({{"shape": {}, "axes": "{}"}})", shape_text(shape), letters);
  description += '\0';
  return {length('T') * length('C') * length('Z'),
          length('Y'),
          length('X'),
          length('S'),
          value_bytes,
          description};
}

// By rising tag.
std::vector<Entry> entries_of(const Pages& pages, Index page, Index first_byte, bool is_big) {
  const TIFFDataType address = is_big ? TIFF_LONG8 : TIFF_LONG;
  std::vector entries{numbers(TIFFTAG_IMAGEWIDTH, TIFF_LONG, pages.width),
                      numbers(TIFFTAG_IMAGELENGTH, TIFF_LONG, pages.height),
                      numbers(TIFFTAG_BITSPERSAMPLE, TIFF_SHORT, 8 * pages.value_bytes, pages.samples),
                      numbers(TIFFTAG_COMPRESSION, TIFF_SHORT, COMPRESSION_NONE),
                      numbers(TIFFTAG_PHOTOMETRIC, TIFF_SHORT, PHOTOMETRIC_MINISBLACK),
                      numbers(TIFFTAG_STRIPOFFSETS, address, first_byte + page * pages.bytes_of_one()),
                      numbers(TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, pages.samples),
                      numbers(TIFFTAG_ROWSPERSTRIP, TIFF_LONG, pages.height),
                      numbers(TIFFTAG_STRIPBYTECOUNTS, address, pages.bytes_of_one()),
                      numbers(TIFFTAG_PLANARCONFIG, TIFF_SHORT, PLANARCONFIG_CONTIG),
                      numbers(TIFFTAG_SAMPLEFORMAT, TIFF_SHORT, SAMPLEFORMAT_IEEEFP, pages.samples)};
  if (page == 0)
    entries.push_back(
        {TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, std::ssize(pages.description), pages.description});
  if (pages.samples > 1)
    entries.push_back(numbers(TIFFTAG_EXTRASAMPLES, TIFF_SHORT, EXTRASAMPLE_UNSPECIFIED, pages.samples - 1));
  std::ranges::sort(entries, {}, &Entry::tag);
  return entries;
}

// Each page has a directory, then the values that are too long for their entries.
std::string directories(const Pages& pages, Index first_byte, bool is_big) {
  const Index word = is_big ? 8 : 4;
  std::string head = "II" + little_endian(is_big ? TIFF_VERSION_BIG : TIFF_VERSION_CLASSIC, 2);
  if (is_big) head += little_endian(word, 4);
  head += little_endian(2 * word, word);
  for (Index page = 0; page < pages.count; ++page) {
    const std::vector<Entry> entries = entries_of(pages, page, first_byte, is_big);
    head += little_endian(std::ssize(entries), is_big ? 8 : 2);
    const Index end = std::ssize(head) + std::ssize(entries) * (4 + 2 * word) + word;
    std::string long_values;
    for (const Entry& entry : entries) {
      std::string value = entry.bytes;
      if (std::ssize(value) > word) {
        value = little_endian(end + std::ssize(long_values), word);
        long_values += entry.bytes + std::string(entry.bytes.size() % 2, '\0');
      }
      value.resize(word);
      head += little_endian(entry.tag, 2) + little_endian(entry.type, 2) + little_endian(entry.count, word) +
              value;
    }
    head += little_endian(page + 1 < pages.count ? end + std::ssize(long_values) : 0, word) + long_values;
  }
  head.resize(round_up(std::ssize(head), kAlignment));
  return head;
}

}  // namespace

std::string head_of_stack(const Extents& shape, Channels channels, int value_bytes, bool has_times) {
  const Pages pages = pages_of(shape, channels, value_bytes, has_times);
  const Index classic_bytes = std::ssize(directories(pages, 0, false)) + pages.count * pages.bytes_of_one();
  const bool is_big = classic_bytes >= Index{1} << 32;
  return directories(pages, std::ssize(directories(pages, 0, is_big)), is_big);
}

}  // namespace fp64sim::tiffs
