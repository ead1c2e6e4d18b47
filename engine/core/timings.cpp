#include "engine/core/timings.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace fp64sim::timings {
namespace {

constexpr std::size_t kMarksBeforeAsking = 64;

constexpr std::array<std::string_view, kFixedAccounts> kFixedNames{
    "",
    "starting up: the config, the plan and the backend",
    "compiling and choosing kernels",
    "allocating memory",
    "starting values",
    "scheduling the steps",
    "hidden passes, such as copies of materials and of past levels",
    "the formula of dt",
    "frames from files",
    "walls",
    "halos",
    "waiting for other ranks",
    "sources",
    "probes",
    "monitors",
    "profiles",
    "snapshots and images",
    "checkpoints",
    "the run folder's other files",
    "checks for NaN and growth",
    "copies of the state, to undo a step",
    "saving values for the way back",
    "the way back: its states, sums and scheduling",
};

thread_local Ledger* this_threads_ledger = nullptr;

}  // namespace

Ledger* ledger() noexcept { return this_threads_ledger; }

Ledger::Ledger(Clock::time_point start) : since_(start), previous_(std::exchange(this_threads_ledger, this)) {
  for (const std::string_view name : kFixedNames) accounts_.push_back({std::string(name)});
}

Ledger::~Ledger() { this_threads_ledger = previous_; }

int Ledger::account_named(const std::string& name) {
  const auto place = std::ranges::find(accounts_, name, &Account::name) - accounts_.begin();
  if (place == std::ssize(accounts_)) accounts_.push_back({name});
  return static_cast<int>(place);
}

// Lines come in the order in which they first ran, and before the fixed accounts.
int Ledger::account_shared_by(const std::set<int>& members) {
  if (members.size() == 1) return *members.begin();
  const auto [entry, is_new] = shared_.try_emplace(members);
  if (!is_new) return entry->second;
  std::vector<int> ordered(members.begin(), members.end());
  std::stable_partition(ordered.begin(), ordered.end(), [](int member) { return member >= kFixedAccounts; });
  std::string name;
  for (const int member : ordered) name += (name.empty() ? "" : "\n") + accounts_[member].name;
  return entry->second = account_named(name);
}

void Ledger::open(int account) noexcept {
  if (is_claimed || account == opened_) return;
  close_interval();
  opened_ = account;
}

void Ledger::close_interval() noexcept {
  if (device_ == nullptr) {
    const Clock::time_point now = Clock::now();
    accounts_[opened_].seconds += std::chrono::duration<double>(now - std::exchange(since_, now)).count();
  } else if (device_->mark()) {
    marked_.push_back(opened_);
    if (marked_.size() % kMarksBeforeAsking == 0) take_intervals();
  }
}

void Ledger::take_intervals() noexcept {
  for (; !marked_.empty(); marked_.pop_front()) {
    const std::optional<double> seconds = device_->take_interval();
    if (!seconds) return;
    accounts_[marked_.front()].seconds += *seconds;
  }
}

void Ledger::use(DeviceClock* clock) noexcept {
  close_interval();
  if (device_ != nullptr) {
    device_->wait();
    take_intervals();
    device_->forget_marks();
    marked_.clear();
    since_ = Clock::now();
  }
  device_ = clock != nullptr && clock->mark() ? clock : nullptr;
}

void Ledger::transfer(int account, double seconds) {
  if (account == kNone) return;
  accounts_[opened_].seconds -= seconds;
  accounts_[account].seconds += seconds;
}

const std::vector<Account>& Ledger::settled() {
  use(nullptr);
  return accounts_;
}

void count_call(int account) {
  if (Ledger* accounts = ledger()) ++(*accounts)[account].calls;
}

void Scope::change(int account) noexcept {
  ledger_->open(account != kNone ? account : opened_);
  ledger_->owner = account != kNone ? account : owner_;
}

void Scope::enter() noexcept {
  opened_ = ledger_->opened();
  owner_ = ledger_->owner;
}

void Scope::leave() noexcept {
  ledger_->open(opened_);
  ledger_->owner = owner_;
}

Claim::Claim(std::optional<int> account) {
  if (account) scope_.switch_to(*account);
  if (Ledger* accounts = ledger(); accounts != nullptr && !std::exchange(accounts->is_claimed, true))
    claimed_ = accounts;
}

Claim::~Claim() {
  if (claimed_ != nullptr) claimed_->is_claimed = false;
}

}  // namespace fp64sim::timings
