#include "io/config/facts.hpp"

#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

static_assert(std::endian::native == std::endian::little, "stored hashes are of little-endian words");

// Values add their hashes, so they may be read in any order.
std::uint64_t hash_of(Index first_index, std::span<const double> values) {
  constexpr std::uint64_t kAnyNan = 0x7FF8'0000'0000'0000;
  std::uint64_t sum = 0;
  auto index = static_cast<std::uint64_t>(first_index);
  for (const double value : values) {
    const std::array words{index++, std::isnan(value) ? kAnyNan : std::bit_cast<std::uint64_t>(value)};
    sum += XXH3_64bits(words.data(), sizeof words);
  }
  return sum;
}

std::string hashed_text(std::span<const Index> shape, std::uint64_t hash) {
  return fmt::format("{} values with hash {:016x}", shape_text(shape), hash);
}

std::string if_changed(const Input& input) {
  const std::vector<std::string>& ignored = input.array.notes().once_ignored;
  const std::vector<std::string_view> conventions(ignored.begin(), ignored.end());
  const std::string changed = fmt::format("'{}' has changed", input.file.path.string());
  if (conventions.empty()) return changed + ", or is read in another way";
  return fmt::format("{}, or that run misread it: fp64sim once ignored its {}", changed, listed(conventions));
}

}  // namespace

std::uint64_t hash_of(const ArraySource& volume, Share share) {
  constexpr Index kValuesPerPiece = Index{1} << 20;
  const Index3 shape = volume.shape();
  const Index channels = volume.channels();
  std::uint64_t hash = 0;
  const auto add_piece = [&](const Box& piece, std::span<const double> values) {
    const Index row = piece.extent()[kX] * channels;
    for (Index z = piece.lo[kZ]; z < piece.hi[kZ]; ++z) {
      for (Index y = piece.lo[kY]; y < piece.hi[kY]; ++y) {
        hash += hash_of(((z * shape[kY] + y) * shape[kX] + piece.lo[kX]) * channels, values.first(row));
        values = values.subspan(row);
      }
    }
  };
  const Index max_cells = kValuesPerPiece / channels;
  for (const Box& tile : volume.tiles_of(share, max_cells)) volume.scan(tile, max_cells, add_piece);
  return hash;
}

void Facts::add(std::string key, std::string value, const Position& where) {
  facts_.push_back({std::move(key), std::move(value), where});
}

void Facts::add(std::string key, std::string value, const Position& where, const Input& input) {
  facts_.push_back({std::move(key), std::move(value), where, if_changed(input)});
  inputs_.push_back(input);
}

void Facts::add(std::string key, std::shared_ptr<const FileVolume> volume, const Position& where,
                const Input& input) {
  volumes_.push_back({{std::move(key), "", where, if_changed(input)}, std::move(volume), input.file});
  inputs_.push_back(input);
}

void Facts::add_revision(std::string_view name, std::string change, const Position& where) {
  std::string key = fmt::format("{}{}", Fact::kRevision, name);
  if (std::ranges::count(facts_, key, &Fact::key) == 0)
    facts_.push_back({std::move(key), "1", where, std::move(change)});
}

double Facts::held_bytes() const {
  double bytes = 0;
  for (const Input& input : inputs_) bytes += static_cast<double>(input.array.notes().held_bytes);
  return bytes;
}

Identity Facts::identity(const Hasher& hash) const {
  Identity identity = facts_;
  for (const auto& [fact, volume, file] : volumes_) {
    const auto [nz, ny, nx] = volume->shape();
    identity.emplace_back(fact).value =
        hashed_text(std::array<Index, 4>{nz, ny, nx, volume->channels()}, hash(*volume, file));
  }
  const auto order = [](const Fact& fact) {
    return std::pair(!fact.key.starts_with("params."), std::string_view(fact.key));
  };
  std::sort(identity.begin(), identity.end(),
            [&](const Fact& a, const Fact& b) { return order(a) < order(b); });
  return identity;
}

std::string list_text(const std::vector<std::string>& items) {
  constexpr std::size_t kMostShown = 27;
  const std::string text = listed(std::vector<std::string_view>(items.begin(), items.end()));
  if (items.size() <= kMostShown) return "[" + text + "]";
  return hashed_text(std::array{std::ssize(items)}, XXH3_64bits(text.data(), text.size()));
}

std::string digest_text(const std::vector<std::string>& items) {
  std::uint64_t hash = 0;
  for (const std::string& item : items) hash = XXH3_64bits_withSeed(item.data(), item.size(), hash);
  return fmt::format("{:016x}", hash);
}

std::string content_text(std::span<const Index> shape, std::span<const double> values) {
  return hashed_text(shape, hash_of(0, values));
}

}  // namespace fp64sim
