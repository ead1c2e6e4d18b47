// Messages for the user. They go to standard error, unless the calling thread has redirected them.
#pragma once

#include <functional>
#include <string_view>

#include "fp64sim/error.hpp"

namespace fp64sim::log {

void detail(std::string_view message);   // for a run's log file alone
void info(std::string_view message);     // what the run is doing
void notice(std::string_view message);   // something that the user may not expect
void warning(std::string_view message);  // something that the user should probably fix
void diagnostic(std::string_view text);  // a warning that already has its place and its "warning:"

using Sink = std::function<void(Severity, std::string_view line)>;

// While it lives, this thread's messages go to `sink`.
class Redirect {
 public:
  explicit Redirect(Sink sink);
  ~Redirect();
  Redirect(const Redirect&) = delete;
  Redirect& operator=(const Redirect&) = delete;

  void pass_on(Severity severity, std::string_view line) const;  // to where it would have gone otherwise

 private:
  Sink sink_;
  const Sink* previous_;
};

}  // namespace fp64sim::log
