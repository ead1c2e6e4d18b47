// What the backends that compute in the host's memory have in common.
#pragma once

#include "engine/backend/backend.hpp"

namespace fp64sim {

class HostBackend : public Backend {
 public:
  explicit HostBackend(int threads);

  bool on_host() const override { return true; }
  Index free_bytes() const override;
  Buffer allocate(Index doubles, Memory memory) override;
  std::unique_ptr<CorrelationKernel> compile_correlation(const TiledCorrelation& correlation) override;
  void copy(std::span<const BoxCopy> copies, Lane lane) override;
  void order(Lane, Lane) override {}  // all work is done when its call returns
  void wait(Lane) override {}

 protected:
  int threads() const { return threads_; }
  std::string threads_in_words() const;

 private:
  int threads_;
};

// The part of a task whose cells lie in `box`.
void run_points(const Inject& inject, const Layout& layout, const Box& box);
void run_points(const Sample& sample, const Layout& layout, const Box& box);

}  // namespace fp64sim
