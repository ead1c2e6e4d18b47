// This rank's slabs of a state, set aside so that they can be written while the steps go on.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "io/state/state_writer.hpp"

namespace fp64sim {

// The most values of these arrays that one of so many ranks holds.
double values_in_copy(std::span<const StoredArray> arrays, int ranks);

// Calls that are not const are collective.
class StateCopy {
 public:
  struct Slab {
    Index place;  // in the flattened array
    std::span<const double> values;
  };
  using Slabs = std::vector<Slab>;

  // False, on all ranks, if some node has too little memory for this many values on each of its ranks.
  bool allocate(double values);
  bool is_allocated() const { return memory_ != nullptr; }

  // Whether `add` can do without `clear`. A snapshot and a checkpoint of one step share their arrays.
  bool has_room_for(const StateHeader& header) const;
  void clear();
  std::vector<Slabs> add(const StateContents& contents);  // by array; they last until `clear`

 private:
  struct Copied {
    StoredArray array;
    Slabs slabs;
  };
  const Copied* find(const StoredArray& array) const;
  void gather(const StateContents& contents, std::size_t number);

  std::unique_ptr<double[]> memory_;
  Index capacity_ = 0;
  Index used_ = 0;  // the same on all ranks
  Index step_ = 0;
  std::vector<Copied> copied_;
};

}  // namespace fp64sim
