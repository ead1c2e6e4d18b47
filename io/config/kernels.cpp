#include <fmt/core.h>

#include <algorithm>

#include "engine/analysis/method.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/weights.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

constexpr Index kWidest = 2 * limits::kKernelReach + 1;
constexpr Index kHighestDerivative = 8;  // of a Gaussian

// One kernel in any form but `adjoint`.
class KernelReader {
 public:
  // `room` is how many more weights the config may have.
  KernelReader(Reader& reader, const yaml::Entry& entry, Index room)
      : reader_(reader), node_(*entry.value), name_(entry.key->text), key_("kernels." + name_), room_(room) {}

  Stencil read() {
    const Form form = choose_form();
    is_separable_ = form.word == "gaussian" || form.word == "box" || form.word == "separable";
    const Section section(&node_, form.section, "any kernel");
    Stencil stencil = (this->*form.read)(section);
    check_shape(stencil.shape);
    begin_recipe(reader_, name_, stencil, recipe_);
    modify(stencil, section);
    choose_method(stencil, section.find("method"));
    keep_recipe(reader_, name_, node_, stencil, std::move(recipe_));
    return stencil;
  }

 private:
  struct Form {
    std::string_view word;
    std::string_view section;
    Stencil (KernelReader::*read)(const Section&);
  };

  Form choose_form() {
    static constexpr Form kTypes[] = {{"laplacian", "a laplacian", &KernelReader::read_laplacian},
                                      {"derivative", "a derivative", &KernelReader::read_derivative},
                                      {"gaussian", "a gaussian", &KernelReader::read_gaussian},
                                      {"box", "a box", &KernelReader::read_box}};
    static constexpr Form kOthers[] = {{"weights", "a kernel of weights", &KernelReader::read_weights},
                                       {"fill", "a filled kernel", &KernelReader::read_filled},
                                       {"file", "a kernel's file", &KernelReader::read_file},
                                       {"separable", "a separable kernel", &KernelReader::read_separable},
                                       {"profile", "a profile", &KernelReader::read_profile}};
    if (!node_.is_map())
      node_.expected("a map that describes the kernel",
                     "write, for instance, {type: laplacian} or {weights: [[[1, 2, 1]]]}");
    Words words;
    if (const Node* type = node_.find("type")) {
      for (const Form& form : kTypes) words.push_back(form.word);
      const Form& form = kTypes[read_choice(type, words)];
      fact("type", type->text);
      return form;
    }
    words = {"type", "adjoint"};
    for (const Form& form : kOthers) {
      if (node_.find(form.word) != nullptr) return form;
      words.push_back(form.word);
    }
    for (const yaml::Entry& entry : node_.entries) {
      const std::string guess = entry.value->is_null() ? "" : did_you_mean(entry.key->text, words);
      if (!guess.empty())
        entry.key->fail(fmt::format("unknown key {} in a kernel", in_quotes(entry.key->text)), guess);
    }
    node_.fail("this kernel does not say what its weights are", "give it one of " + listed(words));
  }

  void fact(std::string_view key, std::string value) {
    const Node* given = node_.find(key);
    reader_.facts.add(fmt::format("{}.{}", key_, key), std::move(value),
                      (given != nullptr ? *given : node_).where());
  }

  const Grid& grid() const { return reader_.problem.grid; }

  // Before the weights are made or read.
  void check_shape(std::span<const Index> shape) const {
    const std::string subject = "this kernel has the shape " + shape_text(shape);
    constexpr std::string_view kLayouts =
        "five axes are [z, y, x, in, out], or [out, in, z, y, x] from a file with 'layout: pytorch'";
    if (shape.size() != 3 && shape.size() != 5) {
      node_.fail(subject + ", but needs three axes, [z, y, x], or five",
                 shape.size() < 3 ? "give each missing axis the length 1: a line along x is [[[1, 2, 1]]]"
                                  : kLayouts);
    }
    if (*std::max_element(shape.begin(), shape.begin() + 3) > kWidest) {
      node_.fail(
          fmt::format("{}, which passes the limit of a reach of {} cells", subject, limits::kKernelReach),
          shape.size() == 5 ? kLayouts : "");
    }
    if (shape.size() == 5 && std::max(shape[3], shape[4]) > limits::kChannels) {
      node_.fail(fmt::format("{}, which passes the limit of {} channels", subject, limits::kChannels),
                 kLayouts);
    }
    const bool keeps_only_factors =
        is_separable_ && is_too_wide_to_multiply_out({shape[kZ], shape[kY], shape[kX]});
    if (!keeps_only_factors && element_count({shape.begin(), shape.end()}) > room_) {
      node_.fail(
          fmt::format("{}, which passes the limit of {} weights in all kernels", subject, limits::kWeights));
    }
  }

  int read_order(const Section& section) {
    const Index order = reader_.integer(section.find("order"), "the order", 2, {2, 16});
    if (order % 2 != 0) {
      section.require("order").fail(
          fmt::format("the order must be even, not {}", order),
          fmt::format("central differences have order {} or {}", order - 1, order + 1));
    }
    fact("order", std::to_string(order));
    return static_cast<int>(order);
  }

  Index3 read_radius(const Node* given, const Index3& otherwise = {}) {
    Index3 radius = reader_.integers3(given, "the radius", otherwise, {.least = 0});
    for (const int axis : {kZ, kY, kX}) {
      if (grid().shape[axis] == 1) radius[axis] = 0;
    }
    check_shape(radius + radius + Index3{1, 1, 1});
    fact("radius", shape_text(radius));
    return radius;
  }

  Stencil read_laplacian(const Section& section) { return laplacian(grid(), read_order(section)); }

  Stencil read_derivative(const Section& section) {
    const Node& axis = section.require("axis", "add axis: x, y or z");
    const int along = kX - read_choice(&axis, {"x", "y", "z"});
    const Index degree = reader_.integer(section.find("degree"), "the degree", 1, {1, 2});
    const Node* given = section.find("stagger");
    const auto stagger = static_cast<Stagger>(read_choice(given, {"none", "forward", "backward"}));
    if (stagger != Stagger::none) {
      if (degree != 1)
        given->fail("only a first derivative can be staggered", "remove 'stagger' or 'degree'");
      fact("stagger", given->text);
      is_staggered_ = true;
    }
    fact("axis", axis.text);
    fact("degree", std::to_string(degree));
    return derivative(grid(), along, static_cast<int>(degree), read_order(section), stagger);
  }

  Stencil read_gaussian(const Section& section) {
    const Node& given = section.require("sigma");
    Numbers3 sigma;
    for (int axis = 0; const Node* each : axes_of(&given))
      sigma[axis++] = each != nullptr ? reader_.number_with_formula(*each) : Number();
    fact("sigma", numbers_text(sigma));
    Real3 cells{};
    Index3 usual{};
    for (const int axis : {kZ, kY, kX}) {
      if (sigma[axis].value < 0)
        given.fail(fmt::format("sigma must be at least 0, not {}", sigma[axis].value));
      cells[axis] = sigma[axis].value / grid().spacing[axis];
      usual[axis] = static_cast<Index>(std::min(4 * cells[axis] + 0.5, 1e15));
      if (usual[axis] > limits::kKernelReach && grid().shape[axis] > 1 && section.find("radius") == nullptr) {
        given.fail(fmt::format("four times this sigma is a reach of {} cells; the limit is {}", usual[axis],
                               limits::kKernelReach),
                   "sigma is in the grid's units; give a 'radius' to cut the kernel short, or apply a "
                   "narrower one several times");
      }
    }
    Index3 radius = read_radius(section.find("radius"), usual);
    const Index3 order = reader_.integers3(section.find("order"), "the order", {}, {0, kHighestDerivative});
    if (order != Index3{}) fact("order", shape_text(order));
    for (const int axis : {kZ, kY, kX}) {
      if (cells[axis] == 0) radius[axis] = 0;
      if (const TermPtr& formula = sigma[axis].formula; formula && radius[axis] > 0) {
        recipe_.formulas.push_back({axis, 0, 2 * radius[axis] + 1,
                                    gaussian_line(formula, grid().spacing[axis], radius[axis], order[axis])});
      }
      if (order[axis] == 0 || radius[axis] > 0) continue;
      section.require("order").fail(
          fmt::format("this kernel has a single tap along {}, so it has no derivative there",
                      kAxisNames[axis]),
          "name the axes, as in order: {x: 1}, and give each of them a sigma and a radius above 0");
    }
    return gaussian(cells, radius, order, grid().spacing);
  }

  Stencil read_box(const Section& section) { return box_mean(read_radius(&section.require("radius"))); }

  void flatten(const Node& node, std::span<const Index> shape, std::vector<Number>& numbers) {
    if (shape.empty()) {
      numbers.push_back(reader_.number_with_formula(node));
      return;
    }
    if (std::ssize(node.items) != shape[0]) {
      node.expected(fmt::format("a list of {}, like the first at this depth", shape[0]));
    }
    for (const yaml::NodePtr& item : node.items) flatten(*item, shape.subspan(1), numbers);
  }

  std::vector<double> read_numbers(const Node& node, const Extents& shape, std::string_view key,
                                   std::optional<int> axis = {}) {
    std::vector<Number> numbers;
    flatten(node, shape, numbers);
    fact(key, numbers_text(numbers));
    std::vector<double> values;
    values.reserve(numbers.size());
    for (const Number& number : numbers) {
      if (number.formula) recipe_.formulas.push_back({axis, std::ssize(values), 1, number.formula});
      values.push_back(number.value);
    }
    return values;
  }

  Stencil read_weights(const Section& section) {
    const Node& weights = section.require("weights");
    if (weights.is_map())
      weights.fail("'weights' takes nested lists of numbers",
                   "for a file, write {file: psf.npy} in its place");
    Extents shape;
    for (const Node* level = &weights; !level->items.empty(); level = level->items[0].get()) {
      shape.push_back(std::ssize(level->items));
    }
    check_shape(shape);
    fact("shape", shape_text(shape));
    return dense(shape, read_numbers(weights, shape, "weights"));
  }

  Stencil read_filled(const Section& section) {
    const Node& given = section.require("shape", "add it, as in shape: [3, 3, 3]");
    Extents shape;
    if (given.is_list()) {
      for (const yaml::NodePtr& item : given.items)
        shape.push_back(reader_.integer(*item, "a kernel's length"));
    } else {
      const Index3 triple = reader_.integers3(&given, "a kernel's length", {1, 1, 1});
      shape.assign(triple.begin(), triple.end());
    }
    is_separable_ = shape.size() == 3;
    check_shape(shape);
    const Number weight = reader_.number_with_formula(section.require("fill"));
    if (weight.formula && is_separable_) recipe_.formulas.push_back({kX, 0, shape[kX], weight.formula});
    if (weight.formula && !is_separable_)
      recipe_.formulas.push_back({{}, 0, element_count(shape), weight.formula});
    fact("shape", shape_text(shape));
    fact("fill", weight.text);
    return filled(shape, weight.value);
  }

  Stencil read_file(const Section& section) {
    const ArrayFile file = reader_.array_file(section);
    const Reading reading = read_axes(section, {"tensorflow", "pytorch"});
    const Array stored = open_array(file);
    if (reading.channels_first.value_or(false) && stored.axes() <= 3) {
      file.refuse(fmt::format("has the shape {}, which in PyTorch's layout may be a 1D layer",
                              shape_text(stored.shape())),
                  "for a plain kernel, remove 'layout'; for a 1D layer, save array[:, :, None, None, :]");
    }
    const Array array = as_weights(file, stored, reading);
    check_shape(array.shape());
    recipe_.order = {stored, array};
    Stencil stencil = dense(array.shape(), reader_.finite_values(array, file));
    reader_.facts.add(key_ + ".file", content_text(array.shape(), stencil.weights), file.where,
                      {file, array});
    return stencil;
  }

  Stencil read_separable(const Section& section) {
    const Section axes(&section.require("separable"), "a triple");
    std::array<std::vector<double>, 3> lines{{{1}, {1}, {1}}};
    Index3 shape{1, 1, 1};
    std::vector<int>& given = recipe_.lines.emplace();
    for (const int axis : {kZ, kY, kX}) {
      const Node* line = axes.find(kAxisNames.substr(axis, 1));
      if (line == nullptr) continue;
      if (line->items.empty()) line->expected("a list of weights, such as [1, 2, 1]");
      shape[axis] = std::ssize(line->items);
      lines[axis] = read_numbers(*line, {shape[axis]}, fmt::format("separable.{}", kAxisNames[axis]), axis);
      given.push_back(axis);
    }
    check_shape(shape);
    return separable(std::move(lines));
  }

  // A plane of taps at a time is folded as if it were the channels of a constant.
  Stencil read_profile(const Section& section) {
    if (const Symbol* r = reader_.names.find("r"); r != nullptr && r->kind == Symbol::Kind::param) {
      throw ConfigError(r->where,
                        "in a kernel's profile 'r' is the offset's length, so no param can have that name",
                        "rename the param");
    }
    const Index3 radius = read_radius(&section.require("radius"));
    const Syntax profile = section.require("profile").expression();
    fact("profile", canonical_text(profile));
    const Index3 shape = radius + radius + Index3{1, 1, 1};
    const Index plane = shape[kY] * shape[kX];
    const Index spent = reader_.names.usage.nodes;
    std::vector<double> weights;
    for (Index z = 0; z < shape[kZ]; ++z) {
      std::array<std::vector<double>, 4> offsets;
      for (Index tap = 0; tap < plane; ++tap) {
        const Index3 cells = Index3{z, tap / shape[kX], tap % shape[kX]} - radius;
        double squares = 0;
        for (const int axis : {kZ, kY, kX}) {
          const double offset =
              offsets[axis].emplace_back(static_cast<double>(cells[axis]) * grid().spacing[axis]);
          squares += offset * offset;
        }
        offsets[3].push_back(std::sqrt(squares));
      }
      Resolver resolver(reader_.names, Context::profile);
      for (int i = 0; i < 4; ++i) {
        resolver.bind({"zyxr"[i]}, TermBuilder().make(term::Constant{offsets[i]}, {}, static_cast<int>(plane),
                                                      profile.where));
      }
      reader_.names.usage.nodes = spent;
      const TermPtr formula = resolver.resolve(profile);
      if (is_varied(*formula)) recipe_.formulas.push_back({{}, z * plane, plane, formula});
      std::vector<double> values = *formula->value();
      values.resize(plane, values[0]);
      for (Index tap = 0; tap < plane; ++tap) {
        if (std::isfinite(values[tap])) continue;
        throw ConfigError(profile.where,
                          fmt::format("this profile is not finite at x = {}, y = {}, z = {}",
                                      offsets[kX][tap], offsets[kY][tap], offsets[kZ][tap]),
                          "leave that offset out, as in where(r > 0, 1/r, 0)");
      }
      weights.insert(weights.end(), values.begin(), values.end());
    }
    return dense(shape, std::move(weights));
  }

  void modify(Stencil& stencil, const Section& section) {
    if (read_flag(section.find("flip"))) {
      flip(stencil);
      recipe_.flips = true;
      fact("flip", "true");
    }
    if (read_flag(section.find("normalize"))) {
      if (!normalize(stencil))
        section.require("normalize")
            .fail(
                "these weights sum to 0, or to under a thousandth of the sum of their sizes, so they cannot "
                "be normalized",
                "a derivative's weights are meant to cancel: remove 'normalize', or use 'scale' instead");
      recipe_.normalizes = true;
      fact("normalize", "true");
    }
    if (const Node* given = section.find("scale")) {
      const Number factor = reader_.number_with_formula(*given);
      scale(stencil, factor.value);
      recipe_.scale = factor.value;
      recipe_.scale_formula = factor.formula;
      if (factor.text != "1") fact("scale", factor.text);
    }
    const auto is_finite = [](double weight) { return std::isfinite(weight); };
    if (!std::ranges::all_of(stencil.weights.empty() ? weight_sums(stencil) : stencil.weights, is_finite)) {
      node_.fail("this kernel's weights overflow", "check its scale and the grid's spacing");
    }
    stencil.dilation = reader_.integers3(section.find("dilation"), "the dilation", {1, 1, 1}, {1, kWidest});
    // A staggered derivative keeps the same tap on the cell, however far apart its taps are.
    const Index3 usual =
        is_staggered_ ? stencil.offset(stencil.center) + stencil.center : same_padding_center(stencil);
    stencil.center =
        reader_.integers3(section.find("center"), "the center", usual, {-limits::kSteps, limits::kSteps});
    const Index3 furthest = reach(stencil);
    if (const Index most = *std::max_element(furthest.begin(), furthest.end()); most > limits::kKernelReach) {
      node_.fail(
          fmt::format("this kernel reaches {} cells away; the limit is {}", most, limits::kKernelReach));
    }
    fact("dilation", shape_text(stencil.dilation));
    fact("center", shape_text(stencil.center));
  }

  // The identity has the method that is used, so a run keeps its bits whatever a later release would choose.
  void choose_method(Stencil& stencil, const Node* given) {
    const Words methods{"direct", "fft", "auto"};
    const std::string_view method = methods[read_choice(given, methods)];
    const double gain = gain_from_fft(stencil, grid().shape);
    if (method == "fft" || (method == "auto" && gain > 1)) {
      stencil.method = Method::fft;
      fact("method", "fft");
    } else if (given == nullptr && needs_a_method(std::ranges::max(reach(stencil)), gain)) {
      node_.fail(fmt::format("this kernel needs a 'method': applied directly, it would take an estimated "
                             "{:.0f} times as long as by FFT",
                             gain),
                 "add 'method: fft', which blurs exact zeros and small values with rounding, or 'method: "
                 "direct'; a run that an earlier release began continues with 'method: fft'");
    } else if (given == nullptr && gain > kGainWorthANote) {
      reader_.config.warnings.push_back(
          diagnostic(node_.where(), "note",
                     fmt::format("by FFT, this kernel would be an estimated {:.0f} times as fast", gain),
                     "add 'method: fft', which rounds differently, or 'method: direct' to keep exact zeros "
                     "and whole numbers"));
    }
  }

  Reader& reader_;
  const Node& node_;
  std::string name_;
  std::string key_;
  Index room_;
  KernelRecipe recipe_;
  bool is_staggered_ = false;
  bool is_separable_ = false;
};

bool is_adjoint(const yaml::Entry& entry) { return entry.value->find("adjoint") != nullptr; }

// An adjoint may name a kernel further down, or another adjoint.
Stencil read_adjoint(Reader& reader, const std::vector<yaml::Entry>& entries, std::size_t index) {
  const auto own = static_cast<int>(index);
  const Node& first = *entries[index].value->find("adjoint");
  int turns = 0;
  for (; is_adjoint(entries[index]); ++turns) {
    const Node& name = Section(entries[index].value.get(), "an adjoint").require("adjoint");
    const Symbol* symbol = reader.names.find(read_text(name, "a kernel's name"));
    if (symbol == nullptr || symbol->kind != Symbol::Kind::kernel) {
      name.fail("unknown kernel " + in_quotes(name.text),
                did_you_mean(name.text, reader.names.all_of(Symbol::Kind::kernel)));
    }
    if (turns == limits::kNesting)
      first.fail("this adjoint never leads to a kernel with weights: there is a cycle");
    index = symbol->index;
  }
  const Stencil& original = reader.problem.stencils[index];
  Stencil stencil = turns % 2 == 1 ? adjoint(original) : original;
  reader.recipes->adjoints[own] = {static_cast<int>(index), turns % 2 == 1};
  stencil.adjoint_of = reader.names.find(first.text)->index;
  return stencil;
}

}  // namespace

void read_kernels(Reader& reader, const Node* kernels) {
  if (kernels == nullptr) return;
  const std::vector<yaml::Entry>& entries = kernels->entries;
  std::vector<Stencil>& stencils = reader.problem.stencils;
  stencils.resize(entries.size());
  Index room = limits::kWeights;
  for (const bool adjoints : {false, true}) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const auto& [name, node] = entries[i];
      if (is_adjoint(entries[i]) != adjoints) continue;
      stencils[i] =
          adjoints ? read_adjoint(reader, entries, i) : KernelReader(reader, entries[i], room).read();
      stencils[i].name = name->text;
      if (adjoints)
        reader.facts.add("kernels." + name->text + ".adjoint", node->find("adjoint")->text, node->where());
      room -= std::ssize(stencils[i].weights);
      if (room < 0)
        node->fail(
            fmt::format("this kernel passes the limit of {} weights in all kernels", limits::kWeights));
    }
  }
}

}  // namespace fp64sim
