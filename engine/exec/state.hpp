#pragma once

#include <span>

#include "engine/ir/clock.hpp"

namespace fp64sim {

// One rank's share of a run's values, as files see it. Calls are local, and values are [z][y][x][channel].
class State {
 public:
  virtual ~State() = default;
  virtual Instant now() const = 0;
  virtual double scalar(int number) const = 0;
  virtual void set_scalar(int number, double value) = 0;  // all ranks set the same

  // While records show refreshed values (engine/exec/refresher.hpp), the ones that the next step starts from
  // are "carried". A field has them at the level `kCarried`. A change to the state ends that.
  static constexpr int kCarried = -1;
  virtual bool is_fresh() const = 0;
  virtual double carried_scalar(int number) const = 0;

  virtual Box block() const = 0;
  // `box` lies in the block, and `level` is k in u[t-k].
  virtual void read(int field, int level, const Box& box, std::span<double> values) = 0;
  virtual void write(int field, int level, const Box& box, std::span<const double> values) = 0;
};

}  // namespace fp64sim
