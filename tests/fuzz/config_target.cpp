#include <algorithm>

#include "engine/core/limits.hpp"
#include "io/config/config.hpp"
#include "tests/fuzz/target.hpp"

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace fp64sim;
  Config config;
  try {
    config = parse_config({"fuzz.yaml", {data, size}}, "no-such-folder", {"run.quiet=true"});
  } catch (const ConfigError& error) {
    const std::string_view message = error.what();
    promise(message.starts_with("fuzz.yaml:") || message.starts_with("--set:"), "an error has a position");
    return 0;
  }
  if (std::ssize(config.text) > limits::kConfigBytes) return 0;
  const Identity first = config.identity();
  const Identity again = parse_config({"as-run.yaml", config.text}, "no-such-folder").identity();
  const auto same = [](const Fact& a, const Fact& b) { return a.key == b.key && a.value == b.value; };
  promise(std::equal(first.begin(), first.end(), again.begin(), again.end(), same),
          "the text as run is the same problem");
  return 0;
}
