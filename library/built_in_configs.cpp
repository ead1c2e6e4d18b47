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

}  // namespace

std::vector<BuiltInConfig> built_in_configs() {
  constexpr std::size_t kCommentMark = 2;
  std::vector<BuiltInConfig> configs;
  for (const auto& [file, text] : embedded_configs())
    configs.push_back(
        {without_yaml_extension(file), text.substr(kCommentMark, text.find('\n') - kCommentMark)});
  return configs;
}

std::string write_built_in_config(std::string_view name) {
  name = without_yaml_extension(name);
  std::string file = std::string(name).append(kYamlExtension);
  const auto found = embedded_configs().find(file);
  if (found == embedded_configs().end()) {
    std::vector<std::string_view> names;
    for (const BuiltInConfig& config : built_in_configs()) names.push_back(config.name);
    const std::string hint = did_you_mean(name, names);
    throw ConfigError("there is no built-in config " + in_quotes(name),
                      hint.empty() ? "there are " + listed(names) : hint);
  }
  if (disk::exists(file))
    throw ConfigError(file + " exists already, and is left as it is", "rename it, or go to another folder");
  disk::File written(file, O_WRONLY | O_CREAT | O_EXCL);
  try {
    written.write(found->second, 0);
    written.close();
  } catch (const MachineError&) {
    disk::remove(file);  // half of a config may well be valid
    throw;
  }
  return file;
}

}  // namespace fp64sim
