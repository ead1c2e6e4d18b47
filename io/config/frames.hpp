// The key `frames` of a field's file.
#pragma once

#include <memory>
#include <string>

#include "engine/ir/frames/feed.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {

// `key` is the file's place in the identity.
std::shared_ptr<const Feed> read_feed(Reader& reader, const yaml::Node& frames, const Input& input,
                                      const Reading& reading, const std::string& key);

// For the name of a field that a stage or a source would write.
void refuse_if_fed(const Field& field, const yaml::Node& name);

}  // namespace fp64sim
