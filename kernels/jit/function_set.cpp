#include "kernels/jit/function_set.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <mutex>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include "engine/core/error.hpp"
#include "engine/core/log.hpp"
#include "engine/core/timings.hpp"
#include "engine/core/waiting.hpp"

namespace fp64sim::jit {
namespace {

// Seconds of one core. The compiler reads the prelude, and then takes about equally long for each line.
constexpr double kCostOfABatch = 0.15, kCostOfAByte = 3e-5;
// A run that has lost this much of that cost is likely to go on, and often has a core to spare.
constexpr double kShareThatStartsCompiler = 0.15;
constexpr double kLossWorthALook = 5e-4, kLossWorthANote = 2e-3;

// An entry of this kind serves any compiler.
CacheKey common_key(const Toolchain& tools, std::string_view kind, std::string_view name) {
  return tools.key_for(fmt::format("{} {}", kind, name), "any");
}

// Adds the library that holds a function to those that are known, by digest. False if the cache lacks it.
// With no `compiler`, that of any will do.
bool fetch(const Toolchain& tools, const std::string& function, const std::string& compiler,
           std::map<std::string, std::string>& libraries) {
  const std::optional<std::string> name = find_in_cache(tools.key_for(function, compiler));
  if (!name || libraries.contains(*name)) return name.has_value();
  std::optional<std::string> bytes = find_in_cache(common_key(tools, "library", *name));
  if (bytes) libraries[*name] = std::move(*bytes);
  return bytes.has_value();
}

bool fetch_own(const Toolchain& tools, const std::string& function,
               std::map<std::string, std::string>& libraries) {
  if (tools.compilers().empty()) return fetch(tools, function, "", libraries);
  return std::ranges::any_of(tools.compilers(), [&](const Toolchain::Compiler& compiler) {
    return fetch(tools, function, compiler.identity, libraries);
  });
}

// A loaded library holds a file descriptor, so the sets of a process share it.
std::shared_ptr<const HostLibrary> shared_library(const std::string& bytes) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const HostLibrary>> loaded;
  const std::scoped_lock lock(mutex);
  std::erase_if(loaded, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const HostLibrary>& known = loaded[digest(bytes)];
  std::shared_ptr<const HostLibrary> library = known.lock();
  if (!library) known = library = std::make_shared<const HostLibrary>(HostLibrary::from_bytes(bytes));
  return library;
}

}  // namespace

// It owns all that it uses, and reads no variable of the environment, so any thread can build it.
struct FunctionSet::Batch {
  Toolchain tools;
  CacheKey lock;  // one for the set, since its ranks may each want other functions
  std::string prelude;
  std::map<std::string, std::string> units;  // by the function's name

  // The libraries that hold the functions, by digest.
  std::map<std::string, std::string> build() {
    std::map<std::string, std::string> libraries;
    with_cache_lock(lock, [&] {
      std::erase_if(units, [&](const auto& unit) { return fetch_own(tools, unit.first, libraries); });
      if (!units.empty()) compile(libraries);
    });
    return libraries;
  }

  void compile(std::map<std::string, std::string>& libraries) const {
    std::vector<std::string> texts;
    for (const auto& unit : units) texts.push_back(unit.second);
    MachineError failure = tools.lack_of_compiler();
    for (const Toolchain::Compiler& compiler : tools.compilers()) {
      try {
        const std::string bytes = tools.compile(compiler, prelude, texts), name = digest(bytes);
        put_in_cache(common_key(tools, "library", name), bytes);
        for (const auto& unit : units) put_in_cache(tools.key_for(unit.first, compiler.identity), name);
        libraries[name] = bytes;
        return;
      } catch (const MachineError& error) {
        failure = error;
      }
    }
    // Compute nodes often have half a compiler. What another node compiled will do.
    for (const auto& unit : units) {
      if (!fetch(tools, unit.first, "", libraries)) throw MachineError(failure);
    }
  }
};

// Builds a batch on a thread of its own. If the process ends meanwhile, the compiler's guardian cleans up.
class FunctionSet::Job {
 public:
  using Clock = std::chrono::steady_clock;

  Job(Batch batch, std::vector<Function*> wanted) : functions(std::move(wanted)) {
    sigset_t all, before;  // signals are for the run's own threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      thread_ = std::thread([this, own = std::move(batch)]() mutable { work(own); });
    } catch (const std::system_error&) {
      failure = MachineError("there is no thread to compile on");
      is_done = true;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  ~Job() {
    is_given_up_ = true;
    if (thread_.joinable()) thread_.join();
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // In a forked child, its thread is gone, and may have left the members half written.
  static void forget_if_inherited(std::unique_ptr<Job>& job) {
    if (job && job->process_ != getpid()) static_cast<void>(job.release());  // NOLINT
  }

  double seconds_so_far() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  std::vector<Function*> functions;
  std::atomic<bool> is_done = false;  // and then it has one of these:
  std::map<std::string, std::string> libraries;
  std::optional<Error> failure;

 private:
  void work(Batch& batch) {
    const log::Redirect silence([](Severity, std::string_view) {});
    const WaitWatcher watcher([this](std::string_view) {
      if (is_given_up_) throw Error(ErrorKind::interrupted, "the run has ended");
    });
    try {
      libraries = batch.build();
    } catch (const std::exception&) {
      failure = current_error();
    }
    is_done = true;
  }

  const pid_t process_ = getpid();
  const Clock::time_point start_ = Clock::now();
  std::atomic<bool> is_given_up_ = false;
  std::thread thread_;
};

FunctionSet::FunctionSet(std::function<std::string(std::string_view)> prelude_for)
    : prelude_for_(std::move(prelude_for)) {}

FunctionSet::~FunctionSet() {
  Job::forget_if_inherited(job_);
  if (job_ && !job_->is_done) {  // its work is lost too, so the next run will wait for these
    const double share = kCostOfABatch / static_cast<double>(job_->functions.size());
    for (Function* function : job_->functions) function->lost_ += cost_of(*function) + share;
  }
  job_.reset();
  try {
    if (may_compile_) write_losses();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the note only saves time
  }
}

double FunctionSet::cost_of(const Function& function) {
  return kCostOfAByte * static_cast<double>(function.text_.size());
}

double FunctionSet::cost_of_batch_with(const Function& function) { return kCostOfABatch + cost_of(function); }

FunctionSet::Function& FunctionSet::add(const std::string& text) {
  const std::string name = "function_" + digest(prelude_for_(text) + text);
  Function& function = functions_[name];
  function.name_ = name;
  function.text_ = text;
  return function;
}

// One library often holds them all, and is then the only one to be looked for.
void FunctionSet::load_from_cache() {
  if (functions_.empty()) return;
  toolchain_.emplace();
  for (const auto& [name, function] : functions_) {
    digest_ += name;
    std::map<std::string, std::string> found;
    if (function.address_ == nullptr && fetch_own(*toolchain_, name, found)) load(found.begin()->second);
  }
  digest_ = digest(digest_);
}

void FunctionSet::load(const std::string& library_bytes) {
  const HostLibrary& library = *libraries_.emplace_back(shared_library(library_bytes));
  for (auto& [name, function] : functions_) {
    void* getter = function.address_ == nullptr ? library.find(name) : nullptr;
    if (getter != nullptr) function.address_ = reinterpret_cast<void* (*)()>(getter)();
  }
}

FunctionSet::Batch FunctionSet::batch_of(const std::vector<Function*>& functions) const {
  Batch batch{toolchain_.value(), common_key(toolchain_.value(), "set", digest_), {}, {}};
  std::string code;
  for (const Function* function : functions) {
    code += batch.units[function->name_] = fmt::format(
        "namespace of_{0} {{\n{1}}}\nextern \"C\" void* {0}() {{ return (void*)&of_{0}::run; }}\n",
        function->name_, function->text_);
  }
  batch.prelude = prelude_for_(code);
  return batch;
}

void FunctionSet::compile_now(const std::vector<Function*>& functions) {
  if (functions.empty()) return;
  for (const auto& library : batch_of(functions).build()) load(library.second);
}

void FunctionSet::compile_all() {
  std::vector<Function*> missing;
  for (auto& entry : functions_) {
    if (entry.second.address_ == nullptr) missing.push_back(&entry.second);
  }
  compile_now(missing);
}

void FunctionSet::require_compiler() const {
  if (toolchain_ && toolchain_->compilers().empty()) throw toolchain_->lack_of_compiler();
}

void FunctionSet::compile_when_it_pays() {
  may_compile_ = toolchain_ && !toolchain_->compilers().empty();
  if (!may_compile_) return;
  read_losses();
  try {
    compile_now(worth_compiling(&Function::lost_earlier_, 1));
  } catch (const MachineError& error) {
    give_up(error);
  }
}

// None, unless they repay a batch between them. Then those that are half way there come along.
std::vector<FunctionSet::Function*> FunctionSet::worth_compiling(double Function::*loss,
                                                                 double share_of_cost) {
  std::vector<Function*> chosen;
  double surplus = 0;
  for (auto& entry : functions_) {
    Function& function = entry.second;
    const double price = share_of_cost * cost_of(function);
    if (function.address_ != nullptr || function.*loss < price / 2) continue;
    chosen.push_back(&function);
    surplus += std::max(function.*loss - price, 0.0);
  }
  if (surplus < share_of_cost * kCostOfABatch) chosen.clear();
  return chosen;
}

void FunctionSet::lose(Function& function, double seconds) {
  function.lost_ += seconds;
  about_to_lose_ += seconds;
}

void FunctionSet::catch_up(int threads) {
  const double about_to_lose = std::exchange(about_to_lose_, 0);
  lost_since_look_ += about_to_lose;
  const bool is_time_to_look = lost_since_look_ >= kLossWorthALook;
  if (is_time_to_look) Job::forget_if_inherited(job_);
  if (job_ && job_->is_done) finish_job();
  if (!may_compile_ || !is_time_to_look) return;
  lost_since_look_ = 0;
  if (!job_) {
    std::vector<Function*> chosen = worth_compiling(&Function::lost_, kShareThatStartsCompiler);
    if (chosen.empty()) return;
    Batch batch = batch_of(chosen);
    batch.tools.leave_cores_to_run();
    job_ = std::make_unique<Job>(std::move(batch), std::move(chosen));
  }
  double cost = kCostOfABatch;
  for (const Function* function : job_->functions) cost += cost_of(*function);
  if (about_to_lose / threads < cost) return;
  const timings::Claim timed(timings::kCompiling);
  const double latest = job_->seconds_so_far() + about_to_lose / threads;
  sleep_until("the compiler", [&] { return job_->is_done || job_->seconds_so_far() > latest; });
  if (job_->is_done) finish_job();
}

void FunctionSet::finish_job() {
  Job::forget_if_inherited(job_);
  const std::unique_ptr<Job> job = std::move(job_);
  if (!job) return;
  const timings::Claim timed(timings::kCompiling);
  try {
    for (const auto& library : job->libraries) load(library.second);
  } catch (const MachineError& error) {
    job->failure = error;
  }
  if (job->failure) give_up(*job->failure);
}

void FunctionSet::give_up(const Error& failure) {
  may_compile_ = false;
  log::warning(fmt::format("going on more slowly, without compiling: {}{}{}", failure.cause(),
                           failure.hint().empty() ? "" : "\n  ", failure.hint()));
}

CacheKey FunctionSet::key_of_losses() const { return common_key(toolchain_.value(), "losses", digest_); }

// The note has a line for each function that is missing, with its name and its seconds.
void FunctionSet::read_losses() {
  if (std::ranges::all_of(functions_, [](const auto& entry) { return entry.second.address_ != nullptr; }))
    return;
  std::istringstream note(find_in_cache(key_of_losses()).value_or(""));
  note.imbue(std::locale::classic());
  std::string name;
  for (double seconds = 0; note >> name >> seconds;) {
    if (const auto found = functions_.find(name); found != functions_.end())
      found->second.lost_earlier_ = seconds;
  }
}

void FunctionSet::write_losses() const {
  std::string note;
  double lost = 0;
  for (const auto& [name, function] : functions_) {
    if (function.address_ != nullptr) continue;
    lost += function.lost_;
    note += fmt::format("{} {}\n", name, function.lost_earlier_ + function.lost_);
  }
  if (lost >= kLossWorthANote) put_in_cache(key_of_losses(), note);
}

}  // namespace fp64sim::jit
