// How the reader turned what the user gave into weights, amounts and starting values, so that a gradient can
// go back the same way.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/ir/problem.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim {

// From an array as it is used to the same array as its file has it. Its axes may be swapped or reversed, and
// those of length 1 may have come or gone.
class FileOrder {
 public:
  FileOrder() = default;
  explicit FileOrder(Extents shape) : shape_(std::move(shape)) {}
  FileOrder(const Array& stored, const Array& used);

  const Extents& shape() const { return shape_; }
  std::vector<double> to_file(std::span<const double> used) const;
  std::vector<double> from_file(std::span<const double> stored) const;

 private:
  Index place_in_file(Index used) const;

  Extents shape_;
  Index first_ = 0;
  std::vector<Walk> walks_;  // along the axes as they are used, the last first; none if the order is the same
};

struct KernelRecipe {
  // Some neighbouring weights of `given`, as a term of params with one channel or one for each.
  struct Formula {
    std::optional<int> axis;  // of the factor that has them; otherwise they are in the table
    Index first;
    Index count;
    TermPtr value;
  };

  Stencil given{};  // before `flip`, `normalize` and `scale`
  std::vector<Formula> formulas{};
  std::optional<std::vector<int>> lines{};  // of `separable`: the axes that it names
  FileOrder order{};                        // otherwise: of the table
  bool flips = false;
  bool normalizes = false;
  double scale = 1;
  TermPtr scale_formula{};
};

struct InputRecipes {
  struct Adjoint {
    int original;
    bool is_flipped;
  };
  std::vector<Param> params{};
  std::map<int, TermPtr> scalars{};
  std::map<int, KernelRecipe> kernels{};
  std::map<int, Adjoint> adjoints{};
  std::map<int, FileOrder> sources{};
};

// The weights of `gaussian` along one axis, as a term with a channel for each.
TermPtr gaussian_line(const TermPtr& sigma, double spacing, Index radius, Index order);

}  // namespace fp64sim
