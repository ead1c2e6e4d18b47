#include "engine/core/deep_thread.hpp"

#include <memory>
#include <utility>

namespace fp64sim {

std::optional<pthread_t> start_deep_thread(std::function<void()> work) {
  constexpr std::size_t kStackBytes = std::size_t{256} << 20;
  using Work = std::function<void()>;
  const auto perform = [](void* given) -> void* {
    (*std::unique_ptr<Work>(static_cast<Work*>(given)))();
    return nullptr;
  };
  auto* handed = new Work(std::move(work));
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, perform, handed) == 0;
  pthread_attr_destroy(&attributes);
  if (started) return thread;
  delete handed;
  return std::nullopt;
}

}  // namespace fp64sim
