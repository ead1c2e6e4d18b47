#include "engine/ir/print/print_problem.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/core/overloaded.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/ir/print/print_terms.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kMostWeightsShown = 27;

std::string triple_text(const auto& triple) { return fmt::format("[{}]", fmt::join(triple, ", ")); }

class ProblemPrinter {
 public:
  ProblemPrinter(const Problem& problem, const Monitors& monitors, int depth = 0)
      : problem_(problem), monitors_(monitors), depth_(depth) {}

  void print_all() {
    const Grid& grid = problem_.grid;
    if (problem_.is_coarse()) {
      line("grid {}, each cell joining {}", triple_text(grid.shape), triple_text(problem_.coarsening));
    } else {
      line("grid {}, spacing {}, origin {}", triple_text(grid.shape), triple_text(grid.spacing),
           triple_text(grid.origin));
      problem_.time.varies ? define("dt", problem_.time.formula) : line("dt = {}", problem_.time.dt);
    }
    for (const Param& param : problem_.params) define("param " + param.name, param.formula);
    for (int kernel = 0; kernel < std::ssize(problem_.stencils); ++kernel) print_kernel(kernel);
    for (int scalar = 0; scalar < std::ssize(problem_.scalars); ++scalar) {
      if (problem_.scalars[scalar].is_saved())
        line("scalar {} = {}", scalar_text(problem_, scalar), problem_.scalars[scalar].start);
    }
    for (int field = 0; field < std::ssize(problem_.fields); ++field) print_field(field);
    block("setup", problem_.setup);
    block("before dt", problem_.before_dt);
    block("step", problem_.step);
    for (const Routine& routine : problem_.routines) block("routine " + routine.name, routine.stages);
    for (const Source& source : problem_.sources) print(source);
    block("refresh for records", problem_.refresh.stages);
    block("before the monitors", monitors_.first_stages);
    for (const Monitor& monitor : monitors_.values) {
      block("before monitor " + monitor.name, monitor.before);
      define("monitor " + monitor.name, monitor.value);
    }
    if (monitors_.stop_when) define("stop_when", monitors_.stop_when);
    for (const Profile& profile : monitors_.profiles) {
      block("before profile " + profile.name, profile.before);
      define(fmt::format("profile {} along {}", profile.name, kAxisNames[profile.axis]), profile.value);
    }
    for (const RecordedDefine& shown : monitors_.defines) {
      block("before recording " + shown.name, shown.before);
      define("record " + shown.name, shown.value);
    }
    for (std::size_t number = 0; number < problem_.coarse.size(); ++number) {
      line("coarse grid {}:", number);
      const Monitors none;
      ProblemPrinter below(problem_.coarse[number], none, depth_ + 1);
      below.print_all();
      text += below.text;
    }
  }

  void print(const Stages& stages) {
    for (const Stage& stage : stages) {
      std::vector<TermPtr> first = terms_of(stage);
      if (const auto* loop = std::get_if<Loop>(&stage)) std::erase(first, loop->until);
      const TermPrinter terms = with_definitions(first);
      std::visit([&](const auto& kind) { print(kind, terms); }, stage);
    }
  }

  std::string text;

 private:
  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text.append(2 * static_cast<std::size_t>(depth_), ' ');
    text += fmt::format(format, std::forward<Arguments>(arguments)...) + "\n";
  }

  TermPrinter with_definitions(std::span<const TermPtr> used) {
    TermPrinter terms(problem_, monitors_, used);
    for (const std::string& definition : terms.definitions()) line("{}", definition);
    return terms;
  }

  void define(const std::string& name, const TermPtr& term) {
    line("{} = {}", name, with_definitions({&term, 1}).text(term));
  }

  void block(const std::string& heading, const Stages& stages) {
    if (stages.empty()) return;
    line("{}:", heading);
    ++depth_;
    print(stages);
    --depth_;
  }

  void print_kernel(int number) {
    const Stencil& stencil = problem_.stencils[number];
    std::string about =
        fmt::format("shape {}, center {}", triple_text(stencil.shape), triple_text(stencil.center));
    if (product(stencil.dilation) > 1) about += ", dilation " + triple_text(stencil.dilation);
    if (stencil.mixes_channels) about += fmt::format(", {} to {} channels", stencil.inputs, stencil.outputs);
    if (stencil.method == Method::fft) about += ", by FFT";
    if (!stencil.weights.empty() && stencil.weights.size() <= kMostWeightsShown)
      about += ", weights " + numbers_to_text(stencil.weights);
    if (stencil.adjoint_of) about += ", adjoint of " + kernel_text(problem_, *stencil.adjoint_of);
    line("kernel {}: {}", kernel_text(problem_, number), about);
  }

  void print_field(int number) {
    const Field& field = problem_.fields[number];
    std::string about;
    if (field.channels > 1) about += fmt::format(", {} channels", field.channels);
    if (field.scratch) about += ", scratch";
    if (field.written) about += ", written";
    if (field.past_levels > 0) about += fmt::format(", kept back to t-{}", field.past_levels);
    line("field {}{}", field_text(problem_, number), about);
    ++depth_;
    if (const Feed* feed = field.feed.get()) {
      line("{}, one for each {}", counted(feed->source->count(), "frame"),
           feed->is_interpolated() ? fmt::format("{} of time", feed->every_time)
                                   : counted(feed->every, "step"));
    }
    print_start("init", field.init);
    for (std::size_t level = 0; level < field.history.size(); ++level)
      print_start(fmt::format("at t-{}", level + 1), field.history[level]);
    print_walls(field);
    --depth_;
  }

  void print_start(const std::string& name, const Initial& initial) {
    const auto* formula = std::get_if<TermPtr>(&initial);
    if (formula == nullptr) line("{} from a file", name);
    if (formula != nullptr && *formula) define(name, *formula);
  }

  // The faces that have a rule with no value share a line.
  void print_walls(const Field& field) {
    std::vector<std::string> plain;
    for (const int axis : {kX, kY, kZ}) {
      const auto& [low, high] = field.faces[axis];
      const bool are_alike = low.rule == high.rule && !low.value;
      for (int side = 0; side < (are_alike ? 1 : 2); ++side) {
        const Face& face = field.faces[axis][side];
        const std::string name = fmt::format("{}{} {}", kAxisNames[axis],
                                             are_alike   ? ""
                                             : side == 0 ? "_low"
                                                         : "_high",
                                             rule_text(face.rule));
        if (face.value) define(face.transfer ? name + " ambient" : name, face.value);
        if (face.transfer) define(name + " h", face.transfer);
        if (!face.value && face.rule != Rule::none) plain.push_back(name);
      }
    }
    if (!plain.empty()) line("{}", fmt::join(plain, ", "));
  }

  void print(const Source& source) {
    line("source of {} at {}:", field_text(problem_, source.field),
         counted(std::ssize(source.points), "point"));
    ++depth_;
    const auto* amount = std::get_if<TermPtr>(&source.amount);
    amount != nullptr ? define("amount", *amount) : line("amounts from a file");
    if (source.scale != 1) line("scale = {}", source.scale);
    --depth_;
  }

  // `and` joins the values that one stage sets at once.
  void print(const Update& update, const TermPrinter& terms) {
    std::string lead;
    const auto set = [&](const std::string& name, const TermPtr& value) {
      line("{}{} = {}", std::exchange(lead, "  and "), name, terms.text(value));
    };
    const std::string box = update.box ? fmt::format(" from {} up to {}", triple_text(update.box->lo),
                                                     triple_text(update.box->hi))
                                       : "";
    for (const auto& [field, value] : update.assignments) set(field_text(problem_, field) + box, value);
    for (const auto& [scalar, value] : update.scalars) set(scalar_text(problem_, scalar), value);
    if (update.time) set("t", update.time);
  }

  void print(const Loop& loop, const TermPrinter& terms) {
    block(fmt::format("repeat {}{}", loop.until ? "at most " : "",
                      loop.passes ? terms.text(loop.passes) : std::to_string(loop.count)),
          loop.body);
    if (!loop.until) return;
    ++depth_;
    line("until {}", with_definitions({&loop.until, 1}).text(loop.until));
    --depth_;
  }

  void print(const Conditional& conditional, const TermPrinter& terms) {
    if (!conditional.attempt) return block("if " + terms.text(conditional.condition), conditional.body);
    block(fmt::format("{}, and keep the scalars only if {}", conditional.attempt->may_fail ? "try" : "do",
                      scalar_text(problem_, conditional.attempt->is_kept)),
          conditional.body);
  }

  void print(const Requirement& requirement, const TermPrinter& terms) {
    line("require {}", terms.text(requirement.holds));
  }

  void print(const CoarseVisit& visit, const TermPrinter&) {
    const Problem& coarse = problem_.coarse[visit.grid];
    const std::string field = field_text(problem_, visit.field);
    line("coarse grid {}: {}({}){}", visit.grid, coarse.routines[visit.routine].name, field,
         visit.returned ? fmt::format(", then {} = its {}", field, field_text(coarse, *visit.returned)) : "");
  }

  void print(const TransformSolve& solve, const TermPrinter& terms) {
    std::string eigenvalue;
    for (std::size_t i = 0; i < solve.powers.size(); ++i) {
      eigenvalue += fmt::format("{}({})", i > 0 ? " + " : "", terms.text(solve.coefficients[i]));
      for (const int axis : {kZ, kY, kX}) {
        if (const Index power = solve.powers[i][axis]; power > 0)
          eigenvalue += fmt::format(" s{}{}", kAxisNames[axis], power > 1 ? fmt::format("^{}", power) : "");
      }
    }
    line("{} = the waves of {}, each over {}", field_text(problem_, solve.to),
         field_text(problem_, solve.from), eigenvalue);
  }

  void print(const Correlation& correlation, const TermPrinter& terms) {
    line("add the gradient of sum({} * {}) to the sums of its weights", terms.text(correlation.applied),
         field_text(problem_, correlation.cotangent));
  }

  void print(const Integration& integration, const TermPrinter& terms) {
    line("integrate by {}{}{}:", integration.method_name(),
         integration.euler_dt ? ", euler_dt = " + terms.text(integration.euler_dt) : "",
         integration.controls_error() ? fmt::format(", tolerance {}", integration.tolerance) : "");
    ++depth_;
    block("before", integration.before);
    block("checks", integration.checks);
    for (const auto& [field, value] : integration.derivatives)
      line("d{}/dt = {}", field_text(problem_, field), terms.text(value));
    for (const auto& [scalar, value] : integration.scalar_derivatives)
      line("d{}/dt = {}", scalar_text(problem_, scalar), terms.text(value));
    block("after", integration.after);
    --depth_;
  }

  void print(const Equation& equation, const TermPrinter& terms) {
    for (const Equation::Part& part : equation.parts) {
      const bool is_last = &part == &equation.parts.back();
      line("{} {} == {} for {}{}", &part == &equation.parts.front() ? "solve" : "  and",
           terms.text(part.left), terms.text(part.right), field_text(problem_, part.unknown),
           is_last ? fmt::format(", tolerance {}, limit {}", equation.tolerance, equation.limit) : "");
    }
  }

  void print(const Save& save, const TermPrinter& terms) {
    std::string saved = "the clock";
    for (const int scalar : save.scalars) saved += ", " + scalar_text(problem_, scalar);
    line("save {}", saved);
    for (const auto& [field, value] : save.fields)
      line("  and {} = {}", field_text(problem_, field), terms.text(value));
  }

  void print(const Restore& restore, const TermPrinter&) {
    std::string restored = "the clock";
    for (const int scalar : restore.scalars) restored += ", " + scalar_text(problem_, scalar);
    for (const int field : restore.fields) restored += ", " + field_text(problem_, field);
    line("restore {}", restored);
  }

  const Problem& problem_;
  const Monitors& monitors_;
  int depth_;
};

}  // namespace

std::string to_text(const Problem& problem, const Monitors& monitors) {
  ProblemPrinter printer(problem, monitors);
  printer.print_all();
  return printer.text;
}

std::string to_text(const Problem& problem, const Stages& stages) {
  const Monitors none;
  ProblemPrinter printer(problem, none);
  printer.print(stages);
  return printer.text;
}

}  // namespace fp64sim
