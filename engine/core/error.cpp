#include "engine/core/error.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

std::string_view line_of(std::string_view text, int number) {
  for (; number > 1; --number) {
    const std::size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

// The line with a caret under the column. Of a long line, only the part round the caret.
std::string excerpt(const Position& where) {
  constexpr int kWidth = 100;
  const std::string_view line = line_of(where.file->text, where.line);
  if (line.empty()) return "";
  const int length = static_cast<int>(std::count_if(line.begin(), line.end(), starts_character));
  const int first = std::clamp(where.column - kWidth / 2, 1, std::max(length - kWidth + 1, 1));
  std::string shown = first > 1 ? "..." : "";
  const int indent = static_cast<int>(shown.size()) + std::max(where.column - first, 0);
  int column = 0;
  for (const char byte : line) {
    column += starts_character(byte) ? 1 : 0;
    if (column >= first && column < first + kWidth) shown += is_control(byte) ? ' ' : byte;
  }
  if (length >= first + kWidth) shown += "...";
  return fmt::format("\n{:>5} | {}\n{:>5} | {:{}}^", where.line, shown, "", "", indent);
}

}  // namespace

std::string diagnostic(const Position& where, std::string_view severity, std::string_view cause,
                       std::string_view mend) {
  std::string text = where.file ? fmt::format("{}:{}:{}: ", where.file->name, where.line, where.column) : "";
  text += fmt::format("{}: {}", severity, cause);
  if (where.file) text += excerpt(where);
  if (!mend.empty()) text += fmt::format("\n  {}", mend);
  return text;
}

}  // namespace fp64sim
