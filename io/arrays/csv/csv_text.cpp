#include "io/arrays/csv/csv_text.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <boost/token_functions.hpp>
#include <cerrno>
#include <fstream>
#include <utility>

#include "engine/core/wording.hpp"

namespace fp64sim::delimited {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\x1a";  // DOS ends a file with the last
constexpr Index kRowsBesidesData = 10'000;
constexpr int kMostLinesOfACell = 8;

const char* utf16_kind(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
  const auto is_letter = [&](std::size_t at) { return bytes[at] != 0 && bytes[at + 1] == 0; };
  return bytes.size() >= 8 && is_letter(0) && is_letter(2) && is_letter(4) && is_letter(6) ? "UTF-16LE"
                                                                                           : nullptr;
}

std::optional<std::string> converted(std::string& bytes, const char* encoding, std::size_t room) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  std::string text(room, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  const bool has_failed = iconv(converter, &in, &in_left, &out, &room) == static_cast<std::size_t>(-1);
  if (has_failed && errno == EBADF)
    throw MachineError(fmt::format("the C library cannot convert {}", encoding), "save the table as UTF-8");
  iconv_close(converter);
  text.resize(text.size() - room);
  return has_failed ? std::nullopt : std::optional(std::move(text));
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    while (!text.empty() && kBlanks.find(text.front()) != kBlanks.npos) text.remove_prefix(1);
    while (!text.empty() && kBlanks.find(text.back()) != kBlanks.npos) text.remove_suffix(1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

// A spreadsheet's errors, such as #N/A, #DIV/0! and ########, are missing values and no comments.
bool is_comment(std::string_view line) {
  if (line.starts_with("%") || line.starts_with("//")) return true;
  if (!line.starts_with('#')) return false;
  const std::string_view cell = line.substr(0, line.find_first_of(",;\t|"));
  if (cell.size() < 3 || cell.size() == line.size()) return true;
  return cell.find_first_not_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?") != cell.npos ||
         !(cell.starts_with("#N") || cell.ends_with('!') || cell.ends_with('?') || cell.ends_with('#'));
}

std::string_view without_remark(std::string_view line) {
  const std::size_t mark = line.find(" #");
  if (mark == line.npos || line.find('"') != line.npos) return line;
  const std::string_view before = trimmed(line.substr(0, mark));
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const bool is_data =
      !before.empty() && is_digit(before.back()) &&
      (is_digit(before[0]) || before[0] == '-' || before[0] == '.' || before.starts_with("\u2212"));
  return is_data ? before : line;
}

std::size_t end_of_line(std::string_view text, std::size_t from) {
  while (from < text.size() && text[from] != '\n' && text[from] != '\r') ++from;
  return from;
}

// Python on Windows may end a line with \r\r\n.
std::size_t next_line(std::string_view text, std::size_t end) {
  const std::string_view rest = text.substr(end);
  return end + (rest.starts_with("\r\r\n") ? 3 : (rest.starts_with("\r\n") ? 2 : 1));
}

bool has_open_quote(std::string_view text) { return std::ranges::count(text, '"') % 2 == 1; }

// Not as the inches in 2" pipe.
bool opens_a_cell(std::string_view line) {
  if (!has_open_quote(line)) return false;
  const std::size_t quote = line.rfind('"');
  return quote == 0 || std::string_view(",;\t|").find(line[quote - 1]) != line.npos;
}

}  // namespace

std::optional<std::string> bytes_if_text(const ArrayFile& file) {
  std::error_code error;
  if (file.in_memory || !std::filesystem::is_regular_file(file.path, error)) return std::nullopt;
  std::ifstream stream(file.path, std::ios::binary);
  std::string bytes(512, '\0');
  bytes.resize(stream.read(bytes.data(), std::ssize(bytes)).gcount());
  const auto is_binary = [](char c) { return is_control(c) && kBlanks.find(c) == kBlanks.npos; };
  const std::size_t padding = bytes.size() - (bytes.find_last_not_of('\0') + 1);
  if (padding == bytes.size() || bytes.starts_with("version https://git-lfs") ||
      bytes.starts_with("MATLAB") || bytes.starts_with("\x89HDF") ||
      (utf16_kind(bytes) == nullptr &&
       std::ranges::any_of(bytes.substr(0, bytes.size() - padding), is_binary)))
    return std::nullopt;
  const auto size = static_cast<Index>(std::filesystem::file_size(file.path, error));
  if (size > kMostBytes) {
    file.refuse(fmt::format("has {} bytes; the limit for a table's text is 512 MiB", size),
                "keep only the columns and rows that the table needs");
  }
  bytes.resize(std::max<Index>(size, 0));
  stream.clear();
  if (!stream.seekg(0).read(bytes.data(), size)) file.refuse("cannot be read to its end");
  return bytes;
}

std::string decoded(const ArrayFile& file, std::string bytes) {
  if (const char* kind = utf16_kind(bytes)) {
    std::optional<std::string> text = converted(bytes, kind, 2 * bytes.size());
    if (!text) file.refuse("begins as UTF-16, but is damaged or cut short", "save it again");
    bytes = std::move(*text);
  } else if (std::ranges::any_of(bytes, [](char c) { return (c & 0x80) != 0; }) &&
             !converted(bytes, "UTF-8", bytes.size())) {
    const std::size_t mark = bytes.starts_with("\uFEFF") ? 3 : 0;
    bytes = converted(bytes.erase(0, mark), "ISO-8859-1", 2 * bytes.size()).value();
  }
  if (bytes.starts_with("\uFEFF")) bytes.erase(0, 3);
  return bytes;
}

std::vector<Row> rows_of(const ArrayFile& file, std::string_view text) {
  std::vector<Row> rows;
  int line = 1;
  for (std::size_t begin = 0; begin < text.size(); ++line) {
    std::size_t end = end_of_line(text, begin);
    const int first_line = line;
    const std::string_view own = text.substr(begin, end - begin), bare = trimmed(own);
    if (own.size() > kLongestLine) refuse_line(file, line, "this line is longer than the limit of 1 MiB");
    if (own.find('\0') != own.npos)
      refuse_line(file, line, "this line holds bytes that are not text", "the file may have been cut short");
    const bool is_remark = is_comment(bare);
    if (!is_remark && opens_a_cell(own)) {
      do {
        if (++line - first_line == kMostLinesOfACell || next_line(text, end) >= text.size())
          refuse_line(file, first_line, "a quote opens a cell here, and is never closed");
        end = end_of_line(text, next_line(text, end));
      } while (has_open_quote(text.substr(begin, end - begin)));
    }
    if (!bare.empty())
      rows.push_back(
          {is_remark ? bare : without_remark(text.substr(begin, end - begin)), first_line, is_remark});
    if (std::ssize(rows) > kMostRows + kRowsBesidesData)
      file.refuse(fmt::format("has more rows than the limit of {}", kMostRows));
    begin = next_line(text, end);
  }
  return rows;
}

void split(std::string_view row, char separator, Cells& cells) {
  const bool is_blank = separator == ' ';
  boost::escaped_list_separator<char> next_cell("", is_blank ? " \t" : std::string(1, separator), "\"");
  cells.clear();
  const char* const end = row.data() + row.size();
  std::string cell;
  for (const char* at = row.data(); next_cell(at, end, cell);) {
    const std::string_view bare = trimmed(cell);
    if (!is_blank || !bare.empty()) cells.emplace_back(bare);
  }
}

std::size_t filled_width(const Cells& cells) {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

void refuse_line(const ArrayFile& file, int line, std::string_view cause, std::string_view hint) {
  throw ConfigError(file.where, fmt::format("'{}', line {}: {}", file.path.string(), line, cause), hint);
}

}  // namespace fp64sim::delimited
