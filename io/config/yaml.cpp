// The tree is built from the parser's events, because yaml-cpp's own accepts repeated keys and cycles,
// ignores merge keys and has no limits.
#include "io/config/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "io/config/yaml_mistakes.hpp"

namespace fp64sim::yaml {
namespace {

// Pairs a map's keys with their values. Its own keys win over merged ones, and earlier merged ones over
// later.
std::vector<Entry> entries_of(const std::vector<NodePtr>& children) {
  std::map<std::string_view, const Node*> keys;
  for (std::size_t i = 0; i < children.size(); i += 2) {
    const Node& key = *children[i];
    if (const auto [first, is_new] = keys.emplace(key.text, &key); !is_new) {
      key.fail(fmt::format("the key {} is repeated; it first stands on line {}", in_quotes(key.text),
                           first->second->where().line),
               "keep one of them; to set a field twice in a step, make 'step' a list of stages");
    }
  }
  std::vector<Entry> entries;
  for (std::size_t i = 0; i + 1 < children.size(); i += 2) {
    const NodePtr& value = children[i + 1];
    if (children[i]->text != "<<") {
      entries.push_back({children[i], value});
      continue;
    }
    for (const NodePtr& merged : value->is_list() ? value->items : std::vector{value}) {
      if (!merged->is_map()) merged->expected("a map to merge, as in <<: *name");
      for (const Entry& entry : merged->entries) {
        if (keys.emplace(entry.key->text, entry.key.get()).second) entries.push_back(entry);
      }
    }
  }
  return entries;
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(std::shared_ptr<const Document> document, std::size_t from)
      : document_(std::move(document)), from_(from) {}

  NodePtr root() const {
    return root_ ? root_ : std::make_shared<Node>(Node{Node::Kind::null, document_, from_});
  }

  void OnDocumentStart(const YAML::Mark&) override { anchors_.clear(); }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Node node = start(Node::Kind::null, mark, "");
    // The mark of a missing value is the next token's, often on another line.
    if (!open_.empty() && open_.back().awaits_value()) node.offset = open_.back().children.back()->offset;
    add({std::make_shared<Node>(std::move(node)), {1, 0, 0}}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node node = start(Node::Kind::scalar, mark, tag);
    node.text = text;
    check_scalar(node, !open_.empty() && open_.back().in_braces);
    add({std::make_shared<Node>(std::move(node)), {1, std::ssize(text), 0}}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const Position where = document_->locate(from_ + mark.pos);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      throw ConfigError(where, "this alias stands inside its own anchor, which is a cycle");
    check_depth(found->second.size.depth, where);
    count(found->second.size, where);
    attach(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    begin(start(Node::Kind::list, mark, tag), anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    begin(start(Node::Kind::map, mark, tag), anchor, style);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

 private:
  struct Size {  // with aliases expanded
    Index nodes;
    Index bytes;
    int depth;
  };
  struct Built {
    NodePtr node;
    Size size;
  };
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    bool in_braces;
    Size size{1, 0, 1};
    std::vector<NodePtr> children{};

    bool awaits_value() const { return node.is_map() && children.size() % 2 == 1; }
  };

  Node start(Node::Kind kind, const YAML::Mark& mark, const std::string& tag) const {
    Node node{kind, document_, from_ + mark.pos};
    const std::string& text = document_->text();
    const auto is_standard = [&](const char* type) {
      return tag == std::string("tag:yaml.org,2002:") + type;
    };
    const bool is_harmless = tag.empty() || tag == "?" || (tag == "!" && document_->at(node.offset) != '!') ||
                             is_standard("str") || is_standard("float") || is_standard("int") ||
                             is_standard("bool") || is_standard("python/tuple");
    if (!is_harmless) {
      node.fail(fmt::format("YAML reads {} as a tag, and a config has no tags", in_quotes(tag)),
                "in an expression write 'not'; from Python, dump plain lists and floats, not NumPy's");
    }
    while (kind == Node::Kind::scalar &&
           (document_->at(node.offset) == '&' || document_->at(node.offset) == '!')) {
      node.offset =
          std::min(text.find_first_not_of(" \t\n", text.find_first_of(" \t\n", node.offset)), text.size());
    }
    return node;
  }

  void check_depth(int more, const Position& where) const {
    if (std::ssize(open_) + more <= limits::kNesting) return;
    throw ConfigError(where, fmt::format("the YAML is nested more than {} deep", limits::kNesting));
  }

  void count(const Size& size, const Position& where) {
    total_.nodes += size.nodes;
    total_.bytes += size.bytes;
    if (total_.nodes <= limits::kNodes && total_.bytes <= 2 * limits::kConfigBytes) return;
    throw ConfigError(where,
                      fmt::format("with its aliases expanded, the config passes the limit of {}",
                                  total_.nodes > limits::kNodes ? fmt::format("{} nodes", limits::kNodes)
                                                                : "2 MiB of text"),
                      "large weights go in a .npy or HDF5 file");
  }

  void begin(Node node, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    check_depth(1, node.where());
    count({1, 0, 0}, node.where());
    open_.push_back({std::move(node), anchor, style == YAML::EmitterStyle::Flow});
  }

  void end() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.node.is_map()) {
      done.node.entries = entries_of(done.children);
    } else {
      done.node.items = std::move(done.children);
      if (done.in_braces) check_commas(done.node);
    }
    attach({std::make_shared<Node>(std::move(done.node)), done.size}, done.anchor);
  }

  void add(const Built& leaf, YAML::anchor_t anchor) {
    count(leaf.size, leaf.node->where());
    attach(leaf, anchor);
  }

  void attach(const Built& built, YAML::anchor_t anchor = YAML::NullAnchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = built;
    if (open_.empty()) {
      if (built.node->is_null()) return;
      if (root_)
        built.node->fail("a second YAML document starts here",
                         "a config is one document: check the indent, and remove any '---' in the middle");
      root_ = built.node;
      return;
    }
    Open& parent = open_.back();
    if (parent.node.is_map() && !parent.awaits_value()) check_key(*built.node);
    parent.children.push_back(built.node);
    parent.size = {parent.size.nodes + built.size.nodes, parent.size.bytes + built.size.bytes,
                   std::max(parent.size.depth, built.size.depth + 1)};
  }

  std::shared_ptr<const Document> document_;
  std::size_t from_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Built> anchors_;
  Size total_{};
  NodePtr root_;
};

void emit(YAML::Emitter& out, const Node& node) {
  if (node.is_null()) {
    out << YAML::Null;
  } else if (node.is_scalar()) {
    out << node.text;
  } else if (node.is_list()) {
    const auto is_short = [](const NodePtr& item) { return item->is_scalar() && item->text.size() < 25; };
    out << (std::all_of(node.items.begin(), node.items.end(), is_short) ? YAML::Flow : YAML::Block)
        << YAML::BeginSeq;
    for (const NodePtr& item : node.items) emit(out, *item);
    out << YAML::EndSeq;
  } else {
    out << YAML::BeginMap;
    for (const auto& [key, value] : node.entries) {
      out << YAML::Key << key->text << YAML::Value;
      emit(out, *value);
    }
    out << YAML::EndMap;
  }
}

}  // namespace

NodePtr parse(const std::shared_ptr<const Document>& document, std::size_t from) {
  check_characters(*document);
  std::istringstream stream(document->text().substr(from));
  TreeBuilder builder(document, from);
  try {
    YAML::Parser parser(stream);
    // At a stray comma the parser finds empty documents without end.
    constexpr int kMostDocuments = 8;
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == kMostDocuments)
        explain_syntax_error(*document, from, "a comma stands outside any [...] or {...}");
    }
  } catch (const YAML::Exception& error) {
    explain_syntax_error(*document, from + std::max(error.mark.pos, 0), error.msg);
  }
  return builder.root();
}

std::string emit(const Node& root) {
  YAML::Emitter out;
  emit(out, root);
  return std::string(out.c_str()) + "\n";
}

}  // namespace fp64sim::yaml
