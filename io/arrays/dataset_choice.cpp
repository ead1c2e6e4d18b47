#include "io/arrays/dataset_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "engine/core/wording.hpp"

namespace fp64sim {

std::string wanted_dataset(const ArrayFile& file) {
  const std::string given = file.dataset.value_or("");
  return given.substr(given.starts_with('/') ? 1 : 0);
}

void refuse_choice_of_dataset(const ArrayFile& file, const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 20;
  const std::vector<std::string_view> all(names.begin(), names.end());
  const std::string choices = listed(std::span(all).first(std::min(all.size(), kMostShown))) +
                              (all.size() > kMostShown ? ", ..." : "");
  if (!file.dataset) {
    file.refuse(
        fmt::format("holds {} datasets", names.size()),
        (file.is_in_config() ? "choose one with 'dataset': " : "choose one, as FILE:DATASET: ") + choices);
  }
  const std::string guess = did_you_mean(wanted_dataset(file), all);
  file.refuse("has no dataset " + in_quotes(*file.dataset), guess.empty() ? "it holds " + choices : guess);
}

}  // namespace fp64sim
