#include "engine/core/error.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <system_error>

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

std::string place_text(const Position& where) {
  return where.file ? fmt::format("{}:{}:{}", where.file->name, where.line, where.column) : "";
}

}  // namespace

std::string diagnostic(const Position& where, std::string_view severity, std::string_view cause,
                       std::string_view hint) {
  std::string text = where.file ? place_text(where) + ": " : "";
  text += fmt::format("{}: {}", severity, cause);
  if (where.file) text += excerpt(where);
  if (!hint.empty()) text += fmt::format("\n  {}", hint);
  return text;
}

Error::Error(ErrorKind kind, const std::string& message, Parts parts)
    : std::runtime_error(message), kind_(kind), parts_(std::move(parts)) {}

Error::Error(ErrorKind kind, const std::string& message) : Error(kind, message, Parts{"", message, ""}) {}

Error::Error(ErrorKind kind, const Position& where, std::string_view cause, std::string_view hint)
    : Error(kind, diagnostic(where, kind == ErrorKind::internal ? "internal error" : "error", cause, hint),
            Parts{place_text(where), std::string(cause), std::string(hint)}) {}

ConfigError::ConfigError(const Position& where, std::string_view cause, std::string_view hint)
    : Error(ErrorKind::config, where, cause, hint) {}

ConfigError::ConfigError(std::string_view cause, std::string_view hint)
    : ConfigError(Position(), cause, hint) {}

MachineError::MachineError(std::string_view cause, std::string_view hint)
    : Error(ErrorKind::machine, Position(), cause, hint) {}

Error current_error() try { throw; } catch (const Error& error) {
  return error;
} catch (const std::bad_alloc&) {
  return MachineError("out of memory");
} catch (const std::system_error& error) {
  return MachineError(error.what());
} catch (const std::exception& error) {
  return InternalError(error.what());
}

}  // namespace fp64sim
