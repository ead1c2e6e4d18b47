// Stands in for libFuzzer in an ordinary build: runs a target on each file of a folder, and on seeded
// mutations of it.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>

#include "tests/fuzz/target.hpp"

namespace {

constexpr int kMutations = 400;

void mutate(std::string& text, std::mt19937& random) {
  constexpr std::string_view kTelling = "0123456789-+*/^.,:()[]{}&'\"#\n\t xyzt";
  const std::size_t at = random() % (text.size() + 1);
  const std::size_t length = 1 + random() % 8;
  switch (random() % 4) {
    case 0:
      text.erase(at, length);
      break;
    case 1:
      text.insert(at, text.substr(random() % (text.size() + 1), length));
      break;
    case 2:
      text.replace(at, 1, 1, kTelling[random() % kTelling.size()]);
      break;
    default:
      text.replace(at, 1, 1, static_cast<char>(random()));
  }
}

}  // namespace

int main(int argc, char** argv) {
  promise(argc == 2, "the one argument is a folder of inputs");
  int inputs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    std::ifstream stream(entry.path(), std::ios::binary);
    const std::string seed(std::istreambuf_iterator<char>(stream), {});
    std::mt19937 random(seed.size());
    for (int i = 0; i <= kMutations; ++i, ++inputs) {
      std::string text = seed;
      for (int changes = i == 0 ? 0 : 1 + i % 3; changes > 0; --changes) mutate(text, random);
      LLVMFuzzerTestOneInput(text.data(), text.size());
    }
  }
  promise(inputs > 0, "the folder holds inputs");
  std::printf("%d inputs\n", inputs);
}
