// A TIFF file's pages, through libtiff, which is kept from printing.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"

struct tiff;

namespace fp64sim::tiffs {

// What all pages of a stack have in common.
struct PageFormat {
  Index height = 0;
  Index width = 0;
  Index samples = 1;
  bool is_planar = false;  // each of several samples has a plane to itself
  int bits = 8;
  NumberType::Kind kind = NumberType::Kind::unsigned_integer;

  bool operator==(const PageFormat&) const = default;
  Index planes() const { return is_planar ? samples : 1; }
  Index interleaved() const { return is_planar ? 1 : samples; }
};

// A page is stored in pieces, strips or tiles, which can only be decoded whole.
struct Piece {
  Index rows = 0;
  Index columns = 0;
  Index row_bytes = 0;
};

// Refuses a file that tifffile would read, and shows how to save each of its images. `flags` are tifffile's.
[[noreturn]] void refuse_kind(const ArrayFile& file, std::string_view predicate, std::string_view flags = {});
[[noreturn]] void refuse_damage(const ArrayFile& file, std::string_view fault);

// Stands at one page at a time. Throws ConfigError for whatever is wrong with it.
class File {
 public:
  explicit File(ArrayFile file);
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  bool go_to_next_page();  // false at the last
  void go_to(std::uint64_t address);
  std::uint64_t address() const;

  std::string description() const;
  std::string text_tag(std::uint32_t number) const;  // these two are empty if the page lacks the tag
  std::vector<double> numbers_tag(std::uint32_t number) const;
  int orientation() const;
  bool is_thumbnail() const;
  bool is_mask() const;
  bool is_big_endian() const;
  PageFormat format() const;
  Piece piece() const;
  void check_pieces(Index file_bytes) const;
  std::optional<Index> start_of_plain_values() const;  // if they lie in one stretch, not compressed

  // The piece that begins at this row and column. It stays valid until the next call.
  const unsigned char* decode(Index plane, Index row, Index column);

 private:
  void begin_page(bool was_found);
  void require(bool has_worked) const;
  bool is_compressed() const;
  Index bytes_of_piece(Index number) const;  // once decoded

  ArrayFile file_;
  std::string fault_;  // libtiff's first complaint
  std::unique_ptr<tiff, void (*)(tiff*)> handle_;
  std::unique_ptr<unsigned char[]> decoded_;
  Index decoded_capacity_ = 0;
  Index decoded_piece_ = -1;
};

}  // namespace fp64sim::tiffs
