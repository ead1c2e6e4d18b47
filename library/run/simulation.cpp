#include "fp64sim/simulation.hpp"

#include <atomic>

#include "engine/core/limits.hpp"
#include "library/arrays.hpp"
#include "library/configure.hpp"
#include "library/run/memory_run.hpp"
#include "library/session.hpp"

namespace fp64sim {
namespace {

template <class Items>
std::vector<std::string> names_of(const Items& items) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(item.name);
  return names;
}

}  // namespace

class Simulation::Parts {
 public:
  explicit Parts(const Options& options)
      : session_(options), run_([this](const Progress& progress) { session_.show(progress); }) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  // A GPU's memory is freed in its own context.
  ~Parts() {
    try {
      session_.call([&] { run_.attach(); });
    } catch (const Error&) {
      return;
    }
  }

  const Options& options() const { return session_.options(); }

  template <class Work>
  auto call(const Work& work) {
    const Turn turn(*this);
    return session_.call([&] {
      run_.attach();
      return work(run_);
    });
  }

 private:
  // A second caller is refused, not made to wait: it may be a callback of the first.
  struct Turn {
    explicit Turn(Parts& whose) : parts(whose) {
      if (parts.is_busy_.exchange(true))
        throw ConfigError("this simulation is in the middle of another call");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      parts.run_.detach();
      parts.is_busy_ = false;
    }

    Parts& parts;
  };

  Session session_;
  MemoryRun run_;
  std::atomic<bool> is_busy_ = false;
};

Simulation::Simulation(const Yaml& config, const Changes& changes, const Options& options)
    : parts_(std::make_unique<Parts>(options)) {
  parts_->call([&](MemoryRun& run) {
    Config read = configure(config, changes, options, {}, ArrayUse::copy);
    read.folder =
        std::filesystem::absolute(read.folder / ".").lexically_normal();  // for a reset after a chdir
    run.start(std::move(read));
  });
}

Simulation::Simulation(Simulation&&) noexcept = default;
Simulation& Simulation::operator=(Simulation&&) noexcept = default;
Simulation::~Simulation() = default;

void Simulation::advance(std::int64_t steps) {
  parts_->call([&](MemoryRun& run) { run.advance(steps); });
}

void Simulation::run() { advance(limits::kSteps); }

void Simulation::reset(const Changes& changes) {
  parts_->call([&](MemoryRun& run) { run.start(reconfigure(run.config(), changes, parts_->options())); });
}

std::int64_t Simulation::step() const {
  return parts_->call([](const MemoryRun& run) { return run.step(); });
}

double Simulation::time() const {
  return parts_->call([](const MemoryRun& run) { return run.time(); });
}

bool Simulation::finished() const {
  return parts_->call([](const MemoryRun& run) { return run.finished(); });
}

std::vector<std::string> Simulation::field_names() const {
  return parts_->call([](const MemoryRun& run) { return run.field_names(); });
}

int Simulation::past_levels(std::string_view field) const {
  return parts_->call([&](const MemoryRun& run) { return run.field(field).past_levels; });
}

NdArray Simulation::field(std::string_view name, int level) {
  return parts_->call([&](MemoryRun& run) { return run.read_whole(name, level); });
}

void Simulation::set_field(std::string_view name, const ArrayView& values, int level) {
  parts_->call([&](MemoryRun& run) { run.write(name, level, values); });
}

Simulation::Block Simulation::local(std::string_view name, int level) {
  return parts_->call([&](MemoryRun& run) { return run.read_block(name, level); });
}

std::vector<std::string> Simulation::scalar_names() const {
  return parts_->call([](const MemoryRun& run) { return run.scalar_names(); });
}

double Simulation::scalar(std::string_view name) const {
  return parts_->call([&](MemoryRun& run) { return run.scalar(name); });
}

void Simulation::set_scalar(std::string_view name, double value) {
  parts_->call([&](MemoryRun& run) { run.set_scalar(name, value); });
}

std::vector<std::string> Simulation::monitor_names() const {
  return parts_->call([](const MemoryRun& run) { return names_of(run.config().recording.monitors.values); });
}

std::vector<std::string> Simulation::probe_names() const {
  return parts_->call([](const MemoryRun& run) { return names_of(run.config().recording.probes); });
}

Series Simulation::monitor(std::string_view name) const {
  return parts_->call([&](const MemoryRun& run) {
    return run.records().monitor(place_of(name, names_of(run.config().recording.monitors.values), "monitor"));
  });
}

Series Simulation::probe(std::string_view name) const {
  return parts_->call([&](const MemoryRun& run) {
    return run.records().probe(place_of(name, names_of(run.config().recording.probes), "probe"));
  });
}

void Simulation::save(const std::filesystem::path& file) {
  parts_->call([&](MemoryRun& run) { run.save(file); });
}

}  // namespace fp64sim
