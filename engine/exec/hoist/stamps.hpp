// What each hoisted field was computed from. A write to a volume clears its mark, whoever makes it: a stage,
// a restart, or a user between two steps. So nobody has to say that a hoisted field is out of date.
#pragma once

#include <span>
#include <vector>

#include "engine/exec/storage.hpp"
#include "engine/plan/hoist/hoisted.hpp"

namespace fp64sim {

bool have_same_bits(std::span<const double> a, std::span<const double> b);

// It goes by the storage's slots, so no sweep may have a change to the field's inputs waiting.
class HoistedStamps {
 public:
  HoistedStamps(const Hoisted& hoisted, Storage& storage)
      : fields_(hoisted.fields), storage_(storage), stamps_(fields_.size()) {}

  bool is_up_to_date(int number, std::span<const double> uniforms) const;
  void stamp(int number, std::vector<double> uniforms);

 private:
  struct Stamp {
    std::vector<Index> marks;  // of its inputs and itself
    std::vector<double> uniforms;
  };

  const std::vector<HoistedField>& fields_;
  Storage& storage_;
  std::vector<Stamp> stamps_;
  Index marks_given_ = 0;
};

}  // namespace fp64sim
