// Functions that their user can do without, at a price in time. Each is compiled once that price repays the
// compiler, on a thread of its own, and several at a time.
//
// The cache has an entry for each function, which names the library that holds it. So a problem that differs
// from another in one function compiles only that one. The cache also keeps the time that short runs have
// lost, since a run that ends before its compiler would otherwise be slow however often it was repeated.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/jit/host_compiler.hpp"

namespace fp64sim::jit {

// One thread at a time may use it. A forked child can go on with it.
class FunctionSet {
 public:
  class Function {
   public:
    void* address() const { return address_; }  // null until it is loaded

   private:
    friend FunctionSet;
    std::string name_;
    std::string text_;
    void* address_ = nullptr;
    double lost_ = 0;          // seconds, in this run
    double lost_earlier_ = 0;  // and in those before it
  };

  // `prelude_for` gives all that some code needs before it.
  explicit FunctionSet(std::function<std::string(std::string_view code)> prelude_for);
  ~FunctionSet();  // ends the compiler, and does not wait for its work
  FunctionSet(const FunctionSet&) = delete;
  FunctionSet& operator=(const FunctionSet&) = delete;

  // `text` defines `run`, and gets a namespace of its own. Equal texts are one function.
  Function& add(const std::string& text);

  // After the last `add`, and before any of the calls below.
  void load_from_cache();

  // These throw MachineError: if no compiler works, and if none is to be found.
  void compile_all();
  void require_compiler() const;

  // Compiles now what earlier runs have lost enough by, and lets this run's losses start the compiler. If
  // that fails, there is one warning.
  void compile_when_it_pays();

  // The work that is about to be done takes one core so much longer without this function.
  void lose(Function& function, double seconds);
  // Between that and the work, which so many threads share. Loads what is ready and starts what pays. It
  // waits for the compiler only if that should take less time than this very work would lose.
  void catch_up(int threads);

  // One core's seconds for the compiler, by a model.
  static double cost_of_batch_with(const Function& function);

 private:
  struct Batch;
  class Job;

  static double cost_of(const Function& function);
  std::vector<Function*> worth_compiling(double Function::*loss, double share_of_cost);
  Batch batch_of(const std::vector<Function*>& functions) const;
  void compile_now(const std::vector<Function*>& functions);
  void load(const std::string& library_bytes);
  void finish_job();
  void give_up(const Error& failure);
  CacheKey key_of_losses() const;
  void read_losses();
  void write_losses() const;

  std::function<std::string(std::string_view)> prelude_for_;
  std::map<std::string, Function> functions_;  // by name
  std::string digest_;                         // of all the names
  std::optional<Toolchain> toolchain_;         // if there is any function
  std::vector<std::shared_ptr<const HostLibrary>> libraries_;
  std::unique_ptr<Job> job_;
  bool may_compile_ = false;
  double lost_since_look_ = 0;  // at what pays
  double about_to_lose_ = 0;    // since the last `catch_up`
};

}  // namespace fp64sim::jit
