#include "engine/exec/timing/action_timer.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <string>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/config_line.hpp"

namespace fp64sim {
namespace {

// On one line, and cut short if it is long.
std::string start_of(std::string_view text, int most_characters) {
  std::string shown;
  for (int characters = 0; const char byte : text) {
    const bool is_blank = byte == ' ' || is_control(byte);
    if (is_blank && (shown.empty() || shown.back() == ' ')) continue;
    if (starts_character(byte) && !is_blank && characters >= most_characters) return shown + "...";
    characters += starts_character(byte) ? 1 : 0;
    shown += is_blank ? ' ' : byte;
  }
  if (shown.ends_with(' ')) shown.pop_back();
  return shown;
}

std::string name_of_line(const ConfigLine& line) {
  constexpr int kLongestText = 44;
  const auto& [file, number, column] = line.where;
  const std::string place = start_of(std::filesystem::path(file->name).filename().string(), kLongestText);
  return fmt::format("{}:{}  {}{}", place, number, line.is_taken_back ? "way back of " : "",
                     start_of(line.text, kLongestText));
}

int account_of_line(timings::Ledger& ledger, const ConfigLine& line) {
  const auto [entry, is_new] = ledger.by_key.try_emplace(&line);
  if (is_new) {
    entry->second = ledger.account_named(name_of_line(line));
    ledger[entry->second].counted = line.counted;
  }
  return entry->second;
}

// Such an action takes its time later, when its sweep runs.
bool is_only_collected(const Action& action) {
  const auto* stage = std::get_if<Compute>(&action.node);
  return stage != nullptr ? stage->ffts.empty() && stage->results.empty()
                          : std::holds_alternative<Swap>(action.node);
}

}  // namespace

ActionTimer::ActionTimer(timings::Ledger& ledger, const Action& action, std::span<const double> scalars)
    : ledger_(ledger) {
  if (std::holds_alternative<Push>(action.node)) {
    ledger.owner = timings::kTape;
    return;
  }
  if (!action.line) return;
  account_ = ledger.owner = account_of_line(ledger, *action.line);
  if (!is_only_collected(action)) ledger.open(account_);
  if (action.line->counter) counter_ = &scalars[HostCode::kFirstScalar + *action.line->counter];
  if (!action.begins_line) return;
  timings::Account& account = ledger[account_];
  ++account.calls;
  account.iterations += std::exchange(account.latest_iterations, 0);
}

// The last of a call's actions sees the final count.
ActionTimer::~ActionTimer() {
  if (counter_ != nullptr) ledger_[account_].latest_iterations = static_cast<Index>(*counter_);
}

int account_of_new_passes() {
  const timings::Ledger* ledger = timings::ledger();
  if (ledger == nullptr) return 0;
  return ledger->owner == timings::kScheduling ? timings::kHiddenPasses : ledger->owner;
}

void count_loop_passes(const Repeat& loop, Index passes) {
  timings::Ledger* ledger = timings::ledger();
  if (ledger != nullptr && loop.given != nullptr) (*ledger)[ledger->owner].iterations += passes;
}

}  // namespace fp64sim
