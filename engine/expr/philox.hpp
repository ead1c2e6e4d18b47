// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a function of a counter and a key.
// kernels/templates/common/cell_math.hpp has the same rounds for vectors.
#pragma once

#include <array>
#include <cstdint>

namespace fp64sim {

constexpr std::array<std::uint32_t, 4> philox4x32(std::array<std::uint32_t, 4> words,
                                                  std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
    words = {static_cast<std::uint32_t>(second >> 32) ^ words[1] ^ key[0], static_cast<std::uint32_t>(second),
             static_cast<std::uint32_t>(first >> 32) ^ words[3] ^ key[1], static_cast<std::uint32_t>(first)};
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return words;
}

}  // namespace fp64sim
