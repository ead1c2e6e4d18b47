// A problem that is stepped in memory. It writes nothing to disk but the kernel cache, unless asked to.
#pragma once

#include "fp64sim/options.hpp"

namespace fp64sim {

// Any thread may use it, one at a time. With a communicator, all ranks make each call that is not const.
class FP64SIM_API Simulation {
 public:
  // Compiles, gives the fields their starting values, and runs `setup`. It copies the arrays.
  explicit Simulation(const Yaml& config, const Changes& changes = {}, const Options& options = {});
  Simulation(Simulation&&) noexcept;
  Simulation& operator=(Simulation&&) noexcept;
  ~Simulation();

  // Both stop at the last step, or where `stop_when` holds. After an InterruptedError they can go on.
  void advance(std::int64_t steps);
  void run();

  // Back to step 0, with these changes on top of all earlier ones. A mistake in them changes nothing.
  void reset(const Changes& changes = {});

  // The config with the changes so far. It shares their arrays, so it costs little to keep.
  class FP64SIM_API Origin {
   public:
    // Of the map at this path, such as "kernels.blur" or "sources.0". None if there is no such map.
    std::vector<std::string> keys_under(std::string_view path) const;
    bool lacks_assignments() const;  // whether a field or a scalar had been set since the last reset
    bool operator==(const Origin& other) const;  // if no change lies between them

   private:
    friend Simulation;
    struct Kept;
    std::shared_ptr<const Kept> kept_;
  };
  Origin origin() const;
  void reset_from(const Origin& origin, const Changes& changes = {});  // later changes are forgotten

  // The config, its arrays, the state and the records, for this release alone. Input files are read again.
  std::string to_bytes();
  static Simulation from_bytes(std::string_view bytes, const Options& options = {});

  std::map<std::string, std::vector<double>> params() const;  // with a value for each channel

  // These three run from step 0 to the end, and the simulation then shows its last step.
  // `of` and `wrt` take the place of `of` and `for` in the config's section `gradient`.
  struct ValueAndGradients {
    double value;
    Gradients gradients;
  };
  ValueAndGradients gradient(const std::optional<std::string>& of = {},
                             const std::optional<std::vector<std::string>>& wrt = {});

  // The gradient of a loss that is computed elsewhere, from its derivatives by the results.
  struct Cotangents {
    std::map<std::string, ArrayView> fields{};  // at the last step
    std::map<std::string, ArrayView> probes{};
    std::map<std::string, double> scalars{};
  };
  Gradients vjp(const std::vector<std::string>& wrt, const Cotangents& cotangents);

  // As `run`, but a `vjp` with this `wrt` and some of these results then only has to go back.
  struct Outputs {
    std::vector<std::string> fields{};
    std::vector<std::string> probes{};
    std::vector<std::string> scalars{};
  };
  void run_for_vjp(const std::vector<std::string>& wrt, const Outputs& outputs);

  std::int64_t step() const;
  double time() const;
  bool finished() const;

  // A field is [z][y][x], or [z][y][x][channel] if it has several. `level` is k in u[t-k].
  std::vector<std::string> field_names() const;
  int past_levels(std::string_view field) const;
  NdArray field(std::string_view name, int level = 0);
  NdArray field_on_device(std::string_view name, int level = 0);  // on the simulation's GPU, if it has one
  // An array without axes sets every cell.
  void set_field(std::string_view name, const ArrayView& values, int level = 0);

  // This rank's part of a field.
  struct Block {
    std::array<std::int64_t, 3> first_cell;
    NdArray values;
  };
  Block local(std::string_view name, int level = 0);

  std::vector<std::string> scalar_names() const;
  double scalar(std::string_view name) const;
  void set_scalar(std::string_view name, double value);

  std::vector<std::string> monitor_names() const;
  std::vector<std::string> probe_names() const;
  std::vector<std::string> profile_names() const;
  Series monitor(std::string_view name) const;
  Series probe(std::string_view name) const;
  Series profile(std::string_view name) const;

  void save(const std::filesystem::path& file);  // a checkpoint that --restart takes

 private:
  class Parts;
  explicit Simulation(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace fp64sim
