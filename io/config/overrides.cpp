#include "io/config/overrides.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "io/config/section.hpp"

namespace fp64sim {
namespace {

using yaml::Node;
using yaml::NodePtr;

Words keys_of(const Node& map) {
  Words keys;
  keys.reserve(map.entries.size());
  for (const yaml::Entry& entry : map.entries) keys.push_back(entry.key->text);
  return keys;
}

class Override {
 public:
  Override(const std::string& assignment, const yaml::NamedArrays& arrays) {
    const auto document = std::make_shared<const yaml::Document>(SourceFile{"--set", assignment}, arrays);
    const std::string& text = document->text();
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) {
      throw ConfigError(document->locate(text.size()), "there is no '=' here",
                        "write KEY=VALUE, as in time.steps=100");
    }
    for (std::size_t start = 0; start <= equals; start += path_.back()->text.size() + 1) {
      const std::size_t end = std::min(text.find('.', start), equals);
      path_.push_back(
          std::make_shared<Node>(Node{Node::Kind::scalar, document, start, text.substr(start, end - start)}));
      if (end == start) path_.back()->fail("a key is missing here", "write KEY=VALUE, as in time.steps=100");
      if (path_.size() > limits::kNesting) {
        path_.back()->fail(fmt::format("this key is nested more than {} deep", limits::kNesting));
      }
    }
    if (text.find_first_not_of(" \t\n", equals + 1) != std::string::npos)
      value_ = yaml::parse(document, equals + 1);
  }

  NodePtr applied_to(const NodePtr& root) const { return value_ ? applied(root, 0) : removed(root, 0); }

 private:
  NodePtr applied(const NodePtr& old, std::size_t depth) const {
    if (depth == path_.size()) return value_;
    const Node& key = *path_[depth];
    const auto node = std::make_shared<Node>(container(old, depth));
    if (node->is_list()) {
      NodePtr& item = node->items[item_number(*node, key)];
      item = applied(item, depth + 1);
      return node;
    }
    require_map(*node, depth);
    std::erase_if(node->entries,
                  [&](const yaml::Entry& entry) { return entry.key->text == replaced_key(depth); });
    for (yaml::Entry& entry : node->entries) {
      if (entry.key->text != key.text) continue;
      entry.value = applied(entry.value, depth + 1);
      return node;
    }
    if (under("params", depth, 1)) {
      key.fail(fmt::format("the config has no param {}", in_quotes(key.text)),
               did_you_mean(key.text, keys_of(*node)));
    }
    node->entries.push_back({path_[depth], applied(nullptr, depth + 1)});
    return node;
  }

  // The other way to say what the key at `depth` says, or nothing.
  std::optional<std::string_view> replaced_key(std::size_t depth) const {
    const std::string& key = path_[depth]->text;
    if (under("time", depth, 1) && (key == "steps" || key == "end")) return key == "end" ? "steps" : "end";
    const bool records = under("monitors", depth, 1) || under("probes", depth, 2) ||
                         under("profiles", depth, 2) || under("snapshots", depth, 1) ||
                         under("images", depth, 1) || under("checkpoint", depth, 1) ||
                         (depth > 2 && path_[0]->text == "fields" && path_[depth - 1]->text == "frames");
    if (records && (key == "every" || key == "every_time")) return key == "every" ? "every_time" : "every";
    return std::nullopt;
  }

  // Null for the value that goes.
  NodePtr removed(const NodePtr& old, std::size_t depth) const {
    if (depth == path_.size()) return nullptr;
    const Node& key = *path_[depth];
    const auto node = std::make_shared<Node>(container(old, depth));
    if (node->is_list()) {
      NodePtr& item = node->items[item_number(*node, key)];
      item = removed(item, depth + 1);
      std::erase(node->items, nullptr);
      return node;
    }
    require_map(*node, depth);
    if (node->entry(key.text) == nullptr) {
      refuse_if_misspelt(*node, depth);
      return old;
    }
    for (yaml::Entry& entry : node->entries) {
      if (entry.key->text == key.text) entry.value = removed(entry.value, depth + 1);
    }
    std::erase_if(node->entries, [](const yaml::Entry& entry) { return entry.value == nullptr; });
    return node;
  }

  // One of fp64sim's own keys may be absent already. Any other name that is absent is likely a slip.
  void refuse_if_misspelt(const Node& map, std::size_t depth) const {
    const Node& key = *path_[depth];
    for (const auto& [section, keys] : config_keys()) {
      if (std::ranges::count(keys, key.text) > 0) return;
    }
    key.fail(fmt::format("{} has no {} to remove", holder(depth), in_quotes(key.text)),
             did_you_mean(key.text, keys_of(map)));
  }

  void require_map(const Node& node, std::size_t depth) const {
    if (node.is_map()) return;
    path_[depth]->fail(
        fmt::format("{} is a single value, so it has no {}", holder(depth), in_quotes(path_[depth]->text)),
        "set the whole of it");
  }

  std::string holder(std::size_t depth) const {
    return depth == 0 ? "the config" : in_quotes(path_[depth - 1]->text);
  }

  bool under(std::string_view section, std::size_t depth, std::size_t wanted) const {
    return depth == wanted && path_[0]->text == section;
  }

  // What the key at `depth` is looked up in. A field in its short form is first written out as {init: ...}.
  Node container(const NodePtr& old, std::size_t depth) const {
    const Node& key = *path_[depth];
    Node map{Node::Kind::map, key.document, key.offset};
    if (!old || old->is_null()) return map;
    const bool is_short = !old->is_map() || old->entry("file") != nullptr;
    const bool is_field_key = key.text == "init" || key.text == "channels" || key.text == "boundary" ||
                              key.text == "history" || key.text == "scratch";
    if (!under("fields", depth, 2) || !is_short || !is_field_key) return *old;
    map.entries.push_back(
        {std::make_shared<Node>(Node{Node::Kind::scalar, key.document, key.offset, "init"}), old});
    return map;
  }

  static std::size_t item_number(const Node& list, const Node& key) {
    std::size_t number = list.items.size();
    const char* end = key.text.data() + key.text.size();
    if (std::from_chars(key.text.data(), end, number).ptr == end && number < list.items.size()) return number;
    key.fail(fmt::format("the list here has {}, and none is {}", counted(std::ssize(list.items), "item"),
                         in_quotes(key.text)),
             "items are numbered from 0");
  }

  std::vector<NodePtr> path_;
  NodePtr value_;  // null if the key is to go
};

// Adds it to the map that the keys lead to.
NodePtr with_entry(const NodePtr& map, const std::vector<std::string>& keys, const yaml::Entry& added) {
  const auto changed = std::make_shared<Node>(*map);
  if (keys.empty()) changed->entries.push_back(added);
  for (yaml::Entry& entry : changed->entries) {
    if (!keys.empty() && entry.key->text == keys.front())
      entry.value = with_entry(entry.value, {keys.begin() + 1, keys.end()}, added);
  }
  return changed;
}

}  // namespace

NodePtr with_override(const NodePtr& root, const std::string& assignment, const yaml::NamedArrays& arrays) {
  return Override(assignment, arrays).applied_to(root);
}

// The old file's keys may or may not be meant for the new array, and either guess can be wrong.
NodePtr with_init(const NodePtr& root, const std::string& field, const Array& values) {
  const Node* fields = root->find("fields");
  const Node* init = fields != nullptr ? fields->find(field) : nullptr;
  if (init != nullptr && init->find("init") != nullptr) init = init->find("init");
  for (const std::string_view key : {"layout", "axes", "reverse"}) {
    if (init == nullptr || init->find(key) == nullptr) continue;
    init->entry(key)->key->fail(
        fmt::format("{} is read with '{}', so a bare array does not say how it lies", in_quotes(field), key),
        fmt::format(R"(give {{"file": array, "{}": ...}} in its place, or {{"file": array}} for [z, y, x])",
                    key));
  }
  const std::string name = fmt::format("<fields.{}>", field);
  return with_init(root, field, fmt::format("{{file: {}}}", name), {{name, values}});
}

NodePtr with_init(const NodePtr& root, const std::string& field, const std::string& text,
                  const yaml::NamedArrays& arrays) {
  const Node* fields = root->find("fields");
  if (fields == nullptr || fields->entry(field) == nullptr) {
    throw ConfigError(fmt::format("the config has no field {}", in_quotes(field)),
                      fields == nullptr ? "" : did_you_mean(field, keys_of(*fields)));
  }
  NodePtr changed = with_override(root, fmt::format("fields.{}.init={}", field, text), arrays);
  // A new film keeps the pace of the old one.
  const Node* old = fields->find(field);
  if (old != nullptr && old->find("init") != nullptr) old = old->find("init");
  const Node* frames = old != nullptr ? old->find("frames") : nullptr;
  const Node* init = changed->find("fields")->find(field)->find("init");
  if (frames == nullptr || init == nullptr || init->entry("frames") != nullptr ||
      init->entry("frame") != nullptr)
    return changed;
  return with_entry(changed, {"fields", field, "init"}, *old->entry("frames"));
}

}  // namespace fp64sim
