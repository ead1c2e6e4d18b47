// What people type that YAML reads in another way than they meant.
#pragma once

#include <optional>
#include <string>

#include "io/config/yaml.hpp"

namespace fp64sim::yaml {

// These throw ConfigError.
void check_characters(const Document& document);
void check_scalar(const Node& scalar, bool in_braces);
void check_key(const Node& key);
[[noreturn]] void explain_syntax_error(const Document& document, std::size_t offset,
                                       std::string_view message);

// For a list such as [0,5, 1,5], which is valid, and may be meant.
std::optional<std::string> decimal_comma_warning(const Node& list);

}  // namespace fp64sim::yaml
