// Errors with a place in the user's text.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "fp64sim/error.hpp"

namespace fp64sim {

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

// "file:line:column: severity: cause", then the line with a caret under it, then the hint.
std::string diagnostic(const Position& where, std::string_view severity, std::string_view cause,
                       std::string_view hint = {});

// A bug in fp64sim.
class InternalError : public Error {
 public:
  explicit InternalError(std::string_view cause)
      : Error(ErrorKind::internal, Position(), cause, "this is a bug in fp64sim") {}
};

// Call in a `catch` block: whatever was thrown, as an Error.
Error current_error();

}  // namespace fp64sim
