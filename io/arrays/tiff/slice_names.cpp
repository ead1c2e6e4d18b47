#include "io/arrays/tiff/slice_names.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "io/arrays/attribute_text.hpp"

namespace fp64sim::tiffs {
namespace {

constexpr const char* kDigits = "0123456789";

bool has_wildcard(const std::filesystem::path& path) {
  return path.native().find_first_of("*?") != std::string::npos;
}

std::size_t start_of_suffix(const std::string& name) { return std::min(name.rfind('.'), name.size()); }

std::string with_small_suffix(const std::string& name) {
  return name.substr(0, start_of_suffix(name)) + lower_case(name.substr(start_of_suffix(name)));
}

bool has_tiff_suffix(const std::string& name) {
  const std::string suffix = lower_case(name.substr(start_of_suffix(name)));
  return suffix == ".tif" || suffix == ".tiff";
}

// Hidden files never count. Nor do those with other suffixes, unless a pattern finds nothing else.
std::vector<std::string> matching_names(const ArrayFile& file, const std::filesystem::path& folder,
                                        const std::string& pattern) {
  std::vector<std::string> tiffs, others;
  const std::string wanted = with_small_suffix(pattern);
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, error);
       entry != std::filesystem::directory_iterator() && std::ssize(tiffs) <= limits::kSlices;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.starts_with('.') || entry->is_directory(ignored)) continue;
    if (!pattern.empty() && fnmatch(wanted.c_str(), with_small_suffix(name).c_str(), 0) != 0) continue;
    if (has_tiff_suffix(name)) {
      tiffs.push_back(std::move(name));
    } else if (!pattern.empty() && std::ssize(others) <= limits::kSlices) {
      others.push_back(std::move(name));
    }
  }
  if (error) file.refuse(fmt::format("cannot be listed: {}", error.message()));
  return tiffs.empty() ? others : tiffs;
}

// "scan2_010.tif" has the form "scan/_/", and the numbers 2 and 10.
struct SliceName {
  explicit SliceName(std::string given) : text(std::move(given)) {
    const std::string stem = has_tiff_suffix(text) ? text.substr(0, start_of_suffix(text)) : text;
    for (std::size_t at = 0; at < stem.size();) {
      const std::size_t end = std::min(stem.find_first_not_of(kDigits, at), stem.size());
      if (end == at) {
        form += stem[at++];
        continue;
      }
      const std::size_t first = std::min(stem.find_first_not_of('0', at), end - 1);
      numbers.emplace_back(end - first, stem.substr(first, end - first));
      form += '/';
      at = end;
    }
  }

  using Digits = std::pair<std::size_t, std::string>;  // with their count, so that they sort as numbers
  std::string text;
  std::string form;
  std::vector<Digits> numbers;
};

std::string successor(std::string digits) {
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    if (++*digit <= '9') return digits;
    *digit = '0';
  }
  return '1' + digits;
}

void require_one_form(const ArrayFile& file, const std::vector<SliceName>& names) {
  std::map<std::string_view, Index> counts;
  for (const SliceName& name : names) ++counts[name.form];
  if (counts.size() == 1) return;
  const SliceName& usual = *std::ranges::max_element(
      names, {}, [&](const SliceName& name) { return std::pair(counts[name.form], name.numbers.size()); });
  const SliceName& odd =
      *std::ranges::find_if(names, [&](const SliceName& name) { return name.form != usual.form; });
  const std::size_t last_digit = usual.text.find_last_of(kDigits);
  const std::string example =
      last_digit == std::string::npos
          ? ""
          : fmt::format(" such as '{}*[0-9]{}'",
                        usual.text.substr(0, usual.text.find_last_not_of(kDigits, last_digit) + 1),
                        usual.text.substr(last_digit + 1));
  file.refuse(fmt::format("has files of more than one series: {} is not named like {}", in_quotes(odd.text),
                          in_quotes(usual.text)),
              fmt::format("move the others away, or choose the slices with a pattern{}", example));
}

// One of the numbers in the names must count the slices. Others may go along, as a time or a position does.
void require_no_gap(const ArrayFile& file, const std::vector<SliceName>& names) {
  auto furthest = names.begin();  // that any of them counts to
  std::vector<std::size_t> varying;
  for (std::size_t place = 0; place < names[0].numbers.size(); ++place) {
    const auto end = std::ranges::adjacent_find(names, [&](const SliceName& one, const SliceName& next) {
      return successor(one.numbers[place].second) != next.numbers[place].second;
    });
    if (end == names.end()) return;
    furthest = std::max(furthest, end);
    if (std::ranges::any_of(
            names, [&](const SliceName& name) { return name.numbers[place] != names[0].numbers[place]; }))
      varying.push_back(place);
  }
  const SliceName &before = furthest[0], &after = furthest[1];
  const std::string pair = fmt::format("{} and {}", in_quotes(before.text), in_quotes(after.text));
  if (before.numbers == after.numbers)
    file.refuse("has two slices with one number: " + pair, "move one of them away");
  if (varying.size() > 1) {
    file.refuse("has a gap, or more than one series, between " + pair,
                "restore the missing slices, or choose one series with a pattern in which one number varies");
  }
  file.refuse(fmt::format("has a gap: slice {} is missing between {}",
                          successor(before.numbers[varying[0]].second), pair),
              "restore it; if the gap is meant, number the files without one");
}

}  // namespace

bool names_slices(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::is_directory(path, absent) ||
         (has_wildcard(path) && !std::filesystem::exists(path, absent));
}

std::vector<std::filesystem::path> slice_paths(const ArrayFile& file) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(file.path, absent);
  const std::filesystem::path folder = is_folder ? file.path : file.path.parent_path();
  if (!folder.empty() && !std::filesystem::is_directory(folder, absent)) {
    file.refuse("is in a folder that does not exist",
                has_wildcard(folder) ? "a * can stand only in the names of the files" : "");
  }
  std::vector<std::string> found = matching_names(file, folder, is_folder ? "" : file.path.filename());
  if (found.empty() && !is_folder) file.refuse("matches no file");
  if (found.empty()) {
    file.refuse(
        "is a folder without .tif or .tiff files",
        "a Zarr store, or slices in another format, must first be saved as one .npy, TIFF or HDF5 file");
  }
  if (std::ssize(found) > limits::kSlices) {
    file.refuse(fmt::format("has more than {} slices, which is the limit", limits::kSlices),
                "save them as one TIFF or HDF5 file");
  }
  std::ranges::sort(found, {}, [](const std::string& name) { return std::pair(lower_case(name), name); });
  std::vector<SliceName> names(found.begin(), found.end());
  if (names.size() > 1 &&
      !std::ranges::all_of(names, [](const SliceName& name) { return name.numbers.empty(); })) {
    require_one_form(file, names);
    std::ranges::stable_sort(names, {}, &SliceName::numbers);
    require_no_gap(file, names);
  }
  std::vector<std::filesystem::path> paths;
  paths.reserve(names.size());
  for (const SliceName& name : names) paths.push_back(folder / name.text);
  return paths;
}

}  // namespace fp64sim::tiffs
