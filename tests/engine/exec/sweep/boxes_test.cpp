// An update on a box must give the bits of the same update on the whole grid, under a `where` of the indices.
// It runs on any number of ranks, and each rank compares its own block.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/exec/executor.hpp"
#include "engine/parallel/mpi/mpi_transport.hpp"
#include "engine/parallel/world.hpp"
#include "io/config/config.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/reference/host_backend.hpp"
#include "kernels/reference/reference_backend.hpp"

namespace fp64sim {
namespace {

class AllRanks : public testing::Environment {
  struct Running {
    MpiSession session;
    Transport& ranks = session.all_ranks();
    world::Scope scope{ranks};
  };

  void SetUp() override { running_ = std::make_unique<Running>(); }
  void TearDown() override { running_.reset(); }

  std::unique_ptr<Running> running_;
};
[[maybe_unused]] const auto* const kAllRanks = testing::AddGlobalTestEnvironment(new AllRanks);

// An update, or a loop of them.
struct Written {
  std::vector<std::pair<std::string, std::string>> values{};  // by field
  std::optional<Box> box{};
  std::string loop{};
  std::vector<Written> body{};
};
using Program = std::vector<Written>;

Written whole(const std::string& field, const std::string& value) { return {{{field, value}}}; }
Written boxed(const std::string& field, const std::string& value) { return {{{field, value}}, Box{}}; }

const Written kDiffusion = whole("u", "u + 0.05 * lap(u)");

// A program begins by setting the scratch field. The rest can stand in any order, and lets no value grow
// fast.
const Written kFirst = whole("s", "0.5 * u");
const Program kStencils{
    boxed("u", "0.5 * u + 0.25 * v + 0.01 * ix + 0.1 * uniform(9)"),
    kDiffusion,
    boxed("u", "u + 0.05 * lap(u)"),
    {{{"u", "0.5 * (u + v[x+1, y-1])"}, {"v", "0.25 * (v[z-2] + u)"}}, Box{}},
    boxed("w", "0.5 * w - 0.25 * w[t-2, x+1] + 0.1 * u[y+1]"),
    boxed("s", "v[y+1]"),
    boxed("f", "0.5 * f[x-cx] + 0.1 * s[z+1] + 0.1 * w[x-1]"),
    boxed("v", "0.5 * s[x+1]"),
    boxed("u", "0.5 * v"),
};
const Program kLoops{
    {.loop = "repeat: 3", .body = {boxed("u", "u + 0.05 * lap(u)"), boxed("v", "0.5 * (v + u[x-1])")}},
    boxed("v", "0.5 * v + 0.1 * mean(u)"),
    boxed("u", "0.5 * u[z+1] + 0.1 * mean(v)"),
    {.loop = "repeat: 4, until: max(s) >= 2", .body = {boxed("u", "u + 0.05 * lap(u)"), whole("s", "s + 1")}},
};
const Program kIntermediates{
    boxed("u", "blur(u)"),  boxed("v", "0.5 * v + 0.1 * lap(sqrt(1 + abs(0.1 * lap(0.1 * lap(u * u)))))"),
    boxed("v", "table(v)"), boxed("g", "0.5 * g + 0.1 * u[x+1]"),
    boxed("g", "layer(g)"),
};
// These two hold a sweep to one stage. Along a periodic axis, the second's positions go on past the face.
const Program kFfts{
    boxed("u", "0.5 * u + 0.5 * fft(u)[x+1]"),
    boxed("v", "0.5 * v + 0.01 * blur(u * u + x + z)"),
};

// For all fields, and then for u.
struct Walls {
  std::string all;
  std::string of_u;
};
const Walls kWallsAlongY{"{y: reflect, default: periodic}", "{y_low: {dirichlet: 0.1 * t}}"};
const std::vector<Walls> kAllWalls{kWallsAlongY,
                                   {"periodic", "periodic"},
                                   {"zero", "zero"},
                                   {"{z: mirror, y: periodic, x: nearest}", "{x_high: {neumann: 0.1 * y}}"},
                                   {"reflect", "periodic"}};

std::string as_yaml(const Program& program, bool with_where) {
  std::vector<std::string> stages;
  for (const Written& stage : program) {
    std::vector<std::string> entries;
    if (!stage.body.empty()) entries = {stage.loop, "do: " + as_yaml(stage.body, with_where)};
    for (auto [field, value] : stage.values) {
      if (stage.box && with_where) {
        std::vector<std::string> tests;
        for (int axis = 0; axis < 3; ++axis) {
          tests.push_back(fmt::format("i{0} >= {1} and i{0} < {2}", kAxisNames[axis], stage.box->lo[axis],
                                      stage.box->hi[axis]));
        }
        value = fmt::format("where({}, {}, {})", fmt::join(tests, " and "), value, field);
      }
      entries.push_back(fmt::format("{}: '{}'", field, value));
    }
    stages.push_back(fmt::format("{{{}}}", fmt::join(entries, ", ")));
  }
  return fmt::format("[{}]", fmt::join(stages, ", "));
}

void put_boxes(const Program& program, Stages& stages) {
  for (std::size_t i = 0; i < program.size(); ++i) {
    if (program[i].body.empty()) {
      std::get<Update>(stages.at(i)).box = program[i].box;
    } else {
      put_boxes(program[i].body, std::get<Loop>(stages.at(i)).body);
    }
  }
}

struct Case {
  Program program;
  Walls walls = kWallsAlongY;
  Index3 shape{6, 7, 11};
  int split_axis = kZ;
  int depth = 0;
  int steps = 4;

  std::string text(bool with_where) const {
    const std::string step = as_yaml(program, with_where);
    return fmt::format(R"(grid: {{shape: [{}]}}
time: {{steps: 100}}
params: {{cx: [1, -1]}}
boundary: {}
fields:
  u: {{init: uniform(1), boundary: {}}}
  v: uniform(2)
  w: uniform(3)
  f: {{channels: 2, init: uniform(4)}}
  g: {{channels: {}, init: 0.1 * ic + u}}
  s: {{scratch: true}}
kernels:
  lap: {{type: laplacian}}
  blur: {{type: box, radius: [1, 2, 2]}}
  table: {{radius: [1, 2, 2], profile: 3 + x + r, normalize: true}}
  fft: {{radius: 2, profile: 3 + y + r, normalize: true, method: fft}}
  layer: {{fill: 0.02, shape: [1, 2, 1, 17, 17]}}
sources: [{{field: v, at: {{z: 1, y: 2, x: 3}}, add: 0.1}}]
step: {}
)",
                       fmt::join(shape, ", "), walls.all, walls.of_u,
                       step.find("g: ") == std::string::npos ? 1 : 17, step);
  }
};

class Simulated {
 public:
  Simulated(const Case& given, bool with_where, Backend& backend)
      : config_(config_of(given, with_where)),
        plan_(make_plan(config_.problem, config_.recording)),
        placement_(place(plan_, backend, world::size(), split_of(given), with_where ? 0 : given.depth)),
        kernels_(backend.compile_for(plan_.passes, placement_.layout(world::rank()))),
        executor_(plan_, placement_, backend, kernels_) {
    executor_.initialize();
  }

  Executor& executor() { return executor_; }
  Layout layout() const { return placement_.layout(world::rank()); }

  // By their names, so that a failure says which.
  std::map<std::string, std::vector<double>> levels() {
    std::map<std::string, std::vector<double>> all;
    for (int number = 0; number < std::ssize(config_.problem.fields); ++number) {
      const Field& field = config_.problem.fields[number];
      for (int level = 0; level <= field.past_levels && !field.scratch; ++level) {
        std::vector<double>& values = all[fmt::format("{}[t-{}]", field.name, level)];
        values.resize(executor_.block().cells() * field.channels);
        executor_.read(number, level, executor_.block(), values);
      }
    }
    return all;
  }

 private:
  static Config config_of(const Case& given, bool with_where) {
    Config config = parse_config({"test.yaml", given.text(with_where)});
    if (!with_where) put_boxes(given.program, config.problem.step);
    return config;
  }

  static Index3 split_of(const Case& given) {
    Index3 split{1, 1, 1};
    split[given.split_axis] = world::size();
    return split;
  }

  Config config_;
  Plan plan_;
  Placement placement_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  Executor executor_;
};

using MakeBackend = std::unique_ptr<Backend> (*)();

std::unique_ptr<Backend> on_reference() { return make_reference_backend(1); }
std::unique_ptr<Backend> on_cpu() { return make_cpu_backend(1); }
std::unique_ptr<Backend> on_cuda() { return make_cuda_backend(0); }

std::unique_ptr<Backend> on_cpu_in_small_tiles() {
  setenv("FP64SIM_CPU_TILE", "2,3,8,1", 1);
  std::unique_ptr<Backend> backend = make_cpu_backend(2);
  unsetenv("FP64SIM_CPU_TILE");
  return backend;
}

void expect_the_bits_of_where(const Case& given, MakeBackend make, bool wraps_rows = false) {
  SCOPED_TRACE(fmt::format("depth {}, split along {}\n{}", given.depth, kAxisNames[given.split_axis],
                           given.text(true)));
  const std::unique_ptr<Backend> reference = on_reference();
  const std::unique_ptr<Backend> backend = make();
  Simulated expected(given, true, *reference);
  Simulated found(given, false, *backend);
  EXPECT_EQ(found.layout().wraps_rows, wraps_rows);
  expected.executor().advance(given.steps);
  found.executor().advance(given.steps);
  EXPECT_FALSE(expected.executor().find_non_finite());
  const auto levels = found.levels();
  for (const auto& [name, values] : expected.levels())
    EXPECT_EQ(std::memcmp(values.data(), levels.at(name).data(), values.size() * sizeof(double)), 0) << name;
}

class Dice {
 public:
  explicit Dice(unsigned seed) : numbers_(seed) {}

  int below(Index count) { return static_cast<int>(numbers_() % count); }
  template <class T>
  const T& one_of(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

  // Slabs at the faces, and whole axes, are as likely as anything between. It is never the whole grid.
  Box box(const Index3& shape) {
    Box box;
    for (int axis = 0; axis < 3; ++axis) {
      box.lo[axis] = below(2) == 0 ? 0 : below(shape[axis]);
      box.hi[axis] = shape[axis] - (below(2) == 0 ? 0 : below(shape[axis] - box.lo[axis]));
    }
    return box.extent() == shape ? box.with_range(kX, 0, 1) : box;
  }

  void draw_boxes(Program& program, const Index3& shape) {
    for (Written& stage : program) {
      if (stage.box) stage.box = box(shape);
      draw_boxes(stage.body, shape);
    }
  }

  Case with_boxes(Case given) {
    given.program.insert(given.program.begin(), kFirst);
    draw_boxes(given.program, given.shape);
    return given;
  }

 private:
  std::mt19937 numbers_;
};

const std::vector<int> kDepths{0, 1, 3};

TEST(Reference, RunsRandomPrograms) {
  const std::vector<Program> pools{kStencils, kStencils, kLoops, kIntermediates};
  for (unsigned seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    Case given{{}, dice.one_of(kAllWalls), {5, 6, 7}, dice.below(3), dice.one_of(kDepths)};
    for (int i = 0; i < 4; ++i) {
      Written stage = dice.one_of(seed % 8 == 0 && i == 1 ? kFfts : dice.one_of(pools));
      if (dice.below(4) == 0) stage.box.reset();
      given.program.push_back(stage);
    }
    expect_the_bits_of_where(dice.with_boxes(given), on_reference);
  }
}

TEST(Reference, TakesBoxesThatAreEmptyOrStickOutOfTheGrid) {
  for (const Box& box : {Box{{2, 3, 4}, {2, 5, 6}}, Box{{0, 0, 11}, {6, 7, 14}}, Box{{-2, -2, 8}, {2, 9, 13}},
                         Box{{-1, -1, -1}, {7, 8, 12}}}) {
    Case given{.program = {kStencils[2], kStencils[4], kLoops[1], kDiffusion}, .depth = 3};
    for (Written& stage : given.program) {
      if (stage.box) stage.box = box;
    }
    expect_the_bits_of_where(given, on_reference);
  }
}

// The reference backend, with a count of the cells that its passes and walls have run on.
class CellCounter : public HostBackend {
 public:
  CellCounter() : HostBackend(1) {}

  std::string name() const override { return "counter"; }
  std::string description() const override { return name(); }
  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    return reference_->compile(passes);
  }
  void run(const Layout& layout, std::span<const Task> tasks) override {
    for (const Task& task : tasks) {
      if (const auto* launch = std::get_if<Launch>(&task)) cells += launch->box.cells();
    }
    reference_->run(layout, tasks);
  }
  void transform(const FourierLines& lines) override { reference_->transform(lines); }
  void transform_real(const RealLines& lines) override { reference_->transform_real(lines); }

  Index cells = 0;

 private:
  std::unique_ptr<Backend> reference_ = make_reference_backend(1);
};

TEST(Reference, WorksInProportionToTheBox) {
  const auto cells_for = [](const std::string& value) {
    CellCounter backend;
    Simulated run({{{{{"u", value}}, Box{{5, 5, 5}, {7, 8, 9}}}}, {"reflect", "reflect"}, {18, 18, 18}},
                  false, backend);
    backend.cells = 0;
    run.executor().advance(1);
    return world::all_reduce(backend.cells, world::Combine::sum);
  };
  EXPECT_EQ(cells_for("u + v[x+1]"), 2 * 3 * 4);
  EXPECT_EQ(cells_for("lap(u)"), 2 * (2 * 3 * 4));  // into the spare, and back
}

// A box is no part of a kernel, so all the cases of one program share a few.
void expect_right_programs(MakeBackend make, const std::vector<int>& split_axes) {
  Dice dice(1);
  for (const Program& program : {kStencils, kLoops, kIntermediates, kFfts}) {
    for (std::size_t i = 0; i < kDepths.size(); ++i) {
      const Case given{.program = program, .split_axis = split_axes[i], .depth = kDepths[i], .steps = 3};
      expect_the_bits_of_where(dice.with_boxes(given), make);
    }
  }
}

TEST(Cpu, RunsEachProgram) { expect_right_programs(on_cpu, {kY, kZ, kX}); }

TEST(Cpu, RunsEachProgramInTiles) { expect_right_programs(on_cpu_in_small_tiles, {kZ, kX, kY}); }

TEST(Cpu, ReadsRoundTheEndsOfRows) {
  Dice dice(2);
  const Case given{{kStencils[2], kStencils[3]}, kWallsAlongY, {Index{12} * world::size(), 12, 35}, kZ, 2, 2};
  for (int i = 0; i < 3; ++i) expect_the_bits_of_where(dice.with_boxes(given), on_cpu_in_small_tiles, true);
}

// Under scripts/with-stand-in-gpu.
TEST(Cuda, RunsEachProgram) { expect_right_programs(on_cuda, {kZ, kZ, kZ}); }

}  // namespace
}  // namespace fp64sim
