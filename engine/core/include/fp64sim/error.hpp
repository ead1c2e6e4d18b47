// What fp64sim throws, and the severity of what it logs.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#define FP64SIM_API __attribute__((visibility("default")))

namespace fp64sim {

struct Position;

enum class Severity { detail, info, notice, warning };

enum class ErrorKind { config, machine, internal, diverged, interrupted };

// what() is the whole message, as the command prints it.
class FP64SIM_API Error : public std::runtime_error {
 public:
  struct Parts {
    std::string place;  // "file:line:column", or empty
    std::string cause;
    std::string hint;  // what to do about it, or empty
  };

  Error(ErrorKind kind, const std::string& message, Parts parts);
  Error(ErrorKind kind, const std::string& message);  // the message is the cause
  Error(ErrorKind kind, const Position& where, std::string_view cause, std::string_view hint = {});

  ErrorKind kind() const { return kind_; }
  const std::string& place() const { return parts_.place; }
  const std::string& cause() const { return parts_.cause; }
  const std::string& hint() const { return parts_.hint; }

 private:
  ErrorKind kind_;
  Parts parts_;
};

// A bad config, input or option.
class FP64SIM_API ConfigError : public Error {
 public:
  ConfigError(const Position& where, std::string_view cause, std::string_view hint = {});
  explicit ConfigError(std::string_view cause, std::string_view hint = {});
  explicit ConfigError(const Error& error) : Error(error) {}
};

// The disk, the memory, the GPU or the compiler failed.
class FP64SIM_API MachineError : public Error {
 public:
  explicit MachineError(std::string_view cause, std::string_view hint = {});
  explicit MachineError(const Error& error) : Error(error) {}
};

// A field holds NaN or infinity.
class FP64SIM_API DivergedError : public Error {
 public:
  explicit DivergedError(const Error& error) : Error(error) {}
};

// A signal or the walltime ended the call early.
class FP64SIM_API InterruptedError : public Error {
 public:
  explicit InterruptedError(const Error& error) : Error(error) {}
};

}  // namespace fp64sim
