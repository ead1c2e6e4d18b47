// Three kinds of failure, by whose fault it is: the user's input, the machine, or fp64sim.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fp64sim {

enum class ExitCode { success = 0, machine_failed = 1, bad_input = 2, diverged = 3, interrupted = 75 };

struct SourceFile {
  std::string name;
  std::string text;  // UTF-8
};

// Where the user wrote something. Lines and columns count from 1; a position without a file is unknown.
struct Position {
  std::shared_ptr<const SourceFile> file;
  int line = 0;
  int column = 0;
};

// "file:line:column: severity: cause", then the line with a caret under it, then the mend.
std::string diagnostic(const Position& where, std::string_view severity, std::string_view cause,
                       std::string_view mend = {});

// what() is the whole message, ready to print.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

// A bad config, input file or command line.
class ConfigError : public Error {
 public:
  ConfigError(const Position& where, std::string_view cause, std::string_view mend = {})
      : Error(ExitCode::bad_input, diagnostic(where, "error", cause, mend)) {}
  explicit ConfigError(std::string_view cause, std::string_view mend = {}) : ConfigError({}, cause, mend) {}
};

// The disk, the memory, the GPU or the compiler failed.
class MachineError : public Error {
 public:
  explicit MachineError(std::string_view cause, std::string_view mend = {})
      : Error(ExitCode::machine_failed, diagnostic({}, "error", cause, mend)) {}
};

class InternalError : public Error {
 public:
  explicit InternalError(std::string_view cause)
      : Error(ExitCode::machine_failed, diagnostic({}, "internal error", cause, "this is a bug in fp64sim")) {
  }
};

}  // namespace fp64sim
