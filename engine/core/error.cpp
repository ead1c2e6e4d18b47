#include "engine/core/error.hpp"

#include <fmt/core.h>

namespace fp64sim {

std::string diagnostic(const Position& where, std::string_view severity, std::string_view cause,
                       std::string_view mend) {
  std::string text = where.file ? fmt::format("{}:{}:{}: ", where.file->name, where.line, where.column) : "";
  text += fmt::format("{}: {}", severity, cause);
  if (!mend.empty()) text += fmt::format("\n  {}", mend);
  return text;
}

}  // namespace fp64sim
