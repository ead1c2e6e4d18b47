#include "engine/loop/gradient/history.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/limits.hpp"

namespace fp64sim {

History::History(Executor& executor, const Budget& budget)
    : executor_(executor),
      grid_(executor.grid()),
      tape_(grid_.tape.value()),
      budget_(budget),
      slots_(slots_of_a_state(grid_.plan)),
      step_bytes_(budget.step) {
  budget.require_room();
  tape_.pool().set_limit(budget.memory);
  executor.call_before_each_step([this] { before_first_step(); });
}

// After a failure the executor takes no more steps, and frees the buffers itself.
History::~History() {
  executor_.call_before_each_step({});
  tape_.stop();
}

Room History::room() const {
  const double largest = budget_.is_exact ? budget_.step : std::max(tape_.count().largest, 1.0);
  return {budget_.for_steps() - budget_.state * static_cast<double>(states_.size()), budget_.state,
          step_bytes_, largest};
}

History::KeptState History::keep() {
  executor_.move_to(executor_.now());  // which ends a refresh
  KeptState state{executor_.now()};
  for (const int slot : slots_) {
    state.volumes.push_back(tape_.pool().take(slot));
    grid_.storage.copy(grid_.storage.in_slot(slot), *state.volumes.back());
  }
  for (int number = 0; number < std::ssize(grid_.plan.problem.scalars); ++number)
    state.scalars.push_back(executor_.scalar(number));
  return state;
}

// Temporary scalars stay, since they tell of hidden fields that stay too.
void History::load(const KeptState& state, bool with_notes) {
  executor_.move_to(executor_.now());
  grid_.sweep.value().turn(false);
  for (std::size_t i = 0; i < slots_.size(); ++i)
    grid_.storage.copy(*state.volumes[i], grid_.storage.in_slot(slots_[i]));
  for (int number = 0; const Scalar& scalar : grid_.plan.problem.scalars) {
    if (scalar.is_saved() || (with_notes && scalar.kind == Scalar::Kind::note))
      executor_.set_scalar(number, state.scalars[number]);
    ++number;
  }
  executor_.move_to(state.when);
}

void History::drop(const KeptState& state) {
  for (Volume* volume : state.volumes) tape_.pool().give(volume);
}

void History::before_first_step() {
  if (!budget_.steps || !budget_.is_exact) return plan_blindly();
  if (!next_choice_) keeps_there_ = executor_.step() > 0;  // the run goes on from a file
  plan_towards(*budget_.steps);
}

void History::plan_towards(Index end) {
  const Index step = executor_.step();
  if (next_choice_ && step < *next_choice_) return;
  const auto left = [&] {
    Room found = room();
    if (!is_under_way_) found.free -= budget_.objective;
    return found;
  };
  if (keeps_there_ && left().holds_a_state() && next_move(end - step, left()).steps > 0)
    states_.push_back(keep());
  const Move move = next_move(end - step, left());
  next_choice_ = move.steps > 0 ? step + move.steps : end;
  keeps_there_ = move.keeps_state;
  if (move.steps == 0) tape_.start(room().free);
}

// The tape takes all steps for as long as it can. From then on, evenly spaced states get half of the memory,
// and every other one goes whenever that is full.
void History::plan_blindly() {
  const Index step = executor_.step();
  if (!next_choice_) {
    next_choice_ = since_ = step;
    return tape_.start(room().free);
  }
  if (spacing_ == 0) {
    if (tape_.is_on() && tape_.bytes() + tape_.count().largest + budget_.objective <= room().free) return;
    tape_.stop();
    tape_.clear();
    spacing_ = std::max<Index>((step - since_) / 2, 1);
  }
  if (step < *next_choice_) return;
  const auto is_full = [&] {
    return !room().holds_a_state() ||
           budget_.state * static_cast<double>(states_.size() + 1) > budget_.for_steps() / 2;
  };
  if (is_full() && states_.size() > 1) {
    std::vector<KeptState> thinned;
    for (std::size_t i = 0; i < states_.size(); ++i)
      (states_.size() - i) % 2 == 0 ? thinned.push_back(states_[i]) : drop(states_[i]);
    states_ = std::move(thinned);
    spacing_ = std::min(2 * spacing_, limits::kSteps);
  }
  if (!is_full()) states_.push_back(keep());
  next_choice_ = step + spacing_;
}

void History::end_run() {
  executor_.call_before_each_step({});
  tape_.stop();
  if (const Tape::Count& count = tape_.count(); count.steps > 0) {
    step_bytes_ = count.bytes / count.steps;
    budget_.require_room(count.largest);
  }
  if (budget_.last_state > 0) last_ = keep();
}

bool History::has_taped(Index end) const {
  return !is_under_way_ && tape_.steps() > 0 && tape_.last_step().end.step == end;
}

std::optional<Index> History::steps_under_way() const {
  return is_under_way_ ? std::optional(executor_.step() - since_) : std::nullopt;
}

// The oldest states go first, since the way back needs them last.
void History::free_tape(double bytes) {
  budget_.require_room(bytes);
  while (room().free < bytes) {
    drop(states_.front());
    states_.erase(states_.begin());
  }
}

void History::rewind(Index end, LoopWatch& watch) {
  tape_.clear();
  grid_.sweep.value().turn(false);
  for (; !states_.empty() && states_.back().when.step >= end; states_.pop_back()) drop(states_.back());
  free_tape(tape_.count().largest);
  keeps_there_ = load_between && load_between(states_.empty() ? 0 : states_.back().when.step, end);
  if (!keeps_there_) states_.empty() ? executor_.start_again(&watch) : load(states_.back(), false);
  tape_.end_stretch();
  next_choice_.reset();
  since_ = executor_.step();
  is_under_way_ = true;
}

void History::work_towards(Index end, LoopWatch& watch) {
  if (!is_under_way_) rewind(end, watch);
  plan_towards(end);
  executor_.repeat_step(&watch);
  if (executor_.step() < end) return;
  is_under_way_ = false;
  tape_.stop();
  if (tape_.steps() > 0) step_bytes_ = tape_.bytes() / static_cast<double>(tape_.steps());
}

void History::tape_stretch(const std::function<void()>& work) {
  for (bool has_fitted = false; !has_fitted;) {
    tape_.end_stretch();
    tape_.start(room().free);
    work();
    has_fitted = tape_.is_on();
    tape_.stop();
    if (const double bytes = tape_.end_stretch(); !has_fitted) free_tape(bytes);
  }
}

void History::forget() {
  tape_.stop();
  tape_.clear();
  for (const KeptState& state : std::exchange(states_, {})) drop(state);
  is_under_way_ = false;
}

void History::restore_last_state() {
  forget();
  if (last_) {
    load(*last_, true);
    drop(*std::exchange(last_, std::nullopt));
  }
  tape_.pool().release();
}

}  // namespace fp64sim
