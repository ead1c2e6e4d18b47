#pragma once

#include <string>

#include "io/config/yaml.hpp"

namespace fp64sim {

// The config with one `a.b=VALUE` applied; an empty VALUE removes the key. Other users of an anchor that it
// reaches into keep their values.
yaml::NodePtr with_override(const yaml::NodePtr& root, const std::string& assignment,
                            const yaml::NamedArrays& arrays = {});

// The config with this array as the `init` of one of its fields.
yaml::NodePtr with_init(const yaml::NodePtr& root, const std::string& field, const Array& values);
// The same for a `{file: ...}` as YAML, which may name one of `arrays`.
yaml::NodePtr with_init(const yaml::NodePtr& root, const std::string& field, const std::string& text,
                        const yaml::NamedArrays& arrays);

}  // namespace fp64sim
