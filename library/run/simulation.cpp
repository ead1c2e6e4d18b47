#include "fp64sim/simulation.hpp"

#include <algorithm>
#include <atomic>
#include <tuple>

#include "engine/core/limits.hpp"
#include "library/agreement.hpp"
#include "library/arrays.hpp"
#include "library/configure.hpp"
#include "library/hardware/rank_choice.hpp"
#include "library/run/memory_run.hpp"
#include "library/session.hpp"
#include "library/team.hpp"

namespace fp64sim {
namespace {

template <class Items>
std::vector<std::string> names_of(const Items& items) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(item.name);
  return names;
}

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

// Whether the way back that is planned for `present` gives what is `wanted`.
bool serves(const GradientRequest& present, const GradientRequest& wanted) {
  const auto covers = [&](std::vector<std::string> GradientRequest::*names) {
    return std::ranges::all_of(
        wanted.*names, [&](const std::string& name) { return std::ranges::count(present.*names, name) > 0; });
  };
  return std::tie(present.of, present.inputs, present.is_vjp) ==
             std::tie(wanted.of, wanted.inputs, wanted.is_vjp) &&
         covers(&GradientRequest::fields) && covers(&GradientRequest::probes) &&
         covers(&GradientRequest::scalars);
}

GradientRequest request_for_vjp(const std::vector<std::string>& wrt, const Simulation::Outputs& outputs) {
  return {.inputs = wrt,
          .is_vjp = true,
          .fields = outputs.fields,
          .scalars = outputs.scalars,
          .probes = outputs.probes};
}

// Before a reset gives up the fields.
void require_split(const Config& config, int ranks) {
  const Index3& shape = config.problem.grid.shape;
  const std::optional<Index3>& split = config.run.decomposition;
  world::agree(
      [&] { split ? Decomposition(shape, *split, ranks) : Decomposition::least_halo(shape, {}, ranks); });
}

}  // namespace

class Simulation::Parts {
 public:
  explicit Parts(const Options& options) : session_(options) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  ~Parts() {
    try {
      session_.call([&] { end_runs(); });
    } catch (const Error&) {
      return;
    }
  }

  const Options& options() const { return session_.options(); }
  const Config& config() const { return runs_.front()->config(); }

  // The ranks keep their backends, unless the config asks for another count of them.
  void start(const std::function<Config()>& read, const RunState* state = nullptr) {
    const Turn turn(is_busy_);
    session_.call([&] {
      Config config = read();
      config.run.leaves_gpu_if_small = may_leave_gpu_alone(config.run, Caller::program);
      const int size = choose_team_size(config, Caller::program);
      if (!runs_.empty()) require_split(config, size * world::size());
      std::unique_ptr<Team> other = size != std::ssize(runs_) ? std::make_unique<Team>(size) : nullptr;
      std::vector<Config> configs(size);
      (other ? other : team_)->run([&](int member) { configs[member] = config_for_each_rank(config); });
      if (other) {
        end_runs();
        team_ = std::move(other);
        for (int member = 0; member < size; ++member)
          runs_.push_back(std::make_unique<MemoryRun>([this](const Progress& each) { session_.show(each); }));
      }
      on_each_rank([&](MemoryRun& run, int member) { run.start(std::move(configs[member]), state); });
    });
  }

  // Gives the result of this process's first rank.
  template <class Work>
  auto call(const Work& work) {
    const Turn turn(is_busy_);
    return session_.call([&] {
      using Result = std::invoke_result_t<Work, MemoryRun&>;
      if constexpr (std::is_void_v<Result>) {
        on_each_rank([&](MemoryRun& run, int) { work(run); });
      } else {
        std::optional<Result> first;
        on_each_rank([&](MemoryRun& run, int member) {
          Result own = work(run);
          if (member == 0) first = std::move(own);
        });
        return std::move(first).value();
      }
    });
  }

  // Afterwards the run is at its end, and remembers enough to go back.
  void run_for(const GradientRequest& wanted) {
    const MemoryRun::Readiness readiness = call([](const MemoryRun& run) { return run.readiness(); });
    const bool is_planned = serves(config().request, wanted) && config().problem.gradient;
    if (!is_planned || readiness == MemoryRun::Readiness::none) {
      start([&] {
        Config next = reconfigure(config(), {}, options(), is_planned ? config().request : wanted);
        if (next.problem.gradient) return next;
        throw ConfigError("the config has no section 'gradient'",
                          "add one, or say what to take the gradient of, and for what");
      });
    }
    call([](MemoryRun& run) { run.run_for_gradient(); });
  }

 private:
  // A second caller is refused, not made to wait: it may be a callback of the first.
  struct Turn {
    explicit Turn(std::atomic<bool>& flag) : is_busy(flag) {
      if (is_busy.exchange(true)) throw ConfigError("this simulation is in the middle of another call");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_busy = false; }

    std::atomic<bool>& is_busy;
  };

  void on_each_rank(const std::function<void(MemoryRun&, int member)>& work) {
    team_->run([&](int member) {
      const auto detach = [](MemoryRun* run) { run->detach(); };
      const std::unique_ptr<MemoryRun, decltype(detach)> attached(runs_[member].get(), detach);
      attached->attach();
      work(*attached, member);
    });
  }

  // A GPU's memory is freed in its own context.
  void end_runs() {
    if (runs_.empty()) return;
    team_->run([&](int member) {
      runs_[member]->attach();
      runs_[member].reset();
    });
    runs_.clear();
  }

  Session session_;
  std::unique_ptr<Team> team_;
  std::vector<std::unique_ptr<MemoryRun>> runs_;  // by member
  std::atomic<bool> is_busy_ = false;
};

struct Simulation::Origin::Kept {
  yaml::NodePtr tree;
  std::filesystem::path folder;
  std::vector<std::string> warnings;
  bool lacks_assignments;
};

Simulation::Simulation(const Yaml& config, const Changes& changes, const Options& options)
    : parts_(std::make_unique<Parts>(options)) {
  parts_->start([&] {
    Config read = configure(config, changes, options, {}, ArrayUse::copy);
    read.folder =
        std::filesystem::absolute(read.folder / ".").lexically_normal();  // for a reset after a chdir
    return read;
  });
}

Simulation::Simulation(Simulation&&) noexcept = default;
Simulation& Simulation::operator=(Simulation&&) noexcept = default;
Simulation::~Simulation() = default;

void Simulation::advance(std::int64_t steps) {
  parts_->call([&](MemoryRun& run) { run.advance(steps); });
}

void Simulation::run() { advance(limits::kSteps); }

void Simulation::reset(const Changes& changes) { reset_from(origin(), changes); }

// The last gradient stays planned, since the next is likely to be the same, unless the changes rule it out.
void Simulation::reset_from(const Origin& origin, const Changes& changes) {
  parts_->start([&] {
    Config earlier;
    earlier.tree = origin.kept_->tree;
    earlier.folder = origin.kept_->folder;
    earlier.warnings = origin.kept_->warnings;
    try {
      return reconfigure(earlier, changes, parts_->options(), parts_->config().request);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::config || serves({}, parts_->config().request)) throw;
      return reconfigure(earlier, changes, parts_->options(), GradientRequest{});
    }
  });
}

Simulation::ValueAndGradients Simulation::gradient(const std::optional<std::string>& of,
                                                   const std::optional<std::vector<std::string>>& wrt) {
  parts_->run_for({.of = of, .inputs = wrt});
  return parts_->call([](MemoryRun& run) { return run.go_back({}); });
}

Gradients Simulation::vjp(const std::vector<std::string>& wrt, const Cotangents& cotangents) {
  run_for_vjp(wrt, {keys_of(cotangents.fields), keys_of(cotangents.probes), keys_of(cotangents.scalars)});
  return parts_->call([&](MemoryRun& run) { return run.go_back(cotangents); }).gradients;
}

void Simulation::run_for_vjp(const std::vector<std::string>& wrt, const Outputs& outputs) {
  parts_->run_for(request_for_vjp(wrt, outputs));
}

bool Simulation::Origin::lacks_assignments() const { return kept_->lacks_assignments; }

bool Simulation::Origin::operator==(const Origin& other) const {
  return kept_->tree == other.kept_->tree && lacks_assignments() == other.lacks_assignments();
}

std::vector<std::string> Simulation::Origin::keys_under(std::string_view path) const {
  const yaml::Node* node = kept_->tree.get();
  for (std::size_t start = 0; node != nullptr && start <= path.size();) {
    const std::string_view key = path.substr(start, path.find('.', start) - start);
    const yaml::Node* below = node->find(key);
    for (std::size_t i = 0; i < node->items.size(); ++i)
      below = std::to_string(i) == key ? node->items[i].get() : below;
    node = below;
    start += key.size() + 1;
  }
  std::vector<std::string> keys;
  if (node == nullptr) return keys;
  for (const yaml::Entry& entry : node->entries) keys.push_back(entry.key->text);
  return keys;
}

Simulation::Origin Simulation::origin() const {
  return parts_->call([](const MemoryRun& run) {
    const Config& config = run.config();
    Origin origin;
    origin.kept_ = std::make_shared<const Origin::Kept>(
        Origin::Kept{config.tree, config.folder, config.warnings, run.is_changed()});
    return origin;
  });
}

Simulation::Simulation(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

std::string Simulation::to_bytes() {
  const RunState state = parts_->call([](MemoryRun& run) { return run.state(); });
  return Session(parts_->options()).call([&] { return packed(parts_->config(), state); });
}

Simulation Simulation::from_bytes(std::string_view bytes, const Options& options) {
  Simulation simulation(std::make_unique<Parts>(options));
  RunState state;
  const auto read = [&] {
    UnpackedRun run = unpacked(bytes);
    apply_options(options, run.config.run);
    state = std::move(run.state);
    return std::move(run.config);
  };
  simulation.parts_->start(read, &state);
  return simulation;
}

std::map<std::string, std::vector<double>> Simulation::params() const {
  return parts_->call([](const MemoryRun& run) { return run.config().params; });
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

NdArray Simulation::field_on_device(std::string_view name, int level) {
  return parts_->call([&](MemoryRun& run) { return run.read_on_device(name, level); });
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

std::vector<std::string> Simulation::profile_names() const {
  return parts_->call(
      [](const MemoryRun& run) { return names_of(run.config().recording.monitors.profiles); });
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

Series Simulation::profile(std::string_view name) const {
  return parts_->call([&](const MemoryRun& run) {
    const Config& config = run.config();
    return run.records().profile(place_of(name, names_of(config.recording.monitors.profiles), "profile"),
                                 config.problem.grid);
  });
}

void Simulation::save(const std::filesystem::path& file) {
  parts_->call([&](MemoryRun& run) { run.save(file); });
}

}  // namespace fp64sim
