#include "engine/core/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace fp64sim {
namespace {

// Insertions, deletions, changes and swaps of neighbours, whatever the case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::size_t> table((a.size() + 1) * (b.size() + 1));
  const auto at = [&](std::size_t i, std::size_t j) -> std::size_t& { return table[i * (b.size() + 1) + j]; };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      at(i, j) = i + j;
      if (i == 0 || j == 0) continue;
      at(i, j) = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
      }
    }
  }
  return at(a.size(), b.size());
}

struct Character {
  std::string_view utf8;
  std::string_view name;
  std::string_view hint;
};

constexpr std::string_view kSpace = "type an ordinary space in its place";
constexpr std::string_view kQuote = "type a straight quote, \" or ', in its place";
constexpr std::string_view kMinus = "type - in its place";
constexpr std::string_view kTimes = "type * in its place";

constexpr Character kLookalikes[] = {
    {"\u00A0", "a non-breaking space (U+00A0)", kSpace},
    {"\u202F", "a narrow non-breaking space (U+202F)", kSpace},
    {"\u2009", "a thin space (U+2009)", kSpace},
    {"\u3000", "a wide space (U+3000)", kSpace},
    {"\u200B", "an invisible space (U+200B)", "delete it"},
    {"\uFEFF", "an invisible byte order mark (U+FEFF)", "delete it"},
    {"\u2018", "a curly quote (U+2018)", kQuote},
    {"\u2019", "a curly quote (U+2019)", kQuote},
    {"\u201C", "a curly quote (U+201C)", kQuote},
    {"\u201D", "a curly quote (U+201D)", kQuote},
    {"\u201E", "a curly quote (U+201E)", kQuote},
    {"\u2212", "a Unicode minus sign (U+2212)", kMinus},
    {"\u2010", "a Unicode hyphen (U+2010)", kMinus},
    {"\u2011", "a non-breaking hyphen (U+2011)", kMinus},
    {"\u2013", "an en dash (U+2013)", kMinus},
    {"\u2014", "an em dash (U+2014)", kMinus},
    {"\u00D7", "a multiplication sign (U+00D7)", kTimes},
    {"\u00B7", "a middle dot (U+00B7)", kTimes},
    {"\u2217", "a Unicode asterisk (U+2217)", kTimes},
    {"\u00B2", "a superscript two (U+00B2)", "type ^2 in its place"},
    {"\u00B3", "a superscript three (U+00B3)", "type ^3 in its place"},
    {"\u03C0", "the letter pi (U+03C0)", "type pi in its place"},
    {"\uFF1A", "a full-width colon (U+FF1A)", "type : and a space in its place"},
    {"\uFF0C", "a full-width comma (U+FF0C)", "type , in its place"},
    {"\uFFFD", "a byte that is not UTF-8", "save the file as UTF-8"},
};

}  // namespace

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown = "'";
  for (const char byte : text) {
    if (shown.size() > kLongest && starts_character(byte)) return shown + "...'";
    shown += is_control(byte) ? ' ' : byte;
  }
  return shown + "'";
}

std::string counted(Index count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shape_text(std::span<const Index> shape) {
  std::string text;
  for (const Index length : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", length);
  return "[" + text + "]";
}

std::string listed(std::span<const std::string_view> candidates) {
  std::string text;
  for (const std::string_view each : candidates) text += fmt::format("{}{}", text.empty() ? "" : ", ", each);
  return text;
}

std::string did_you_mean(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr std::size_t kLongestWord = 64;
  if (word.size() > kLongestWord) return "";
  std::size_t too_far = (word.size() + 1) / 3 + 1;
  std::string_view best;
  for (const std::string_view candidate : candidates) {
    if (candidate.size() >= word.size() + too_far) continue;
    if (const std::size_t distance = edit_distance(word, candidate); distance < too_far) {
      too_far = distance;
      best = candidate;
    }
  }
  return best.empty() ? "" : fmt::format("did you mean {}?", in_quotes(best));
}

std::optional<Lookalike> find_lookalike(std::string_view text) {
  std::optional<Lookalike> first;
  for (const Character& each : kLookalikes) {
    const std::size_t offset = text.find(each.utf8);
    if (offset < (first ? first->offset : text.size())) {
      first = Lookalike{offset, fmt::format("there is {} here", each.name), each.hint};
    }
  }
  return first;
}

}  // namespace fp64sim
