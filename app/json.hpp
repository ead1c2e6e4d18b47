// For the commands' --json.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <optional>

namespace fp64sim {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// A path or a device's name need not be UTF-8.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace fp64sim
