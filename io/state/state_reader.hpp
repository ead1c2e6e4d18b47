#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "engine/core/error.hpp"
#include "engine/exec/state.hpp"
#include "io/state/state_format.hpp"

namespace fp64sim {

// The file's content is wrong, and will stay so. Any other failure to read it may pass.
class Damaged : public MachineError {
 public:
  Damaged(const std::filesystem::path& path, std::string_view how);
  const std::string& how() const { return how_; }

 private:
  std::string how_;
};

// A checkpoint or a snapshot, open on one rank.
class StateFile {
 public:
  explicit StateFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const StateHeader& header() const { return header_; }

  // Fills `values` as [z][y][x][channel].
  void read(const StoredArray& array, const Box& box, std::span<double> values) const;
  void read_whole(const StoredArray& array, std::span<double> values) const;  // and verifies it
  // Reads a whole array a slab at a time, in array order.
  void for_each_slab(const StoredArray& array,
                     const std::function<void(const Box&, std::span<const double>)>& visit) const;
  // Throws Damaged unless `sum` is the array's checksum.
  void verify(const StoredArray& array, std::uint64_t sum) const;

 private:
  void guarded(const std::function<void()>& work) const;

  std::filesystem::path path_;
  hdf5::Handle file_;
  StateHeader header_;
};

// Those below are collective: all ranks throw Damaged, or all throw AgreedError, or none throws.

void agree_on_damage(const std::filesystem::path& path, const std::function<void()>& work);  // which is local

StateFile open_on_all_ranks(const std::filesystem::path& path);

// Reads an array into its level of `field`, and verifies it.
void load_array(const StateFile& file, const StoredArray& array, int field, State& state);

}  // namespace fp64sim
