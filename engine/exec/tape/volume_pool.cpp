#include "engine/exec/tape/volume_pool.hpp"

namespace fp64sim {

double volume_bytes(const Layout& layout, int channels) {
  constexpr double kPage = 4 << 10, kHugePage = 2 << 20, kStagger = 20 << 10;
  const double bytes = sizeof(double) * static_cast<double>(layout.doubles(channels)) + kStagger;
  const double page = bytes >= kHugePage ? kHugePage : kPage;
  return std::ceil(bytes / page) * page;
}

// Ghosts under the rule `zero` are never written, so another field's must be wiped.
Volume* VolumePool::reuse(int field) {
  for (std::size_t turn = 0; turn < free_.size(); ++turn) {
    std::vector<Volume*>& volumes = free_[(field + turn) % free_.size()];
    if (volumes.empty() || volumes.back()->channels != plan_.problem.fields[field].channels) continue;
    Volume* volume = volumes.back();
    volumes.pop_back();
    volume->field = &plan_.fields[field];
    volume->forget_surroundings();
    if (turn > 0 && volume->field->reach != Index3{}) storage_.clear_halo(*volume);
    return volume;
  }
  return nullptr;
}

Volume* VolumePool::take(int slot) {
  const Slot& kind = plan_.slots[slot];
  if (Volume* volume = reuse(kind.field.value())) return volume;
  const double bytes = volume_bytes(storage_.layout(), kind.channels);
  while (allocated_ + bytes > limit_ && remove_one()) continue;
  Volume* volume = storage_.add_volume(kind);
  allocated_ += bytes;
  return volume;
}

void VolumePool::give(Volume* volume) { free_[volume->field - plan_.fields.data()].push_back(volume); }

void VolumePool::release() {
  while (remove_one()) continue;
}

bool VolumePool::remove_one() {
  for (std::vector<Volume*>& volumes : free_) {
    if (volumes.empty()) continue;
    backend_.wait(Lane::compute);
    backend_.wait(Lane::halo);
    allocated_ -= volume_bytes(storage_.layout(), volumes.back()->channels);
    storage_.remove_volume(volumes.back());
    volumes.pop_back();
    return true;
  }
  return false;
}

}  // namespace fp64sim
