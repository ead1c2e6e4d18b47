#include <gmock/gmock.h>

#include "tests/io/config/sample.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;

// In `text`, § stands before the character that the error must point at.
struct Mistake {
  std::string text;
  std::string words;
  std::vector<std::string> overrides{};
};

// Removes the mark, and returns its place as "line:column:".
std::string take_mark(std::string& text, int first_line) {
  const std::size_t at = text.find("§");
  text.erase(at, std::string_view("§").size());
  int line = first_line;
  int column = 1;
  for (const char byte : text.substr(0, at)) {
    line += byte == '\n' ? 1 : 0;
    column = byte == '\n' ? 1 : column + ((byte & 0xC0) != 0x80 ? 1 : 0);
  }
  return std::to_string(line) + ":" + std::to_string(column) + ": error: ";
}

void expect_message(const std::string& message, const std::string& start, const Mistake& mistake) {
  EXPECT_THAT(message, testing::StartsWith(start)) << mistake.text;
  // The words must be ours, not those of the quoted line.
  const std::size_t caret = message.find("^\n");
  const std::string ours =
      message.substr(0, message.find('\n')) + (caret == std::string::npos ? "" : message.substr(caret));
  EXPECT_THAT(ours, HasSubstr(mistake.words)) << mistake.text;
}

void expect_in_lines(std::vector<Mistake> mistakes) {
  for (Mistake& mistake : mistakes) {
    const std::string place = take_mark(mistake.text, 7);
    const auto read = [&] { check_backend_name(sample(mistake.overrides, mistake.text), {"auto", "cpu"}); };
    expect_message(error_of(read), "c.yaml:" + place, mistake);
  }
}

void expect_in_override(std::vector<Mistake> mistakes) {
  for (Mistake& mistake : mistakes) {
    const std::string place = take_mark(mistake.text, 1);
    mistake.overrides.push_back(mistake.text);
    expect_message(error_of([&] { sample(mistake.overrides, "params: {b: [1, 2, 3]}"); }), "--set:" + place,
                   mistake);
  }
}

TEST(Errors, OfTyping) {
  expect_in_lines({
      {"params:\n  a: 0§,5", "decimal comma"},
      {"params: {a: 0§,5, b: 1}", "decimal comma"},
      {"params:\n  a: §\u201c2 * pi\u201d", "curly quote"},
      {"run:\n  backend: §\u2018cpu\u2019", "curly quote"},
      {"run: {backend: §cpus}", "did you mean 'cpu'?"},
      {"params: {a: §\u22121}", "Unicode minus"},
      {"params: {a: 1e§\u22123}", "Unicode minus"},
      {"params:\n§\u00a0\u00a0a: 1", "non-breaking space"},
      {"params:\n  a:§\u00a01\n  b: 2", "non-breaking space"},
      {"params:\n  a: 1\n  b:§\u00a02\n", "non-breaking space"},
      {"params:\n  a: 1 +§\u00a02", "non-breaking space"},
      {"§```yaml\nparams: {a: 1}\n```", "code fence"},
      {"params:\n§\ta: 1", "tab"},
      {"params:\n  a: 1\n§\tb: 2", "tab"},
      {"params:\n  a: 1\n  §\tb: 2", "tab"},
      {"params:\n  a: §\xB5", "UTF-8"},
      {"params:\n  §a:1", "space after its colon"},
      {"params: {§a:1}", "space after its colon"},
      {"params:\n  §a = 1", "'key: value'"},
      {"params: {a: max(1§, 2)}", "quote the expression"},
      {"setup: {u: u§[x+1]}", "quote the expression"},
      {"params:\n  a: §\"1\n  b: 2\n", "never closed"},
      {"params:\n  a: §'1\n  b: '2'\n", "never closed"},
      {"params: §{a: 1\nrun: {quiet: true}\n", "not closed"},
      {"params:\n  a: 1\n  §a: 2", "repeated"},
      {"params: &p {a: §*p}", "cycle"},
      {"params:\n  a: §!b", "tag"},
      {"---\n§params: {a: 1}", "second YAML document"},
      {"§monitor: {}", "did you mean 'monitors'?"},
      {"checkpoint:\n  §run: 1", "top level"},
      {"checkpoint: {interval: §30}", "30m"},
      {"snapshots: {every: 1, compress: §maybe}", "true or false"},
  });
}

TEST(Errors, PointInsideQuotedFoldedAndAnchoredText) {
  expect_in_lines({
      {"setup: {u: \"u + §v\"}", "unknown name 'v'"},
      {"setup:\n  u: >-  # v\n    u +\n    2 * §v\n", "unknown name 'v'"},
      {"setup:\n  u: u\n    + §v\n", "unknown name 'v'"},
      {"setup:\n  u: &a u + §v\n", "unknown name 'v'"},
      {"run: {out: d\u00e9j\u00e0, §thread: 2}", "'threads'"},
      {"define: {g: 1 + §u}\nparams: {a: g}", "through 'g' on line 8"},
      {"define: {unused: §alpah}\nparams: {alpha: 1}", "did you mean 'alpha'?"},
      {"define: {a: b, b: §a}", "a -> b -> a"},
  });
}

TEST(Errors, OfNames) {
  expect_in_lines({
      {"params: {§dt: 1}", "time.dt"},
      {"define: {§lap: 1}", "already the name of the kernel"},
      {"params: {§r: 1}", "profile", {"kernels.lap={radius: 1, profile: r}"}},
      {"monitors: {values: {§time: t}}", "cannot be the name"},
      {"probes: {§../p: {field: u}}", "names a file"},
      {"setup: {§w: 1}", "unknown field"},
      {"setup: {u: §ln(u)}", "write log"},
      {"setup: {u: §lap}", "lap(u)"},
      {"setup: {u: §u(1)}", "square brackets"},
      {"setup: {u: \"§atan2(u)\"}", "2 arguments"},
      {"setup: {u: \"§sum(u, y)\"}", "it covers the whole grid"},
      {"setup: {u: \"§sum(0,5 * u)\"}", "decimal comma"},
      {"setup: {u: \"§exp(u * -0,5)\"}", "decimal comma"},
      {"define: {d: §sqtr(u)}", "did you mean 'sqrt'?"},
      {"define: {d: §sinc(u)}", "the functions are"},
      {"define: {d: §erfinv(u)}", "the functions are"},
      {"define: {d: §norm(u)}", "the functions are"},
      {"define: {d: §cot(u)}", "write 1 / tan(v)"},
      {"monitors: {values: {n: §iteration(u)}}", "did you mean 'iterations'?"},
  });
}

TEST(Errors, HintAtADecimalCommaOnlyBetweenNumbers) {
  for (const std::string call : {"sum(u, y)", "mean(u, 1)", "channel_sum(u, y)", "sqrt(u, 2)", "exp(2, u)"}) {
    EXPECT_THAT(error_of([&] { sample({"step.u=" + call}); }),
                testing::AllOf(HasSubstr("takes 1 argument"), testing::Not(HasSubstr("decimal"))));
  }
}

TEST(Errors, AreNotRaisedForIterationsInADefine) {
  EXPECT_NO_THROW(sample({"step={solve: 2 * u == 1, for: u}"},
                         "define: {work(q): 2 * iterations(q)}\nmonitors: {values: {n: work(u)}}"));
}

TEST(Errors, OfWhatAPlaceMayRead) {
  expect_in_override({
      {"params.b=§x", "a constant cannot use 'x'"},
      {"params.b=§1/0", "infinity"},
      {"fields.u=§u", "declared above"},
      {"fields.v=§u[x+1]", "own cell"},
      {"fields.v=§lap(u)", "setup"},
      {"fields.v=§mean(u)", "reduction"},
      {"fields.u.boundary={dirichlet: §lap(u)}", "boundary value cannot"},
      {"sources=[{field: u, at: {x: 1, y: 1, z: 1}, add: §uniform(1)}]", "a source cannot"},
      {"monitors.values.m=1 + §u", "inside a reduction"},
      {"monitors.values.m=sum(u - §mean(u))", "nested"},
      {"monitors.values.m=§b", "3 channels"},
      {"monitors={values: {m: t}, stop_when: §max(u) > 1}", "monitors.values"},
      {"step=[{repeat: 2, until: §x > 1, do: {u: 1}}]", "inside a reduction"},
      {"setup.u=§u[t-1]", "past level"},
      {"step.u=§s", "earlier stage", {"fields.s.scratch=true"}},
      {"step={s: 1, u: §s}", "earlier stage", {"fields.s.scratch=true"}},
      {"step=[{repeat: 0, do: {s: 1}}, {u: §s}]", "earlier stage", {"fields.s.scratch=true"}},
      {"step=[{s: 1}, {u: '§s[t-1]'}]", "no past levels", {"fields.s.scratch=true"}},
      {"monitors.values.m=sum(§s)", "monitor 'm' cannot", {"fields.s.scratch=true", "step.s=1"}},
      {"snapshots={every: 1, fields: [§s]}", "never recorded", {"fields.s.scratch=true"}},
  });
}

TEST(Errors, OfIndicesAndChannels) {
  expect_in_override({
      {"step.u=u[§t+1]", "future"},
      {"step.u=u[§2*x]", "plus or minus a constant"},
      {"step.u=u[§x+0.5]", "whole"},
      {"step.u=u[x+1, §x]", "already"},
      {"step.u=u[§1]", "no channel 1"},
      {"step.u=§u * b", "gives 3 channels"},
      {"step.u=u §+ b", "2 channels with 3", {"fields.u.channels=2"}},
      {"step.u=u[§x+b]", "3 shifts", {"fields.u.channels=2"}},
      {"step.u=§[1]", "gives 1 channel", {"fields.u.channels=2"}},
  });
}

TEST(Errors, OfBoundariesKernelsAndPoints) {
  expect_in_override({
      {"boundary=§wrap", "write periodic"},
      {"boundary={x: §{dirichlet: 0}}", "one field"},
      {"fields.u.boundary=§neumann", "needs a value"},
      {"fields.u.boundary=§wall", "nearest, or a map with one of constant, dirichlet, neumann, robin"},
      {"fields.u.boundary={x: {§wall: 0}}",
       "nearest, or a map with one of constant, dirichlet, neumann, robin"},
      {"fields.u.boundary=§dirichet", "did you mean 'dirichlet'?"},
      {"fields.u.boundary={x: {§reflect: 0}}", "takes no value"},
      {"boundary=§wall", "a field's own boundary also takes constant"},
      {"step.u=§u[y+1]", "y_high", {"boundary={y_low: zero}"}},
      {"step.u=§u[x+8]", "far end", {"boundary={x_low: mirror, x_high: zero}"}},
      {"step.u=§u[x+9]", "far end", {"fields.u.boundary={dirichlet: 0}"}},
      {"step.u=u[§x+65]", "limit is 64"},
      {"kernels.lap={type: laplacian, §sigma: 1}", "unknown key"},
      {"kernels.lap={§tpye: laplacian}", "'type'"},
      {"kernels.lap.normalize=§true", "sum to 0"},
      {"kernels.lap=§{weights: [1, 2, 1]}", "[[[1, 2, 1]]]"},
      {"kernels.lap={weights: [[[1, 2], §[1]]]}", "a list of 2"},
      {"kernels.lap={radius: 1, profile: §1/r}", "not finite at x = 0"},
      {"kernels.lap={adjoint: §lap}", "cycle"},
      {"kernels.k={adjoint: lap, §scale: 2}", "unknown key"},
      {"probes.p={field: u, at: §[1, 2, 3]}", "names its axes"},
      {"probes.p={field: u, at: §{x: 1, y: 1}}", "'z'"},
      {"probes.p={field: u, at: {x: §8.001, y: 1, z: 1}}", "from 0 to 8"},
      {"grid.shape=§[8, 8]", "name the axes"},
      {"time.dt=§-1", "positive"},
      {"params.§bb=1", "did you mean 'b'?"},
      {"step.§1.u=0", "numbered from 0", {"step=[{u: 1}]"}},
  });
}

TEST(Errors, AreNotRaisedJustInsideTheLimits) {
  EXPECT_NO_THROW(sample({"step.u=u[x+7] + u[t-16]", "boundary={x_low: mirror, x_high: zero}"}));
  EXPECT_NO_THROW(sample({"step.u=u[x+8]", "fields.u.boundary={dirichlet: 0}"}));
  EXPECT_NO_THROW(sample({"step.u=lap(u[x+63])", "fields.u.channels=256", "boundary=mirror"}));
  EXPECT_NO_THROW(sample({"probes.p={field: u, at: {x: 8.0000001, y: 0, z: 1}}"}));
}

TEST(Errors, DecimalCommasInAList) {
  for (const std::string list :
       {"[0,5, 1,5]", "[0.25, 0,5, 0.25]", "[1, 2,5e-3]", "[2*0,5, 1]", "[-0,5]", "[0,05]", "[1,000,000, 2]",
        "{x: 0,5}", "'max(pi, 0,5)'", "'min(0,5*pi, 1)'", "'max(pi,-1,5)'"}) {
    EXPECT_THAT(error_of([&] { sample({}, "params: {a: " + list + "}"); }), HasSubstr("decimal comma"))
        << list;
    EXPECT_THAT(error_of([&] { sample({"params.a=" + list}, "params: {a: 1}"); }), HasSubstr("decimal comma"))
        << list;
  }
}

TEST(Errors, NoneForAListWithoutSpaces) {
  for (const std::string list :
       {"[0,5]", "[1,2,3]", "[1,-2,1]", "[1,2,1, 2,4,2]", "[0, 1,-1, 0,0]", "[0.5,1, 2,1.5]", "[1e-3,2, 3]",
        "'max(0,5*pi)'", "'max(1,2,3)'", "'clamp(pi, 0,1)'"}) {
    EXPECT_THAT(sample({}, "params: {a: " + list + "}").warnings, testing::IsEmpty()) << list;
  }
}

}  // namespace
}  // namespace fp64sim
