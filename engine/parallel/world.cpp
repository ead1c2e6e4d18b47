#include "engine/parallel/world.hpp"

#include <array>
#include <optional>
#include <utility>

#include "engine/core/timings.hpp"

namespace fp64sim::world {
namespace {

thread_local Transport* current = nullptr;

// A rank's time in a collective call is mostly a wait for the slowest.
struct Meeting : timings::Scope {
  Meeting() {
    if (is_timed() && size() > 1) switch_to(timings::kOtherRanks);
  }
};

}  // namespace

Scope::Scope(Transport& transport) : previous_(std::exchange(current, &transport)) {}
Scope::~Scope() { current = previous_; }

Transport& transport() { return current != nullptr ? *current : alone(); }
int rank() { return transport().ranks().own; }
int size() { return transport().ranks().count; }
int node_rank() { return transport().ranks().own_on_node; }
int node_size() { return transport().ranks().on_node; }
int process_size() { return transport().ranks().in_process; }

void agree(const std::function<void()>& work) {
  std::optional<Error> failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = current_error();
  }
  const auto first = static_cast<int>(all_reduce(failure ? rank() : size(), Combine::min));
  if (first == size()) return;
  const Error own = failure.value_or(InternalError(""));
  const auto kind = all_reduce(rank() == first ? static_cast<int>(own.kind()) : 0, Combine::sum);
  std::array<std::string, 4> texts{own.what(), own.place(), own.cause(), own.hint()};
  for (std::string& text : texts) broadcast(text, first);
  throw AgreedError(static_cast<ErrorKind>(kind), texts[0], Error::Parts{texts[1], texts[2], texts[3]});
}

void on_root(const std::function<void()>& work) {
  agree([&] {
    if (is_root()) work();
  });
}

void all_reduce(std::span<std::int64_t> values, Combine how) {
  const Meeting timed;
  transport().all_reduce(values, how, Among::all);
}

std::int64_t all_reduce(std::int64_t value, Combine how) {
  all_reduce({&value, 1}, how);
  return value;
}

void all_reduce(std::span<Total> totals) {
  const Meeting timed;
  transport().all_reduce(totals);
}

void sum_over_node(std::span<std::int64_t> values) {
  transport().all_reduce(values, Combine::sum, Among::node);
}

std::int64_t sum_over_node(std::int64_t value) {
  sum_over_node({&value, 1});
  return value;
}

void broadcast(std::string& text, int from) {
  const Meeting timed;
  std::size_t length = text.size();
  transport().broadcast(std::as_writable_bytes(std::span(&length, 1)), from);
  text.resize(length);
  transport().broadcast(std::as_writable_bytes(std::span(text)), from);
}

void broadcast_bytes(std::span<std::byte> bytes) {
  const Meeting timed;
  transport().broadcast(bytes, 0);
}

std::vector<std::string> gather(const std::string& text) {
  const Meeting timed;
  return transport().gather(text);
}

std::vector<std::string> share_on_node(const std::string& text) { return transport().share_on_node(text); }

}  // namespace fp64sim::world
