// The table of backends: their names, how each is made, and the order in which `auto` tries them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fp64sim {

class Backend;
enum class Compiling;

inline constexpr std::string_view kAutoBackend = "auto";

struct BackendKind {
  std::string_view name;    // as --backend takes it
  bool on_device;           // and so needs a GPU for each rank
  bool compiles_if_it_can;  // and otherwise interprets
  // Throws MachineError if it cannot run here. Only a backend on a device reads `gpu_ordinal`.
  std::unique_ptr<Backend> (*make)(int threads, int gpu_ordinal, Compiling compiling);
};

// The fastest first. The last one works anywhere.
std::span<const BackendKind> backend_kinds();

// What a run tries in turn: all of them for "auto", else the one named, and none for an unknown name.
std::span<const BackendKind> backends_to_try(std::string_view choice);

const BackendKind& fastest_device_backend();
bool would_use_device(std::string_view choice);  // as far as is known without opening one

std::vector<std::string_view> backend_choices();  // "auto", and then the names
std::string backend_names_text();                 // "cuda, cpu or reference"

}  // namespace fp64sim
