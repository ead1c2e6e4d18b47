#pragma once

#include <functional>
#include <span>

#include "io/arrays/array_file.hpp"

namespace fp64sim {

// Fills all of `bytes` from this offset on, or throws.
using ByteReader = std::function<void(Index offset, std::span<unsigned char> bytes)>;

// A file's bytes, or those of a member of an archive.
struct Bytes {
  std::filesystem::path file;
  std::function<ByteReader()> open;
  Index held = 0;  // in memory, from the first `open` on
};
Bytes bytes_of(const ArrayFile& file);

// Visits each stretch of a region whose values lie together in an array of C order: with its place in the
// array, its place in the region, and its length.
void for_each_stretch(const Extents& shape, const Region& region,
                      const std::function<void(Index place, Index done, Index count)>& visit);

// Numbers that lie one after another, in C order, from byte `offset` on.
Array flat_array(const Bytes& bytes, NumberType type, const Extents& shape, Index offset);

}  // namespace fp64sim
