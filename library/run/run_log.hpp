// What a run says, for its run.log.
#pragma once

#include <filesystem>
#include <string>

#include "engine/core/log.hpp"

namespace fp64sim {

// While it lives, the root keeps this thread's messages, and passes them on.
class RunLog {
 public:
  RunLog();

  void append_to(const std::filesystem::path& file);  // the lines since the last call
  // Appends the error that ends the run too, if the disk still lets it.
  void append_error(std::string_view error, const std::filesystem::path& file);

 private:
  void keep(std::string_view line);

  log::Redirect redirect_;
  std::string kept_;
};

}  // namespace fp64sim
