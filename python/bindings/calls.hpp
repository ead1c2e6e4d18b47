// Calls into the library from Python: without the GIL, and with Python's signal handlers and logging.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <type_traits>

#include "fp64sim/options.hpp"

namespace fp64sim::python {

// The callbacks hold no Python object, so options can be copied and dropped without the GIL.
void add_callbacks(Options& options, bool shows_progress);

// Turns an Error into the class of its kind in fp64sim._errors.
void translate_errors();

// One call on this thread. A callback may not throw, so what it raises is kept here, and stops the work as
// Ctrl-C would.
class Call {
 public:
  Call();
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  void finish();  // with the GIL. Takes the progress bar away, and throws what a callback has raised.

  std::exception_ptr raised;
  bool has_shown_progress = false;

 private:
  Call* outer_;
};

template <class Work>
auto without_gil(const Work& work) {
  Call call;
  const auto release_and_work = [&] {
    try {
      const nanobind::gil_scoped_release released;
      return work();
    } catch (const Error&) {
      call.finish();
      throw;
    }
  };
  if constexpr (std::is_void_v<decltype(work())>) {
    release_and_work();
    call.finish();
  } else {
    auto result = release_and_work();
    call.finish();
    return result;
  }
}

}  // namespace fp64sim::python
