// Maps with a fixed set of keys.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "io/config/yaml.hpp"

namespace fp64sim {

using Words = std::vector<std::string_view>;

// Every key that a config can hold, by what messages call the map that it stands in.
const std::map<std::string_view, Words>& config_keys();

class Section {
 public:
  // Refuses all but a map with the keys of `name` and of `also`. An absent node is an empty map.
  Section(const yaml::Node* node, std::string_view name, std::string_view also = {});

  const yaml::Node* find(std::string_view key) const { return node_ == nullptr ? nullptr : node_->find(key); }
  const yaml::Node& require(std::string_view key, std::string_view hint = {}) const;
  const yaml::Node& key_of(std::string_view key) const { return *node_->entry(key)->key; }  // that it has
  void refuse_both(std::string_view one, std::string_view other) const;

 private:
  const yaml::Node* node_;
  std::string_view name_;
};

// The entries of a map whose keys are the user's own names.
const std::vector<yaml::Entry>& named_entries(const yaml::Node* node, std::string_view example);

// A list's items, or else the node alone.
std::vector<const yaml::Node*> one_or_many(const yaml::Node& node);

const std::string& read_text(const yaml::Node& node, std::string_view what);
bool read_flag(const yaml::Node* node);                         // false if absent
int read_choice(const yaml::Node* node, const Words& choices);  // the first if absent
double read_duration(const yaml::Node& node);                   // in seconds

}  // namespace fp64sim
