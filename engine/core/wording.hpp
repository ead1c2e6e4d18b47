// Pieces of messages for the user.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/core/box.hpp"

namespace fp64sim {

constexpr bool starts_character(char utf8_byte) { return (utf8_byte & 0xC0) != 0x80; }
constexpr bool is_control(char byte) { return (byte & 0xE0) == 0 || byte == 0x7F; }

// The user's text in quotes, on one line, cut short if it is long.
std::string in_quotes(std::string_view text);

std::string counted(Index count, std::string_view noun);           // "1 channel", "3 channels"
std::string shape_text(std::span<const Index> shape);              // "[6, 14, 15]"
std::string listed(std::span<const std::string_view> candidates);  // "a, b, c"

// "did you mean 'steps'?", or nothing if no candidate is close.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> candidates);

// A character that word processors and web pages put in place of a plain one.
struct Lookalike {
  std::size_t offset;
  std::string cause;
  std::string_view hint;
};
std::optional<Lookalike> find_lookalike(std::string_view text);

}  // namespace fp64sim
