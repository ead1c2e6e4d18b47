#include "io/state/state_format.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/exec/state.hpp"

namespace fp64sim {
namespace {

hdf5::Handle dataspace(const std::vector<hsize_t>& dimensions) {
  return hdf5::Handle(H5Screate_simple(static_cast<int>(dimensions.size()), dimensions.data(), nullptr));
}

}  // namespace

std::string StoredArray::dataset() const {
  if (level == kOther) return "/" + field;
  if (level == State::kCarried) return fmt::format("/carried/{}", field);
  return level == 0 ? fmt::format("/fields/{}", field) : fmt::format("/history/{}/{}", field, level);
}

std::string StoredArray::label() const {
  if (level == State::kCarried) return carried_name(field);
  return level == 0 || level == kOther ? field : fmt::format("{}[t-{}]", field, level);
}

std::string carried_name(std::string_view name) { return fmt::format("carried({})", name); }

std::vector<hsize_t> StoredArray::dimensions(const Index3& extent) const {
  std::vector<hsize_t> all(extent.begin(), extent.end());
  if (channels > 1 || lengths.size() == 4) all.push_back(channels);
  return all;
}

Index StoredArray::place_of(const Index3& cell) const {
  return ((cell[kZ] * shape[kY] + cell[kY]) * shape[kX] + cell[kX]) * channels;
}

const StoredArray* StateHeader::find(std::string_view field, int level) const {
  const auto found = std::ranges::find_if(
      arrays, [&](const auto& array) { return array.field == field && array.level == level; });
  return found == arrays.end() ? nullptr : &*found;
}

std::optional<double> StateHeader::scalar(std::string_view name) const {
  const auto found = std::ranges::find(scalars, name, &StoredScalar::name);
  return found == scalars.end() ? std::nullopt : std::optional(found->value);
}

Selection::Selection(const StoredArray& array, const Box& box)
    : in_memory(dataspace(array.dimensions(box.extent()))),
      in_file(dataspace(array.dimensions(array.shape))) {
  std::array<hsize_t, 4> start{};
  std::ranges::copy(box.lo, start.begin());
  hdf5::check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr,
                                  array.dimensions(box.extent()).data(), nullptr));
}

std::optional<std::string> system_reason(const hdf5::Failure& failure) {
  constexpr std::string_view kLead = "error message = '";
  std::string_view text = failure.what();
  const std::size_t lead = text.rfind(kLead);
  if (lead == std::string_view::npos) return std::nullopt;
  text.remove_prefix(lead + kLead.size());
  return std::string(text.substr(0, text.find('\'')));
}

}  // namespace fp64sim
