#include "engine/exec/hoist/stamps.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace fp64sim {

bool have_same_bits(std::span<const double> a, std::span<const double> b) {
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  return std::ranges::equal(a, b, {}, bits, bits);
}

bool HoistedStamps::is_up_to_date(int number, std::span<const double> uniforms) const {
  const auto mark_in = [&](int slot) { return storage_.in_slot(slot).mark; };
  return std::ranges::equal(stamps_[number].marks, fields_[number].fill.slots, {}, {}, mark_in) &&
         have_same_bits(stamps_[number].uniforms, uniforms);
}

void HoistedStamps::stamp(int number, std::vector<double> uniforms) {
  stamps_[number] = {{}, std::move(uniforms)};
  for (const int slot : fields_[number].fill.slots) {
    Index& mark = storage_.in_slot(slot).mark;
    if (mark == 0) mark = ++marks_given_;
    stamps_[number].marks.push_back(mark);
  }
}

}  // namespace fp64sim
