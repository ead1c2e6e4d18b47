// YAML as a tree of text in which everything knows its position. Aliases and merge keys are already applied.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"
#include "engine/expr/syntax.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim::yaml {

using NamedArrays = std::map<std::string, Array>;

// A text with the line and column of each of its bytes.
class Document {
 public:
  // Takes UTF-8 or, with its byte order mark, UTF-16.
  explicit Document(const SourceFile& saved, NamedArrays arrays = {});
  const std::string& text() const { return file_->text; }
  char at(std::size_t offset) const { return offset < text().size() ? text()[offset] : '\0'; }
  Position locate(std::size_t offset) const;
  // What `file: NAME` stands for in this text, if not for a file. So an array lives as long as a node names
  // it.
  const NamedArrays& arrays() const { return arrays_; }

 private:
  std::shared_ptr<const SourceFile> file_;
  std::vector<std::pair<int, int>> places_;
  NamedArrays arrays_;
};

struct Node;
using NodePtr = std::shared_ptr<const Node>;  // aliases share nodes

struct Entry {
  NodePtr key;
  NodePtr value;
};

struct Node {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::shared_ptr<const Document> document{};
  std::size_t offset = 0;
  std::string text{};
  std::vector<NodePtr> items{};
  std::vector<Entry> entries{};

  bool is_null() const { return kind == Kind::null; }
  bool is_scalar() const { return kind == Kind::scalar; }
  bool is_list() const { return kind == Kind::list; }
  bool is_map() const { return kind == Kind::map; }
  Position where() const { return document->locate(offset); }
  const Entry* entry(std::string_view key) const;
  const Node* find(std::string_view key) const;  // a key without a value counts as absent

  Syntax expression() const;  // of a scalar, or of a list of them

  // Throws ConfigError. If the text holds a lookalike character, that is the likelier cause, and is named
  // instead.
  [[noreturn]] void fail(std::string_view cause, std::string_view hint = {}) const;
  [[noreturn]] void expected(std::string_view what, std::string_view hint = {}) const;
};

// Parses the document from byte `from` on.
NodePtr parse(const std::shared_ptr<const Document>& document, std::size_t from);

std::string emit(const Node& root);

}  // namespace fp64sim::yaml
