#include "library/session.hpp"

#include <omp.h>

#include <cstdio>

#include "engine/core/version.hpp"
#include "engine/parallel/mpi/mpi_transport.hpp"

namespace fp64sim {

std::string_view version() { return release(); }

void rethrow_for_caller() {
  const Error error = current_error();
  switch (error.kind()) {
    case ErrorKind::config:
      throw ConfigError(error);
    case ErrorKind::machine:
      throw MachineError(error);
    case ErrorKind::diverged:
      throw DivergedError(error);
    case ErrorKind::interrupted:
      throw InterruptedError(error);
    default:
      throw Error(error);
  }
}

Session::Session(const Options& options)
    : options_(options), mpi_(options.communicator ? mpi_transport(*options.communicator) : nullptr) {}

void Session::show(const Progress& progress) const {
  if (!options_.progress || !world::is_root()) return;
  options_.progress({progress.first_step, progress.step, progress.last_step.value_or(-1),
                     progress_line(progress), progress.fraction_done()});
}

void Session::say(Severity severity, std::string_view line) const {
  if (!world::is_root() || severity == Severity::detail) return;
  if (options_.log) return options_.log(severity, line);
  if (severity >= Severity::notice) std::fputs((std::string(line) + "\n").c_str(), stderr);
}

Session::Scope::Scope(const Session& session)
    : ranks_(session.mpi_ ? *session.mpi_ : alone()),
      log_([&session](Severity severity, std::string_view line) { session.say(severity, line); }),
      signals_(session.options_.caught_signal, session.start_),
      callers_threads_(omp_get_max_threads()) {}

Session::Scope::~Scope() { omp_set_num_threads(callers_threads_); }

}  // namespace fp64sim
