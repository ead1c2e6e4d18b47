// `fp64sim init`: the files of configs/, which are built into the program.
#include <fcntl.h>
#include <fmt/core.h>

#include <map>

#include "app/commands.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_configs();

namespace {

constexpr std::string_view kExtension = ".yaml";

std::string_view stem(std::string_view file) {
  if (file.ends_with(kExtension)) file.remove_suffix(kExtension.size());
  return file;
}

void list_configs() {
  constexpr std::size_t kCommentMark = 2;
  for (const auto& [file, text] : embedded_configs())
    fmt::print("{:<19}{}\n", stem(file), text.substr(kCommentMark, text.find('\n') - kCommentMark));
  fmt::print("\n`fp64sim init NAME` writes NAME.yaml into this folder.\n");
}

void write_config(std::string_view name) {
  const std::string file = std::string(name).append(kExtension);
  const auto found = embedded_configs().find(file);
  if (found == embedded_configs().end()) {
    std::vector<std::string_view> names;
    for (const auto& config : embedded_configs()) names.push_back(stem(config.first));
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
  fmt::print("wrote {0}; `fp64sim run {0}` runs it\n", file);
}

}  // namespace

ExitCode init_command(const InitOptions& options) {
  world::on_root([&] { options.name ? write_config(stem(*options.name)) : list_configs(); });
  return ExitCode::success;
}

}  // namespace fp64sim
