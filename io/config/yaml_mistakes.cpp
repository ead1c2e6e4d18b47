#include "io/config/yaml_mistakes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"

namespace fp64sim::yaml {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool follows_tight_comma(const Node& scalar) {
  const Document& document = *scalar.document;
  const std::size_t at = scalar.offset;
  return is_digit(document.at(at)) && document.at(at - 1) == ',' && is_digit(document.at(at - 2));
}

// Whether the first ends in a whole number, as 2*0 does but x1, 0.5 and 1e-3 do not, and the second starts
// with one.
bool may_be_one_number(const Node& first, const Node& second) {
  if (!first.is_scalar() || !second.is_scalar() || !follows_tight_comma(second)) return false;
  constexpr std::string_view kDigits = "0123456789";
  const std::string lead = "  " + first.text.substr(0, first.text.find_last_not_of(kDigits) + 1);
  const char last = lead.back();
  const bool in_exponent = (last == '-' || last == '+') && (lead[lead.size() - 2] | 0x20) == 'e';
  const std::size_t rest = second.text.find_first_not_of(kDigits);
  return last != '.' && !is_name(std::string{'_', last}) && !in_exponent &&
         (rest == kNone || second.text[rest] != '.');
}

// As in -0,5 and 1,05, since no list has -0 or 05 for an item.
bool must_be_one_number(const Node& first, const Node& second) {
  const auto has_leading_zero = [](const std::string& text) { return text[0] == '0' && is_digit(text[1]); };
  return has_leading_zero(second.text) ? !has_leading_zero(first.text)
                                       : first.text == "-0" && second.text != "0";
}

[[noreturn]] void refuse_decimal_comma(const Node& fraction) {
  throw ConfigError(
      fraction.document->locate(fraction.offset - 1),
      "this looks like a decimal comma, or one between thousands",
      "write numbers as 0.5 and 10000; if it separates two items of a list, put a space after it");
}

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  const char quote = text[opening];
  for (std::size_t at = opening + 1; at < text.size(); ++at) {
    const bool escapes = quote == '"' ? text[at] == '\\' : text.substr(at, 2) == "''";
    if (!escapes && text[at] == quote) return at;
    if (escapes) ++at;
  }
  return kNone;
}

[[noreturn]] void refuse_open_quote(const Document& document, std::size_t opening) {
  const std::string_view rest = std::string_view(document.text()).substr(opening);
  if (const auto lookalike = find_lookalike(rest.substr(0, rest.find('\n')))) {
    throw ConfigError(document.locate(opening + lookalike->offset), lookalike->cause, lookalike->hint);
  }
  throw ConfigError(document.locate(opening), "this quote is never closed",
                    fmt::format("add the closing {} on this line", document.at(opening)));
}

// Reads the text up to the end of the line of `offset` as a person would, for what was opened and not closed.
void refuse_what_is_open(const Document& document, std::size_t offset) {
  const std::string_view text =
      std::string_view(document.text()).substr(0, document.text().find('\n', offset));
  std::vector<std::size_t> brackets;
  for (std::size_t at = 0; at < text.size(); at = std::min(at, text.size()) + 1) {
    const char c = text[at];
    const char before = at == 0 ? '\n' : text[at - 1];
    const bool starts_word = std::string_view(" \t\n[{,:").find(before) != kNone;
    if (c == '#' && starts_word) {
      at = text.find('\n', at);
    } else if ((c == '"' || c == '\'') && starts_word) {
      const std::size_t closing = closing_quote(text, at);
      if (closing == kNone || closing > text.find('\n', at)) refuse_open_quote(document, at);
      at = closing;
    } else if (c == '[' || c == '{') {
      brackets.push_back(at);
    } else if ((c == ']' || c == '}') && !brackets.empty()) {
      if (text[brackets.back()] != (c == ']' ? '[' : '{')) break;
      brackets.pop_back();
    }
  }
  if (brackets.empty()) return;
  const char opening = text[brackets.back()];
  throw ConfigError(
      document.locate(brackets.back()),
      fmt::format("this '{}' is not closed, or a comma is missing, by line {}", opening,
                  document.locate(offset).line),
      fmt::format("separate the items with commas, and end with '{}'", opening == '[' ? ']' : '}'));
}

}  // namespace

void check_characters(const Document& document) {
  const std::string& text = document.text();
  const auto found =
      std::find_if(text.begin(), text.end(), [](char c) { return is_control(c) && c != '\n' && c != '\t'; });
  if (found == text.end()) return;
  throw ConfigError(
      document.locate(found - text.begin()),
      fmt::format("there is a control character (byte {}) here, so this is not a text file in UTF-8",
                  int{*found}),
      "a config is YAML text; save it as UTF-8");
}

void check_scalar(const Node& scalar, bool in_braces) {
  const Document& document = *scalar.document;
  const char first = document.at(scalar.offset);
  if (first == '"' || first == '\'') {
    if (closing_quote(document.text(), scalar.offset) == kNone) refuse_open_quote(document, scalar.offset);
    return;
  }
  const std::string& text = scalar.text;
  if (!in_braces || document.text().compare(scalar.offset, text.size(), text) != 0) return;
  const std::size_t end = document.text().find_first_not_of(' ', scalar.offset + text.size());
  const bool is_open = std::count(text.begin(), text.end(), '(') > std::count(text.begin(), text.end(), ')');
  if (document.at(end) == '[' || (document.at(end) == ',' && is_open)) {
    const bool lacks_space = text.ends_with(':');
    if (lacks_space) scalar.fail("a key needs a space after its colon");
    throw ConfigError(
        document.locate(end),
        fmt::format("inside {{...}} or [...], YAML splits an expression at this '{}'", document.at(end)),
        "quote the expression, as in {u: \"max(u[x+1], 0)\"}");
  }
}

void check_key(const Node& key) {
  if (!key.is_scalar()) key.expected("a name as the key");
  if (follows_tight_comma(key)) refuse_decimal_comma(key);
}

void explain_syntax_error(const Document& document, std::size_t offset, std::string_view message) {
  const std::string_view text = document.text();
  offset = std::min(offset, text.size());
  const std::size_t start = text.substr(0, offset).rfind('\n') + 1;
  const std::string_view line = text.substr(start, text.find('\n', start) - start);
  if (const std::size_t tab = line.find('\t'); tab < line.find_first_not_of(" \t-")) {
    throw ConfigError(document.locate(start + tab),
                      "this line is indented with a tab, which YAML does not allow", "indent with spaces");
  }
  if (line.starts_with("```")) {
    throw ConfigError(document.locate(start), "this line is Markdown's code fence, not YAML",
                      "delete each line that starts with ```");
  }
  // The parser often stumbles one line after the mistake.
  const std::size_t previous = start < 2 ? 0 : text.rfind('\n', start - 2) + 1;
  for (const std::size_t from : {start, previous}) {
    const std::string_view code = text.substr(from, text.find_first_of("#\n", from) - from);
    if (const auto lookalike = find_lookalike(code)) {
      throw ConfigError(document.locate(from + lookalike->offset), lookalike->cause, lookalike->hint);
    }
  }
  const Position where = document.locate(offset);
  const std::string cause = fmt::format("this is not valid YAML: {}", message);
  if (message.find("escape") != kNone || message.find("hex") != kNone) {
    throw ConfigError(where, cause, "inside \"...\" a backslash starts an escape; separate folders with /");
  }
  if (message.find("anchor") != kNone || message.find("alias") != kNone) {
    throw ConfigError(where, cause, "a value that starts with * refers to an anchor, &name, further up");
  }
  refuse_what_is_open(document, offset);
  throw ConfigError(
      where, cause,
      "check this line and the one before: keys beside each other need the same indent, and each "
      "a colon and a space");
}

// [0,5] and [1,2,1, 2,4,2] are taken as they stand. But where the commas without a space only ever join two
// items, and each pair reads as one number, the writer has used two kinds of comma.
void check_commas(const Node& list) {
  const Node* first_fraction = nullptr;
  bool has_spaced_comma = false;
  bool only_joins_numbers = true;
  bool after_tight = false;
  for (std::size_t i = 1; i < list.items.size(); ++i) {
    const Node& before = *list.items[i - 1];
    const Node& item = *list.items[i];
    const bool tight = item.document->at(item.offset - 1) == ',';
    has_spaced_comma |= !tight;
    if (tight && may_be_one_number(before, item)) {
      if (must_be_one_number(before, item)) refuse_decimal_comma(item);
      if (first_fraction == nullptr) first_fraction = &item;
      only_joins_numbers &= !after_tight;
    } else if (tight) {
      only_joins_numbers = false;
    }
    after_tight = tight;
  }
  if (first_fraction != nullptr && has_spaced_comma && only_joins_numbers)
    refuse_decimal_comma(*first_fraction);
}

}  // namespace fp64sim::yaml
