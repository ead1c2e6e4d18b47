// Where a rank's time goes, for `run --profile`. At any moment exactly one account is open, so the accounts
// add up to the wall time. They belong to the calling thread, and without them all of this does nothing.
//
// A device works apart from the host, so there the time is read from marks in its queue. What the host does
// while the device is busy then counts as nothing, which is what it costs.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

// Marks among the work of the compute lane. No call throws, since the next piece of work would fail as well.
class DeviceClock {
 public:
  virtual ~DeviceClock() = default;
  virtual bool mark() noexcept = 0;  // false if it could not
  // From the oldest mark to the next, and forgets the oldest. None if the device has not come so far.
  virtual std::optional<double> take_interval() noexcept = 0;
  virtual void wait() noexcept = 0;
  virtual void forget_marks() noexcept = 0;
};

namespace timings {

// The accounts that every run has. Those of the config's lines are numbered on from these.
enum Fixed : int {
  kNone,  // stands for the one that is open
  kStartingUp,
  kCompiling,  // as far as the rank's own thread does it, or waits for it
  kAllocating,
  kStartingValues,
  kScheduling,
  kHiddenPasses,
  kVaryingDt,
  kFrames,
  kWalls,
  kHalos,
  kOtherRanks,
  kSources,
  kProbes,
  kMonitors,
  kProfiles,
  kSnapshots,
  kCheckpoints,
  kOtherFiles,
  kChecks,
  kBackups,
  kTape,
  kWayBack,
  kFixedAccounts
};

struct Account {
  std::string name;  // of one that lines share in a kernel, a line of text for each
  double seconds = 0;
  Index calls = 0;
  Index iterations = 0;
  Index latest_iterations = 0;  // of the last call, which `iterations` lacks
  std::string_view counted{};   // the word for them
};

// While it lives, it has this thread's accounts.
class Ledger {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Ledger(Clock::time_point start);  // with kStartingUp open since then
  ~Ledger();
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  Account& operator[](int account) { return accounts_[account]; }
  int account_named(const std::string& name);
  int account_shared_by(const std::set<int>& members);
  std::map<const void*, int> by_key;  // so that a caller has to work out each name only once

  void open(int account) noexcept;
  void use(DeviceClock* clock) noexcept;  // or the host's, if it is null
  // Moves seconds from the open account, which must have run on the host's clock for that long.
  void transfer(int account, double seconds);
  const std::vector<Account>& settled();  // up to now

  int opened() const { return opened_; }
  int owner = kStartingUp;  // of the passes that are collected now, and run later
  bool is_claimed = false;
  double interpreted_seconds = 0;  // of any accounts, in sweeps with a pass that was not compiled yet

 private:
  void close_interval() noexcept;
  void take_intervals() noexcept;

  std::vector<Account> accounts_;
  std::map<std::set<int>, int> shared_;
  int opened_ = kStartingUp;
  Clock::time_point since_;
  DeviceClock* device_ = nullptr;
  std::deque<int> marked_;  // the account of each interval that the device has yet to report
  Ledger* previous_;
};

Ledger* ledger() noexcept;  // null unless the run is timed

void count_call(int account);

// The time goes to this account until the scope ends, but for that of inner scopes.
class Scope {
 public:
  explicit Scope(int account) : Scope() { switch_to(account); }
  Scope() : ledger_(ledger()) {
    if (ledger_ != nullptr) enter();
  }
  ~Scope() {
    if (ledger_ != nullptr) leave();
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  bool is_timed() const { return ledger_ != nullptr; }
  void switch_to(int account) {
    if (ledger_ != nullptr) change(account);
  }

 private:
  void enter() noexcept;
  void change(int account) noexcept;
  void leave() noexcept;

  Ledger* ledger_;
  int opened_ = 0;
  int owner_ = 0;
};

// The same, and it takes the time of inner scopes too. Without an account, it keeps the open one.
class Claim {
 public:
  explicit Claim(std::optional<int> account = std::nullopt);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  Scope scope_;
  Ledger* claimed_ = nullptr;
};

}  // namespace timings
}  // namespace fp64sim
