#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "engine/core/wording.hpp"
#include "io/config/yaml.hpp"

namespace fp64sim::yaml {
namespace {

// With Unix line ends and no byte order mark. A byte that is not valid becomes U+FFFD, harmless in a comment.
std::string as_utf8(std::string bytes) {
  const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  iconv_t converter = iconv_open("UTF-8", is_wide ? "UTF-16" : "UTF-8");
  std::string text(3 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  while (iconv(converter, &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1)) {
    if (errno == EBADF) throw MachineError("the C library cannot convert UTF-16", "save the config as UTF-8");
    const std::size_t skipped = std::min<std::size_t>(is_wide ? 2 : 1, in_left);
    in += skipped;
    in_left -= skipped;
    out = std::copy_n("\uFFFD", 3, out);
    out_left -= 3;
  }
  iconv_close(converter);
  std::string result;
  for (const char* c = text.data() + (text.starts_with("\uFEFF") ? 3 : 0); c < out; ++c) {
    if (*c != '\r' || c[1] != '\n') result += *c == '\r' ? '\n' : *c;
  }
  return result;
}

bool is_blank(char c) { return std::isspace(static_cast<unsigned char>(c)) != 0; }

// Where each byte of a scalar's text stands in the document, and its end. Quotes, folding and indents only
// add to the text, so its bytes are found in order; after an escape the positions are near, not exact.
std::vector<std::size_t> offsets_of(const Node& scalar) {
  const Document& document = *scalar.document;
  std::size_t at = scalar.offset;
  if (document.at(at) == '|' || document.at(at) == '>') at = document.text().find('\n', at);
  at = std::min(at, document.text().size());
  if (document.at(at) == '"' || document.at(at) == '\'') ++at;
  std::vector<std::size_t> offsets;
  for (const char byte : scalar.text) {
    while (!is_blank(byte) && is_blank(document.at(at))) ++at;
    offsets.push_back(at);
    if (!is_blank(byte) && at < document.text().size()) at += document.at(at) == '\\' ? 2 : 1;
  }
  offsets.push_back(at);
  return offsets;
}

}  // namespace

Document::Document(const SourceFile& saved, NamedArrays arrays)
    : file_(std::make_shared<SourceFile>(SourceFile{saved.name, as_utf8(saved.text)})),
      arrays_(std::move(arrays)) {
  int line = 1;
  int column = 0;
  places_.reserve(text().size() + 1);
  for (const char byte : text()) {
    column += starts_character(byte) ? 1 : 0;
    places_.emplace_back(line, column);
    if (byte != '\n') continue;
    ++line;
    column = 0;
  }
  places_.push_back(text().ends_with('\n') ? places_.back() : std::pair(line, column + 1));
}

Position Document::locate(std::size_t offset) const {
  const auto [line, column] = places_[std::min(offset, text().size())];
  return {file_, line, column};
}

const Entry* Node::entry(std::string_view key) const {
  for (const Entry& each : entries) {
    if (each.key->text == key) return &each;
  }
  return nullptr;
}

const Node* Node::find(std::string_view key) const {
  const Entry* found = entry(key);
  return found == nullptr || found->value->is_null() ? nullptr : found->value.get();
}

Syntax Node::expression() const {
  if (is_scalar()) {
    const std::vector<std::size_t> offsets = offsets_of(*this);
    return parse_expression(text, [&](std::size_t byte) { return document->locate(offsets[byte]); });
  }
  if (!is_list() || items.empty()) expected("a number or an expression");
  Syntax list{.kind = Syntax::Kind::list, .where = where()};
  for (const NodePtr& item : items) {
    if (!item->is_scalar()) item->expected("a number or an expression, for one channel");
    list.operands.push_back(item->expression());
  }
  return list;
}

void Node::fail(std::string_view cause, std::string_view hint) const {
  if (const auto lookalike = find_lookalike(text)) {
    throw ConfigError(document->locate(offsets_of(*this)[lookalike->offset]), lookalike->cause,
                      lookalike->hint);
  }
  throw ConfigError(where(), cause, hint);
}

void Node::expected(std::string_view what, std::string_view hint) const {
  std::string found = "nothing";
  if (is_scalar()) found = in_quotes(text);
  if (is_list()) found = items.empty() ? "an empty list" : fmt::format("a list of {}", items.size());
  if (is_map())
    found = entries.empty() ? "an empty map" : "a map with the key " + in_quotes(entries[0].key->text);
  if (hint.empty() && text.find(':') != std::string::npos) hint = "a key needs a space after its colon";
  if (hint.empty() && text.find('=') != std::string::npos) hint = "write 'key: value', not 'key = value'";
  fail(fmt::format("expected {}, but found {}", what, found), hint);
}

}  // namespace fp64sim::yaml
