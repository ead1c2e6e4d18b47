#include "library/conv/conv_cache.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>
#include <tuple>

#include "engine/core/limits.hpp"
#include "library/arrays.hpp"

namespace fp64sim {
namespace {

// The weights are in the stencil, the tables and the panels, on whole huge pages, and each tap is in several
// lists. A GPU's fields have pinned slabs beside them.
double bytes_held_by(const Instance& instance) {
  constexpr double kBytesOfAWeight = 16, kBytesOfATap = 160, kBytesOfAnyPlan = 1e5;
  double bytes = kBytesOfAnyPlan + instance.placement().bytes * (instance.backend().on_host() ? 1 : 2);
  for (const Stencil& stencil : instance.plan().problem.stencils) {
    bytes += static_cast<double>(stencil.weights.size()) * kBytesOfAWeight;
    for (const TapList& list : stencil.lists)
      bytes += static_cast<double>(list.weights.size()) * (kBytesOfAWeight + kBytesOfATap / list.outputs);
  }
  for (const Pass& pass : instance.plan().passes) {
    for (const auto& [table, inputs] : pass.convolutions) {
      bytes += static_cast<double>(table->weights.size()) * (kBytesOfAWeight + kBytesOfATap / table->outputs);
    }
  }
  return bytes;
}

class ConvShelf {
 public:
  // It is never ended: at exit, other threads may still call, and a GPU's driver may be gone.
  static ConvShelf& of_process() {
    static auto* const shelf = new ConvShelf;
    return *shelf;
  }

  std::unique_ptr<KeptConv> take(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    std::unique_ptr<KeptConv> conv = std::move(found->conv);
    bytes_ -= found->bytes;
    entries_.erase(found);
    return conv;
  }

  void put(const std::string& key, std::unique_ptr<KeptConv> conv) {
    const double bytes = bytes_held_by(conv->instance()) + static_cast<double>(key.size());
    if (bytes > kMostKeptBytes) return;
    conv->instance().detach();
    std::list<Entry> oldest;
    {
      const std::lock_guard lock(mutex_);
      entries_.push_front({key, std::move(conv), bytes});
      for (bytes_ += bytes; bytes_ > kMostKeptBytes || entries_.size() > kMostKeptConvs;) {
        bytes_ -= entries_.back().bytes;
        oldest.splice(oldest.end(), entries_, std::prev(entries_.end()));
      }
    }
    for (Entry& entry : oldest) {
      entry.conv->instance().attach();  // a GPU's memory is freed in its own context
      entry.conv.reset();
    }
  }

 private:
  struct Entry {
    std::string key;
    std::unique_ptr<KeptConv> conv;
    double bytes;
  };

  ConvShelf() {
    pthread_atfork([] { of_process().mutex_.lock(); }, [] { of_process().mutex_.unlock(); },
                   [] { of_process().start_in_child(); });
  }

  // CUDA does not survive a fork, so what is on a GPU can be neither used nor freed.
  void start_in_child() {
    entries_.remove_if([&](Entry& entry) {
      if (entry.conv->instance().backend().on_host()) return false;
      std::ignore = entry.conv.release();
      bytes_ -= entry.bytes;
      return true;
    });
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest first
  double bytes_ = 0;
};

// Calls `visit(first, count, stride)` for runs of an array, as nearly in the memory's order as they can be.
template <class Visit>
void visit_runs(const double* first, std::span<const Walk> walks, const Visit& visit) {
  if (walks.size() == 1) return visit(first, walks.front().count, walks.front().stride);
  for (Index i = 0; i < walks.back().count; ++i)
    visit_runs(first + i * walks.back().stride, walks.first(walks.size() - 1), visit);
}

// In whole cache lines, since a layer has millions of weights.
Index length_without_zeros(const double* values, Index most) {
  typedef double Pair __attribute__((vector_size(16), aligned(8)));
  Index length = 0;
  for (; length + 8 <= most; length += 8) {
    const Pair* line = reinterpret_cast<const Pair*>(values + length);
    const auto is_zero = (line[0] == 0) | (line[1] == 0) | (line[2] == 0) | (line[3] == 0);
    if ((is_zero[0] | is_zero[1]) != 0) break;
  }
  return length;
}

// The innermost comes first.
std::vector<Walk> walks_by_stride(const Extents& shape, const Extents& strides) {
  std::vector<Walk> walks;
  walks.reserve(shape.size() + 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) walks.push_back({shape[axis], strides[axis]});
  }
  if (walks.empty()) walks.push_back({1, 1});
  std::ranges::sort(walks, {}, [](const Walk& walk) { return std::abs(walk.stride); });
  while (walks.size() > 1 && walks[1].stride == walks[0].count * walks[0].stride) {
    walks[0].count *= walks[1].count;
    walks.erase(walks.begin() + 1);
  }
  return walks;
}

}  // namespace

// The options are taken apart by name, so that a new one cannot be left out.
ConvKey::ConvKey(std::string_view purpose, const ConvOptions& conv, const Options& options) {
  const auto& [padding, strides, dilations, layout, axes, bias, groups, transpose, output_padding, boundary,
               flip, method, dtype, memory, center] = conv;
  constexpr std::size_t kUsualBytes = 512;
  bytes_.reserve(kUsualBytes);
  for (const std::string_view text : {purpose, {padding}, {boundary}, {dtype}}) add(text);
  for (const Index3& triple : {strides, dilations, output_padding, Index3{groups, transpose, flip}})
    add(triple);
  for (const auto* text : {&layout, &axes, &method, &memory, &options.backend, &options.devices})
    add_optional(*text);
  add(bias ? 1 : 0);
  if (bias) add_shape(*bias);
  add_optional(center);
  add_optional(options.ranks);
  add_optional(options.threads);
  add_optional(options.decomposition);
  if (!options.threads) add(Index3{omp_get_max_threads(), omp_get_num_procs()});
  is_whole_ &= !options.communicator;
}

void ConvKey::add_shape(const ArrayView& array) {
  add(array.shape);
  is_whole_ &= array.labels.empty();
}

// As the places where zeros begin and end.
void ConvKey::add_zeros(const ArrayView& weights) {
  const Extents strides = strides_of(weights);
  add_shape(weights);
  add(strides);
  is_whole_ &= element_count(weights.shape) <= limits::kWeights;
  if (!is_whole_ || element_count(weights.shape) == 0) return;
  Index done = 0;
  bool in_zeros = false;
  const auto add_run = [&](const double* run, Index count, Index stride) {
    for (Index i = 0; i < count; ++i) {
      if (stride == 1 && !in_zeros) i += length_without_zeros(run + i, count - 1 - i);
      if ((run[i * stride] == 0) == in_zeros) continue;
      in_zeros = !in_zeros;
      add(done + i);
    }
    done += count;
  };
  visit_runs(weights.data, walks_by_stride(weights.shape, strides), add_run);
  add(-1);
}

void ConvKey::add(Index number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }

void ConvKey::add(std::string_view text) {
  add(std::ssize(text));
  bytes_ += text;
}

void ConvKey::add(std::span<const Index> numbers) {
  add(std::string_view(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()));
}

template <class T>
void ConvKey::add_optional(const std::optional<T>& value) {
  bytes_ += value ? '+' : '-';
  if (value) add(*value);
}

std::unique_ptr<KeptConv> take_kept(const ConvKey& key) {
  std::unique_ptr<KeptConv> conv = key.is_whole() ? ConvShelf::of_process().take(key.bytes()) : nullptr;
  if (conv) conv->instance().attach();
  return conv;
}

void keep(const ConvKey& key, std::unique_ptr<KeptConv> conv) {
  if (key.is_whole()) ConvShelf::of_process().put(key.bytes(), std::move(conv));
}

}  // namespace fp64sim
