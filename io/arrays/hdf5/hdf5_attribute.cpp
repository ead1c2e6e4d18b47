#include "io/arrays/hdf5/hdf5_attribute.hpp"

#include <cstring>

#include "io/arrays/attribute_text.hpp"

namespace fp64sim::hdf5 {
namespace {

std::size_t length_of(hid_t attribute) {
  return check(H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))));
}

}  // namespace

bool has_attribute(hid_t object, const char* name) { return check(H5Aexists(object, name)) > 0; }

std::optional<Numbers> number_attribute(hid_t object, const char* name) {
  if (!has_attribute(object, name)) return std::nullopt;
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  Numbers numbers{std::vector<long double>(length_of(attribute)), Handle(H5Aget_type(attribute))};
  if (H5Aread(attribute, H5T_NATIVE_LDOUBLE, numbers.values.data()) < 0) numbers.values.clear();
  for (const std::string& text : texts_attribute(object, name)) {
    for (const double number : numbers_in(text)) numbers.values.push_back(number);
  }
  return numbers;
}

std::vector<std::string> texts_attribute(hid_t object, const char* name) {
  if (!has_attribute(object, name)) return {};
  const Handle attribute(H5Aopen(object, name, H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const std::size_t count = length_of(attribute);
  if (H5Tget_class(type) != H5T_STRING || count == 0) return {};
  std::vector<std::string> texts;
  if (check(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> pointers(count);
    check(H5Aread(attribute, type, pointers.data()));
    for (char* text : pointers) {
      texts.emplace_back(text != nullptr ? text : "");
      H5free_memory(text);
    }
    return texts;
  }
  const std::size_t width = H5Tget_size(type);
  std::string all(count * width, '\0');
  check(H5Aread(attribute, type, all.data()));
  for (std::size_t at = 0; at < all.size(); at += width) {
    std::string& text = texts.emplace_back(&all[at], strnlen(&all[at], width));
    text.erase(text.find_last_not_of(' ') + 1);  // Fortran pads with spaces
  }
  return texts;
}

std::string text_attribute(hid_t object, const char* name) {
  const std::vector<std::string> texts = texts_attribute(object, name);
  return texts.empty() ? "" : texts[0];
}

}  // namespace fp64sim::hdf5
