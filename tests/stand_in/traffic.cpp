#include "tests/stand_in/traffic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/backend/fourier_lines.hpp"
#include "kernels/templates/common/layer_arguments.hpp"
#include "kernels/templates/cuda/cuda_arguments.hpp"
#include "tests/stand_in/memory.hpp"

namespace stand_in {
namespace {

using Count = long long;
using Triple = std::array<Count, 3>;

constexpr std::size_t kAfterScalars = sizeof(gpu::Frame) + sizeof(gpu::Scalars);  // in an argument
constexpr std::size_t kLargestTable = 1 << 22;

std::map<const void*, std::string> tables;

// From each `start` in the text up to the next `end`.
std::vector<std::string> parts_of(std::string_view text, std::string_view start, std::string_view end) {
  std::vector<std::string> parts;
  for (std::size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
    at += start.size();
    parts.emplace_back(text.substr(at, text.find(end, at) - at));
  }
  return parts;
}

std::string first_part(std::string_view text, const std::string& start, std::string_view end) {
  const std::vector<std::string> parts = parts_of(text, start, end);
  if (parts.empty()) fail("cannot count a kernel's bytes, since its code has no \"" + start + '"');
  return parts.front();
}

std::string struct_named(const std::string& source, const std::string& name) {
  return first_part(source, "\nstruct " + name + " {", "\n};");
}

Count constant(const std::string& text, const std::string& name) {
  return std::stoll(first_part(text, " " + name + " = ", ";"));
}

Count cells_of(const long long (&extent)[3]) { return extent[0] * extent[1] * extent[2]; }

// The channels that a kernel reads through the cache, and how far from the cell.
class CachedReads {
 public:
  void add(Count buffer, Count channel, const Triple& offset) {
    auto& [least, most] = ranges_.try_emplace({buffer, channel}, offset, offset).first->second;
    for (int axis = 0; axis < 3; ++axis) {
      least[axis] = std::min(least[axis], offset[axis]);
      most[axis] = std::max(most[axis], offset[axis]);
    }
  }

  Count values(const long long (&extent)[3]) const {
    Count sum = 0;
    for (const auto& [channel, range] : ranges_) {
      const auto& [least, most] = range;
      sum += cells_of(
          {extent[0] + most[0] - least[0], extent[1] + most[1] - least[1], extent[2] + most[2] - least[2]});
    }
    return sum;
  }

 private:
  std::map<std::pair<Count, Count>, std::pair<Triple, Triple>> ranges_;
};

// What kernels/codegen/print_pass.cpp has printed.
struct PrintedPass {
  struct Convolution {
    Count buffer;
    Count planes;
    Triple span;  // from the first tap to the last
    std::vector<std::pair<Count, Triple>> inputs;
  };

  explicit PrintedPass(const std::string& text) : stores(constant(text, "stores")) {
    for (const std::string& load : parts_of(text, "cell.template load<", ">")) {
      Count buffer = 0, channel = 0;
      Triple at{};
      std::sscanf(load.c_str(), "%lld, %lld, %lld, %lld, %lld", &buffer, &channel, &at[0], &at[1], &at[2]);
      reads.add(buffer, channel, at);
    }
    for (const std::string& table : parts_of(text, "struct Convolution", "\n  };")) add_convolution(table);
  }

  void add_convolution(const std::string& text) {
    const auto span = [&](const std::string& axis) {
      return (constant(text, "n" + axis) - 1) * constant(text, "d" + axis);
    };
    Convolution made{constant(text, "buffer"), constant(text, "nz"), {span("z"), span("y"), span("x")}, {}};
    for (const std::string& tap : parts_of(text, "Tap{", "}")) {
      const bool is_run = tap.starts_with("i + ");  // of neighbouring channels
      Count channel = 0;
      Triple at{};
      std::sscanf(tap.c_str() + (is_run ? 4 : 0), "%lld, %lld, %lld, %lld", &channel, &at[0], &at[1], &at[2]);
      for (Count i = is_run ? constant(text, "inputs") : 1; i-- > 0;)
        made.inputs.emplace_back(channel + i, at);
    }
    convolutions.push_back(std::move(made));
  }

  // Without those of its convolutions.
  Count values(const gpu::Frame& frame) const {
    return reads.values(frame.extent) + stores * cells_of(frame.extent);
  }

  Count stores;
  CachedReads reads;
  std::vector<Convolution> convolutions;
};

// The rest count values, of 8 bytes.

Traffic plain_values(PrintedPass pass) {
  for (const auto& [buffer, planes, span, inputs] : pass.convolutions) {
    for (const auto& [channel, at] : inputs) {
      pass.reads.add(buffer, channel, at);
      pass.reads.add(buffer, channel, {at[0] + span[0], at[1] + span[1], at[2] + span[2]});
    }
  }
  return [pass](const std::string& argument) { return pass.values(read_at<gpu::Frame>(argument, 0)); };
}

// A tile stages one plane of every input at a time.
Count staged_values(const PrintedPass::Convolution& convolution, Count height, Count width) {
  return std::ssize(convolution.inputs) * (height + convolution.span[1]) * (width + convolution.span[2]);
}

Traffic convolve_values(const PrintedPass& pass, const std::string& shape) {
  Count per_tile = 0;
  for (const PrintedPass::Convolution& each : pass.convolutions) {
    per_tile += (each.planes + constant(shape, "planes") - 1) *
                staged_values(each, constant(shape, "height"), constant(shape, "width"));
  }
  return [=](const std::string& argument) {
    const auto frame = read_at<gpu::Frame>(argument, 0);
    return frame.all_tiles * per_tile + pass.values(frame);
  };
}

Traffic mma_values(const PrintedPass& pass, const std::string& shape, Count width) {
  const PrintedPass::Convolution& only = pass.convolutions.at(0);
  const Count per_plane = staged_values(only, constant(shape, "rows") * constant(shape, "warps"), width);
  return [=, warm_up = only.planes - 1](const std::string& argument) {
    const auto frame = read_at<gpu::Frame>(argument, 0);
    const Count planes = frame.extent[0] + frame.tiles[0] * warm_up;
    return planes * frame.tiles[1] * frame.tiles[2] * per_plane + pass.values(frame);
  };
}

Traffic stream_values(const std::string& move, const std::string& shape) {
  Count per_move = 0;  // of a tile
  Count per_cell = std::ssize(parts_of(move, "patch.template write<", ">"));
  for (const std::string& fetch : parts_of(move, "patch.template fetch<", ", careful>")) {
    if (fetch.ends_with("true")) {  // only for cells that are written
      ++per_cell;
    } else {
      per_move += constant(shape, "threads_y") * constant(shape, "rows") * constant(shape, "threads_x") * 2;
    }
  }
  return [=, more_moves = constant(shape, "warm_up") + constant(shape, "drain"),
          round = constant(shape, "moves_per_round")](const std::string& argument) {
    const auto frame = read_at<gpu::Frame>(argument, 0);
    const Count chunk = read_at<gpu::March>(argument, kAfterScalars).chunk;
    std::size_t moves = 0;
    for (Count z = 0; z < frame.extent[0]; z += chunk)
      moves += round_up(std::min(chunk, frame.extent[0] - z) + more_moves, round);
    return moves * frame.tiles[1] * frame.tiles[2] * per_move + cells_of(frame.extent) * per_cell;
  };
}

// Each complex number is read and written, and may be multiplied by another and added to a third.
std::size_t fourier_values(const std::string& argument) {
  const auto lines = read_at<fp64sim::FourierLines>(argument, 0);
  const Count arrays = 2 + (lines.spectrum != nullptr ? 1 + (lines.adds != 0 ? 1 : 0) : 0);
  return 2 * arrays * lines.length * lines.count[0] * lines.count[1];
}

std::size_t wave_values(const std::string& argument) {
  const auto real = read_at<fp64sim::RealLines>(argument, 0);
  return 2 * real.cells * real.lines.count[0] * real.lines.count[1];
}

template <class T>
std::vector<T> table_at(const T* address) {
  const auto found = tables.find(address);
  if (found == tables.end()) return {};
  std::vector<T> entries(found->second.size() / sizeof(T));
  std::memcpy(entries.data(), found->second.data(), entries.size() * sizeof(T));
  return entries;
}

std::size_t layer_values(const std::string& argument) {
  const auto layer = read_at<fp64sim::LayerArguments>(argument, kAfterScalars);
  CachedReads reads;
  for (Count tap : table_at(layer.taps)) {
    // A tap stays within the halo, which is less than half of each stride.
    const auto take = [&](Count stride) {
      const Count steps = std::llround(static_cast<double>(tap) / static_cast<double>(stride));
      tap -= steps * stride;
      return steps;
    };
    const Count channel = take(layer.channel);
    reads.add(0, channel, {take(layer.plane), take(layer.row), take(1)});
  }
  Count values = reads.values(layer.extent);
  for (const fp64sim::Panel& panel : table_at(layer.panels))
    values += panel.outputs * cells_of(layer.extent) + panel.taps * panel.width;
  return values;
}

Traffic values_of(const std::string& kernel, const std::string& source) {
  const auto pass = [&](const std::string& number) {
    return PrintedPass(struct_named(source, "Pass" + number));
  };
  if (kernel.starts_with("plain")) return plain_values(pass(kernel.substr(std::size("plain") - 1)));
  if (kernel.starts_with("stream"))
    return stream_values(struct_named(source, "Move"), struct_named(source, "Shape"));
  if (kernel.starts_with("convolve")) return convolve_values(pass(""), struct_named(source, "Shape"));
  if (kernel.starts_with("mma"))
    return mma_values(pass(""), struct_named(source, "Shape"), constant(source, "kWidth"));
  if (kernel.starts_with("fourier")) return fourier_values;
  if (kernel.starts_with("waves")) return wave_values;
  if (kernel.starts_with("layer")) return layer_values;
  return {};
}

}  // namespace

Traffic traffic_of(const std::string& kernel, const std::string& source) {
  const Traffic values = values_of(kernel, source);
  if (!values) return {};
  return [values](const std::string& argument) { return sizeof(double) * values(argument); };
}

void remember_table(const void* address, const std::string& bytes) {
  if (bytes.size() <= kLargestTable) tables[address] = bytes;
}

}  // namespace stand_in
