// A CSV file's text, as rows of cells.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::delimited {

inline constexpr Index kMostRows = 5'000'000;  // of any table
inline constexpr Index kMostBytes = Index{1} << 29;
inline constexpr std::size_t kLongestLine = 1 << 20;

// The bytes of a file that holds text. None for any other, which `open_array` can read or refuse.
std::optional<std::string> bytes_if_text(const ArrayFile& file);

// From UTF-16, UTF-8 or else Latin-1, without a byte order mark.
std::string decoded(const ArrayFile& file, std::string bytes);

struct Row {
  std::string_view text;  // a quoted cell may take it over several lines
  int line = 0;
  bool is_comment = false;
};

std::vector<Row> rows_of(const ArrayFile& file, std::string_view text);  // but for the blank ones

// Without their quotes, and with no blanks at their ends. The separator ' ' stands for any run of blanks.
using Cells = std::vector<std::string>;
void split(std::string_view row, char separator, Cells& cells);

std::size_t filled_width(const Cells& cells);  // up to the last that is not empty

[[noreturn]] void refuse_line(const ArrayFile& file, int line, std::string_view cause,
                              std::string_view hint = {});

}  // namespace fp64sim::delimited
