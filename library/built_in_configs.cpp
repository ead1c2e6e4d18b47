#include "library/built_in_configs.hpp"

#include <fcntl.h>

#include <map>

#include "engine/core/wording.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_configs();

namespace {

constexpr std::string_view kYamlExtension = ".yaml";

std::string_view without_yaml_extension(std::string_view file) {
  if (file.ends_with(kYamlExtension)) file.remove_suffix(kYamlExtension.size());
  return file;
}

void write_embedded(const std::string& file) {
  disk::File written(file, O_WRONLY | O_CREAT | O_EXCL);
  try {
    written.write(embedded_configs().at(file), 0);
    written.close();
  } catch (const MachineError&) {
    disk::remove(file);  // half of a config may well be valid
    throw;
  }
}

}  // namespace

std::vector<BuiltInConfig> built_in_configs() {
  constexpr std::size_t kCommentMark = 2;
  std::vector<BuiltInConfig> configs;
  for (const auto& [file, text] : embedded_configs()) {
    if (!file.ends_with(kYamlExtension)) continue;
    configs.push_back(
        {without_yaml_extension(file), text.substr(kCommentMark, text.find('\n') - kCommentMark)});
  }
  return configs;
}

std::string write_built_in_config(std::string_view name) {
  name = without_yaml_extension(name);
  std::string file = std::string(name).append(kYamlExtension);
  if (!embedded_configs().contains(file)) {
    std::vector<std::string_view> names;
    for (const BuiltInConfig& config : built_in_configs()) names.push_back(config.name);
    const std::string hint = did_you_mean(name, names);
    throw ConfigError("there is no built-in config " + in_quotes(name),
                      hint.empty() ? "there are " + listed(names) : hint);
  }
  std::vector<std::string> files{file};
  if (const std::string input = std::string(name) + ".npy"; embedded_configs().contains(input))
    files.push_back(input);
  for (const std::string& each : files) {
    if (disk::exists(each))
      throw ConfigError(each + " exists already, and is left as it is", "rename it, or go to another folder");
  }
  for (const std::string& each : files) write_embedded(each);
  return file;
}

}  // namespace fp64sim
