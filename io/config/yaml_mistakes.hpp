// What people type that YAML reads in another way than they meant.
#pragma once

#include <string_view>

#include "io/config/yaml.hpp"

namespace fp64sim::yaml {

// These throw ConfigError.
void check_characters(const Document& document);
void check_scalar(const Node& scalar, bool in_braces);
void check_key(const Node& key);
void check_commas(const Node& list);
[[noreturn]] void explain_syntax_error(const Document& document, std::size_t offset,
                                       std::string_view message);

}  // namespace fp64sim::yaml
