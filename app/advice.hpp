#pragma once

#include <string>

#include "engine/core/error.hpp"

namespace fp64sim {

// An error's message taken apart, for one that is reported without ending the command.
struct Advice {
  std::string cause;
  std::string mend;
};

inline Advice advice_in(const Error& error) {
  constexpr std::string_view kSeverity = "error: ";
  constexpr std::string_view kBeforeMend = "\n  ";
  std::string_view text = error.what();
  if (text.starts_with(kSeverity)) text.remove_prefix(kSeverity.size());
  const std::size_t end = text.rfind(kBeforeMend);
  return {std::string(text.substr(0, end)),
          end == std::string_view::npos ? "" : std::string(text.substr(end + kBeforeMend.size()))};
}

}  // namespace fp64sim
