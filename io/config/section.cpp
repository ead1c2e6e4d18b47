#include "io/config/section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

bool contains(const Words& words, std::string_view word) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

[[noreturn]] void refuse_key(const yaml::Node& key, std::string_view section, const Words& keys) {
  if (key.text.find_first_of(":=") != std::string::npos) key.expected("a key");
  std::string hint = did_you_mean(key.text, keys);
  if (hint.empty() && contains(config_keys().at("the config"), key.text)) {
    hint = fmt::format("'{}' belongs at the top level: check its indent", key.text);
  }
  key.fail(fmt::format("unknown key {} in {}", in_quotes(key.text), section),
           hint.empty() ? "the keys here are " + listed(keys) : hint);
}

}  // namespace

const std::map<std::string_view, Words>& config_keys() {
  static const std::map<std::string_view, Words> keys{
      {"the config", {"grid",     "params",    "scalars", "time",       "boundary", "fields",   "kernels",
                      "tables",   "define",    "setup",   "step",       "sources",  "monitors", "probes",
                      "profiles", "snapshots", "images",  "checkpoint", "gradient", "run"}},
      {"grid", {"shape", "spacing", "size", "origin"}},
      {"time", {"dt", "steps", "end", "check_stability"}},
      {"a triple", {"x", "y", "z"}},
      {"a point", {"x", "y", "z"}},
      {"a field", {"init", "channels", "boundary", "history", "scratch"}},
      {"a field's file", {"file", "dataset", "layout", "axes", "reverse", "frame", "frames", "dtype"}},
      {"frames", {"every", "every_time", "outside", "ignore_times"}},
      {"boundary", {"x", "y", "z", "x_low", "x_high", "y_low", "y_high", "z_low", "z_high", "default"}},
      {"a rule with a value", {"constant", "dirichlet", "neumann", "robin"}},
      {"robin", {"h", "ambient"}},
      {"any kernel", {"flip", "normalize", "scale", "dilation", "center", "method"}},
      {"a laplacian", {"type", "order"}},
      {"a derivative", {"type", "axis", "degree", "order", "stagger"}},
      {"a gaussian", {"type", "sigma", "radius", "order"}},
      {"a box", {"type", "radius"}},
      {"a kernel of weights", {"weights"}},
      {"a filled kernel", {"shape", "fill"}},
      {"a kernel's file", {"file", "dataset", "layout", "axes", "reverse"}},
      {"a separable kernel", {"separable"}},
      {"a profile", {"radius", "profile"}},
      {"an adjoint", {"adjoint"}},
      {"a table", {"points", "file", "dataset", "columns", "outside"}},
      {"an integration", {"integrate", "method", "euler_dt", "tolerance", "before", "after"}},
      {"an equation", {"solve", "for", "tolerance", "limit", "balance"}},
      {"a loop", {"repeat", "do", "until", "otherwise"}},
      {"a source", {"field", "at", "add", "rate", "interpolation"}},
      {"a file of points", {"file", "dataset"}},
      {"a source's file", {"file", "dataset"}},
      {"monitors", {"every", "every_time", "values", "stop_when"}},
      {"a probe",
       {"field", "every", "every_time", "at", "from", "to", "count", "interpolation", "last", "observed"}},
      {"a file of observations", {"file", "dataset"}},
      {"gradient", {"of", "for", "memory"}},
      {"an entry of profiles", {"value", "along", "every", "every_time"}},
      {"snapshots", {"every", "every_time", "fields", "stride", "precision", "compress"}},
      {"images", {"every", "every_time", "fields", "slice", "channel", "range"}},
      {"a slice", {"x", "y", "z"}},
      {"checkpoint", {"every", "every_time", "interval", "keep"}},
      {"run", {"out", "backend", "devices", "ranks", "threads", "decomposition", "walltime", "quiet"}},
  };
  return keys;
}

Section::Section(const yaml::Node* node, std::string_view name, std::string_view also)
    : node_(node), name_(name) {
  if (node == nullptr) return;
  Words keys = config_keys().at(name);
  if (!also.empty()) keys.insert(keys.end(), config_keys().at(also).begin(), config_keys().at(also).end());
  if (!node->is_map()) node->expected(fmt::format("a map for {} (with the keys {})", name, listed(keys)));
  for (const yaml::Entry& entry : node->entries) {
    if (!contains(keys, entry.key->text)) refuse_key(*entry.key, name, keys);
  }
}

const yaml::Node& Section::require(std::string_view key, std::string_view hint) const {
  if (const yaml::Node* value = find(key)) return *value;
  const yaml::Entry* empty = node_->entry(key);
  (empty != nullptr ? *empty->key : *node_).fail(fmt::format("{} needs a value for '{}'", name_, key), hint);
}

void Section::refuse_both(std::string_view one, std::string_view other) const {
  if (find(one) == nullptr || find(other) == nullptr) return;
  node_->entry(other)->key->fail(fmt::format("{} takes '{}' or '{}', not both", name_, one, other),
                                 "remove one of them");
}

const std::vector<yaml::Entry>& named_entries(const yaml::Node* node, std::string_view example) {
  static const std::vector<yaml::Entry> none;
  if (node == nullptr) return none;
  if (!node->is_map()) node->expected(fmt::format("a map such as {}", example));
  for (const yaml::Entry& entry : node->entries) {
    if (find_lookalike(entry.key->text) || entry.key->text.find_first_of(":=") != std::string::npos) {
      entry.key->expected("a name");
    }
  }
  return node->entries;
}

std::vector<const yaml::Node*> one_or_many(const yaml::Node& node) {
  if (!node.is_list()) return {&node};
  std::vector<const yaml::Node*> items;
  items.reserve(node.items.size());
  for (const yaml::NodePtr& item : node.items) items.push_back(item.get());
  return items;
}

const std::string& read_text(const yaml::Node& node, std::string_view what) {
  if (!node.is_scalar() || node.text.empty() || node.text.find('\0') != std::string::npos)
    node.expected(what);
  return node.text;
}

bool read_flag(const yaml::Node* node) {
  if (node == nullptr) return false;
  std::string word = node->text;
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (contains({"true", "yes", "on", "1"}, word)) return true;
  if (!contains({"false", "no", "off", "0"}, word)) node->expected("true or false");
  return false;
}

int read_choice(const yaml::Node* node, const Words& choices) {
  if (node == nullptr) return 0;
  const auto found = std::find(choices.begin(), choices.end(), node->text);
  if (found == choices.end()) node->expected("one of " + listed(choices), did_you_mean(node->text, choices));
  return static_cast<int>(found - choices.begin());
}

double read_duration(const yaml::Node& node) {
  const std::optional<double> seconds = parse_duration(node.text);
  if (!seconds) {
    node.expected("a duration", "write it as 90s, 30m, 1.5h or HH:MM:SS");
  }
  return *seconds;
}

}  // namespace fp64sim
