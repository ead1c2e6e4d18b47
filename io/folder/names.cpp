#include "io/folder/names.hpp"

#include <fmt/core.h>

#include <charconv>

namespace fp64sim::names {

std::string probe(std::string_view name) { return fmt::format("probes/{}.csv", name); }

std::string profile(std::string_view name) { return fmt::format("profiles/{}.csv", name); }

std::string images(std::string_view field) { return fmt::format("images/{}-*.png", field); }

std::string at_step(std::string_view series, Index step) {
  const std::size_t star = series.find('*');
  return fmt::format("{}{:08}{}", series.substr(0, star), step, series.substr(star + 1));
}

std::optional<Index> step_of(std::string_view series, std::string_view name) {
  const std::size_t star = series.find('*');
  if (star >= name.size()) return std::nullopt;
  Index step = -1;
  std::from_chars(name.data() + star, name.data() + name.size(), step);
  if (step < 0 || at_step(series, step) != name) return std::nullopt;
  return step;
}

}  // namespace fp64sim::names
