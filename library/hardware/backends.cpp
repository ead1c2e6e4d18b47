#include "library/hardware/backends.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/core/wording.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/cuda/driver/gpus.hpp"
#include "kernels/reference/reference_backend.hpp"

namespace fp64sim {

std::span<const BackendKind> backend_kinds() {
  static constexpr auto kKinds = std::to_array<BackendKind>({
      {"cuda", true, false, [](int, int gpu_ordinal, Compiling) { return make_cuda_backend(gpu_ordinal); }},
      {"cpu", false, true, [](int threads, int, Compiling when) { return make_cpu_backend(threads, when); }},
      {"reference", false, false,
       [](int threads, int, Compiling) { return make_reference_backend(threads); }},
  });
  return kKinds;
}

std::span<const BackendKind> backends_to_try(std::string_view choice) {
  const std::span<const BackendKind> all = backend_kinds();
  if (choice == kAutoBackend) return all;
  const auto named = std::ranges::find(all, choice, &BackendKind::name);
  return {named, named == all.end() ? named : named + 1};
}

const BackendKind& fastest_device_backend() {
  return *std::ranges::find_if(backend_kinds(), &BackendKind::on_device);
}

bool would_use_device(std::string_view choice) {
  return std::ranges::any_of(backends_to_try(choice), &BackendKind::on_device) &&
         (choice != kAutoBackend || !cuda::survey_gpus().fault);
}

std::vector<std::string_view> backend_choices() {
  std::vector<std::string_view> choices{kAutoBackend};
  for (const BackendKind& kind : backend_kinds()) choices.push_back(kind.name);
  return choices;
}

std::string backend_names_text() {
  const std::vector<std::string_view> choices = backend_choices();
  return fmt::format("{} or {}", listed(std::span(choices).subspan(1, choices.size() - 2)), choices.back());
}

}  // namespace fp64sim
