#include "python/bindings/calls.hpp"

#include <chrono>
#include <csignal>
#include <utility>

namespace fp64sim::python {
namespace {

namespace nb = nanobind;

using Clock = std::chrono::steady_clock;

// Taking the GIL can take milliseconds while other threads run Python.
constexpr std::chrono::milliseconds kBetweenSignalChecks{50};

thread_local Call* current = nullptr;
thread_local Clock::time_point next_signal_check;

nb::module_ reporting() { return nb::module_::import_("fp64sim._reporting"); }

// A path in a message may hold any bytes.
nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

nb::object with_keywords(std::string_view message) {
  return nb::module_::import_("fp64sim._flags").attr("with_keywords")(text_of(message));
}

template <class Work>
void with_gil(const Work& work) {
  if (current == nullptr) return;
  const nb::gil_scoped_acquire held;
  try {
    work();
  } catch (const nb::python_error&) {
    if (!current->raised) current->raised = std::current_exception();
  }
}

int caught_signal() {
  if (const Clock::time_point now = Clock::now(); now >= next_signal_check) {
    next_signal_check = now + kBetweenSignalChecks;
    with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }
  return current != nullptr && current->raised ? SIGINT : 0;
}

void log(Severity severity, std::string_view line) {
  with_gil([&] { reporting().attr("log")(severity >= Severity::notice, with_keywords(line)); });
}

void show(const ProgressReport& report) {
  with_gil([&] {
    current->has_shown_progress = true;
    reporting().attr("show")(report.fraction_done, text_of(report.text));
  });
}

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::config:
      return "ConfigError";
    case ErrorKind::machine:
      return "MachineError";
    case ErrorKind::diverged:
      return "DivergedError";
    case ErrorKind::interrupted:
      return "Interrupted";
    default:
      return "Error";
  }
}

}  // namespace

Call::Call() : outer_(std::exchange(current, this)) {
  next_signal_check = Clock::now() + kBetweenSignalChecks;
}

Call::~Call() { current = outer_; }

void Call::finish() {
  if (has_shown_progress) reporting().attr("erase")();
  if (raised) std::rethrow_exception(raised);
}

void add_callbacks(Options& options, bool shows_progress) {
  options.log = log;
  options.caught_signal = caught_signal;
  if (shows_progress) options.progress = show;
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object kind = nb::module_::import_("fp64sim._errors").attr(class_name(error.kind()));
      PyErr_SetObject(kind.ptr(), with_keywords(error.what()).ptr());
    }
  });
}

}  // namespace fp64sim::python
