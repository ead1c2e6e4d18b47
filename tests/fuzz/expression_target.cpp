#include "engine/expr/syntax.hpp"
#include "tests/fuzz/target.hpp"

namespace {

std::string canonical(std::string_view text) {
  return canonical_text(fp64sim::parse_expression(text, [&](std::size_t offset) {
    promise(offset <= text.size(), "a position lies in the text");
    return fp64sim::Position{};
  }));
}

}  // namespace

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string once;
  try {
    once = canonical({data, size});
  } catch (const fp64sim::ConfigError&) {
    return 0;
  }
  promise(canonical(once) == once, "the canonical text reads back as itself");
  return 0;
}
