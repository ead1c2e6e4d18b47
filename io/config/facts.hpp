// Collects a problem's identity while its config is read. Every key and every spelling of a value that
// reaches this class is stored in run folders, and must never change.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/identity.hpp"
#include "io/arrays/file_volume.hpp"

namespace fp64sim {

// The input file that a fact comes from.
struct Input {
  ArrayFile file;
  Array array;
};

// The hashes of a volume's shares add up to that of the whole.
std::uint64_t hash_of(const ArraySource& volume, Share share = {});

class Facts {
 public:
  void add(std::string key, std::string value, const Position& where);
  void add(std::string key, std::string value, const Position& where, const Input& input);
  void add(std::string key, std::shared_ptr<const FileVolume> volume, const Position& where,
           const Input& input);
  // For a config to which earlier releases gave other numbers. `change` ends the sentence "this release ...".
  void add_revision(std::string_view name, std::string change, const Position& where);

  // All but the volumes, so that nothing need be read.
  const std::vector<Fact>& known() const { return facts_; }
  const std::vector<Input>& inputs() const { return inputs_; }

  double held_bytes() const;  // that the inputs keep in memory once they are read

  // Params come first, since a difference in one causes others; the rest by key.
  using Hasher = std::function<std::uint64_t(const FileVolume&, const ArrayFile&)>;
  Identity identity(const Hasher& hash) const;

 private:
  struct Unread {
    Fact fact;
    std::shared_ptr<const FileVolume> volume;
    ArrayFile file;
  };
  std::vector<Fact> facts_;
  std::vector<Unread> volumes_;
  std::vector<Input> inputs_;
};

std::string list_text(const std::vector<std::string>& items);    // "[a, b]"; hashed if long
std::string digest_text(const std::vector<std::string>& items);  // always hashed
std::string content_text(std::span<const Index> shape, std::span<const double> values);

}  // namespace fp64sim
