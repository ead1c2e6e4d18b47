#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

// In the order of Rule, after `none`.
const Words& plain_rules() {
  static const Words words{"zero", "periodic", "reflect", "mirror", "nearest"};
  return words;
}
const Words& rules_with_values() { return config_keys().at("a rule with a value"); }

// What SciPy, NumPy, PyTorch and textbooks say.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"zeros", "zero"},        {"0", "zero"},        {"same", "zero"},
    {"SAME", "zero"},         {"wrap", "periodic"}, {"circular", "periodic"},
    {"symmetric", "reflect"}, {"edge", "nearest"},  {"replicate", "nearest"},
    {"insulated", "reflect"},
};

std::string face_name(int axis, int side) {
  return fmt::format("{}_{}", kAxisNames[axis], side == 0 ? "low" : "high");
}

// A field's own boundary takes the rules with a value too.
[[noreturn]] void refuse_rule(const Node& node, bool is_own) {
  Words all = plain_rules();
  all.insert(all.end(), rules_with_values().begin(), rules_with_values().end());
  const std::string guess = did_you_mean(node.text, all);
  const std::string valued = listed(rules_with_values());
  if (is_own) {
    node.expected(fmt::format("one of {}, or a map with one of {}", listed(plain_rules()), valued),
                  guess.empty() ? "the last four take a value, as in {dirichlet: 0}" : guess);
  }
  node.expected("one of " + listed(plain_rules()),
                guess.empty() ? "a field's own boundary also takes " + valued : guess);
}

Rule plain_rule(const Node& node, bool is_own) {
  const Words& valued = rules_with_values();
  if (std::count(valued.begin(), valued.end(), node.text) > 0) {
    node.fail(fmt::format("the rule '{}' needs a value", node.text),
              fmt::format("write it in the field's own boundary, as in {{{}: {}}}", node.text,
                          node.text == "robin" ? "{h: 1, ambient: 0}" : "0"));
  }
  for (const auto& [theirs, ours] : kSynonyms) {
    if (node.text == theirs)
      node.fail(fmt::format("there is no rule '{}'", theirs), fmt::format("write {}", ours));
  }
  if (std::ranges::count(plain_rules(), node.text) == 0) refuse_rule(node, is_own);
  return static_cast<Rule>(static_cast<int>(Rule::zero) + read_choice(&node, plain_rules()));
}

bool is_rule_with_value(const Node& node) {
  const Words& rules = rules_with_values();
  return std::any_of(rules.begin(), rules.end(),
                     [&](std::string_view rule) { return node.entry(rule) != nullptr; });
}

FaceNodes faces_of(const Node* boundary) {
  const bool is_one_rule = boundary == nullptr || !boundary->is_map() || is_rule_with_value(*boundary);
  const Section section(is_one_rule ? nullptr : boundary, "boundary", "a rule with a value");
  FaceNodes faces{};
  for (const int axis : {kZ, kY, kX}) {
    for (const int side : {0, 1}) {
      const Node* rule = is_one_rule ? boundary : section.find(face_name(axis, side));
      if (rule == nullptr) rule = section.find(kAxisNames.substr(axis, 1));
      faces[axis][side] = rule != nullptr ? rule : section.find("default");
    }
  }
  return faces;
}

Face read_face(Reader& reader, Resolver& resolver, const Node& node, const Field& field,
               const std::string& key) {
  if (!node.is_map()) {
    const Rule rule = plain_rule(node, true);
    reader.facts.add(key, node.text, node.where());
    return {rule, nullptr, nullptr};
  }
  if (node.entries.size() != 1) {
    node.fail("a rule with a value is a map with one key",
              "give each face its own rule, as in {x_low: {dirichlet: 1}, default: {neumann: 0}}");
  }
  const auto& [name, value] = node.entries[0];
  if (std::ranges::count(plain_rules(), name->text) > 0)
    name->fail(fmt::format("the rule '{}' takes no value", name->text), "write it alone, without the map");
  if (std::ranges::count(rules_with_values(), name->text) == 0) refuse_rule(*name, true);
  const auto rule =
      static_cast<Rule>(static_cast<int>(Rule::constant) + read_choice(name.get(), rules_with_values()));
  reader.facts.add(key, name->text, node.where());
  const auto term = [&](const Node& given, const char* part) {
    return reader.field_value(resolver, given, field, all_channels(field.channels), key + part);
  };
  if (rule != Rule::robin) return {rule, term(*value, ".value"), nullptr};
  const Section robin(value.get(), "robin");
  return {rule, term(robin.require("ambient"), ".ambient"), term(robin.require("h"), ".h")};
}

}  // namespace

FaceNodes shared_faces(const Node* boundary) {
  const FaceNodes faces = faces_of(boundary);
  if (boundary == nullptr) return faces;
  std::vector<const Node*> rules{boundary};
  if (boundary->is_map() && !is_rule_with_value(*boundary)) {
    rules.clear();
    for (const yaml::Entry& entry : boundary->entries) rules.push_back(entry.value.get());
  }
  for (const Node* rule : rules) {
    if (rule->is_map()) {
      rule->fail("the top-level boundary takes only " + listed(plain_rules()),
                 "a value belongs to one field: write it as fields: {u: {boundary: ...}}");
    }
    if (!rule->is_null()) plain_rule(*rule, false);
  }
  return faces;
}

void read_faces(Reader& reader, Field& field, const Node* boundary, const FaceNodes& shared) {
  FaceNodes nodes = faces_of(boundary);
  Resolver resolver(reader.names, Context::boundary);
  for (const int axis : {kZ, kY, kX}) {
    auto& faces = field.faces[axis];
    for (const int side : {0, 1}) {
      const Node*& node = nodes[axis][side];
      if (node == nullptr) node = shared[axis][side];
      if (node == nullptr) continue;
      faces[side] = read_face(reader, resolver, *node, field,
                              fmt::format("fields.{}.boundary.{}", field.name, face_name(axis, side)));
    }
    for (const int side : {0, 1}) {
      if (faces[side].rule != Rule::periodic || faces[1 - side].rule == Rule::periodic) continue;
      nodes[axis][side]->fail(fmt::format("for {}, {} is periodic but {} is not", in_quotes(field.name),
                                          face_name(axis, side), face_name(axis, 1 - side)),
                              "an axis is periodic on both of its faces or on neither");
    }
  }
}

}  // namespace fp64sim
