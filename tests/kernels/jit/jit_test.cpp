#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>

#include "engine/core/error.hpp"
#include "engine/core/installation.hpp"
#include "engine/core/waiting.hpp"
#include "kernels/jit/background.hpp"
#include "kernels/jit/cache.hpp"
#include "kernels/jit/files.hpp"
#include "kernels/jit/host_compiler.hpp"
#include "kernels/jit/process.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Jit : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "jit test 'XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
    setenv("FP64SIM_CACHE_DIR", (folder / "cache").c_str(), 1);
    unsetenv("FP64SIM_CXX");
  }
  void TearDown() override { fs::remove_all(folder); }

  std::string get(const CacheKey& key) {
    return cached(key, [&] { return "build " + std::to_string(++builds); });
  }

  fs::path only_entry() const {
    for (const auto& file : fs::recursive_directory_iterator(folder / "cache")) {
      if (file.path().extension() == ".bin") return file.path();
    }
    return {};
  }

  void use_compiler_script(const std::string& body) const {
    ASSERT_TRUE(jit::write_file(folder / "cxx", "#!/bin/bash\n" + body + "\n"));
    fs::permissions(folder / "cxx", fs::perms::owner_all);
    setenv("FP64SIM_CXX", (folder / "cxx").c_str(), 1);
  }

  fs::path folder;
  std::atomic<int> builds = 0;
};

std::string returning(int value) { return "extern \"C\" int f() { return " + std::to_string(value) + "; }"; }
int call(const HostLibrary& library) { return reinterpret_cast<int (*)()>(library.symbol("f"))(); }

TEST_F(Jit, EachPartOfTheKeyCounts) {
  EXPECT_EQ(get({"ab", "c", "gcc"}), "build 1");
  EXPECT_EQ(get({"a", "bc", "gcc"}), "build 2");
  EXPECT_EQ(get({"ab", "d", "gcc"}), "build 3");
  EXPECT_EQ(get({"ab", "c", "clang"}), "build 4");
  EXPECT_EQ(get({"ab", "c", "gcc"}), "build 1");
}

TEST_F(Jit, WithoutACompilerAnyEntryForTheTargetWillDo) {
  get({"source", "avx2", "gcc"});
  EXPECT_EQ(get({"source", "avx2", ""}), "build 1");
  EXPECT_EQ(get({"source", "avx512", ""}), "build 2");
}

TEST_F(Jit, DamagedEntriesAreRebuilt) {
  const CacheKey key{"source", "target", "gcc"};
  get(key);
  const std::string whole = jit::read_file(only_entry());
  for (const std::string& damaged : {std::string(), whole.substr(0, whole.size() - 1), whole + "!"}) {
    const int before = builds;
    ASSERT_TRUE(jit::write_file(only_entry(), damaged));
    EXPECT_EQ(get(key), "build " + std::to_string(before + 1));
    EXPECT_EQ(get(key), "build " + std::to_string(before + 1));
  }
}

TEST_F(Jit, ThoseWhoAskTogetherBuildOnce) {
  const auto slow_build = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return std::to_string(++builds);
  };
  std::vector<std::thread> askers(8);
  for (auto& asker : askers)
    asker = std::thread([&] { EXPECT_EQ(cached({"s", "t", "c"}, slow_build), "1"); });
  for (auto& asker : askers) asker.join();
}

TEST_F(Jit, AnEntryThatIsBeingBuiltCanBeLeftToItsBuilder) {
  const auto second = [] { return std::string("second"); };
  cached({"s", "t", "c"}, [&] {
    EXPECT_EQ(cached_unless_taken({"s", "t", "c"}, second), std::nullopt);
    EXPECT_EQ(cached_unless_taken({"other", "t", "c"}, second), "second");
    return "first";
  });
  EXPECT_EQ(cached_unless_taken({"s", "t", "c"}, second), "first");
}

// False if that does not come to pass.
bool await(const std::function<bool()>& holds) {
  for (int i = 0; i < 20000 && !holds(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return holds();
}

TEST_F(Jit, BackgroundJobsRunSideBySide) {
  const auto threads = static_cast<int>(jit::most_compilers());
  std::vector<std::function<std::string()>> jobs;
  std::vector<std::string> numbers;
  for (int i = 0; i < 3 * threads; ++i) {
    numbers.push_back(std::to_string(i));
    jobs.emplace_back([&, i] {
      ++builds;
      return await([&] { return builds >= threads; }) ? std::to_string(i) : "alone";
    });
  }
  EXPECT_EQ(jit::in_background("jobs", jobs), numbers);
  jobs[1] = []() -> std::string { throw MachineError("no luck"); };
  EXPECT_THAT([&] { jit::in_background("jobs", jobs); }, ThrowsMessage<MachineError>(HasSubstr("no luck")));
}

TEST_F(Jit, NoJobStartsOnceTheWaitIsGivenUp) {
  const auto threads = static_cast<int>(jit::most_compilers());
  auto may_end = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::function<std::string()>> jobs(threads + 1, [this, may_end] {
    ++builds;
    await([&] { return may_end->load(); });
    return std::string();
  });
  const WaitWatcher watcher([&](std::string_view) {
    if (builds == threads) throw MachineError("given up");
  });
  EXPECT_THROW(jit::in_background("jobs", std::move(jobs)), MachineError);
  EXPECT_TRUE(jit::has_abandoned_work());
  *may_end = true;
  EXPECT_TRUE(await([&] { return may_end.use_count() == 1; }));  // all jobs are gone
  EXPECT_EQ(builds, threads);
}

TEST_F(Jit, AnUnwritableCacheIsNoError) {
  ASSERT_TRUE(jit::write_file(folder / "cache", "a file in the way"));
  EXPECT_EQ(call(HostLibrary(returning(7))), 7);
}

TEST_F(Jit, TheCacheIsPrivateAndFollowsXdg) {
  unsetenv("FP64SIM_CACHE_DIR");
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  get({"source", "target", "gcc"});
  EXPECT_EQ(fs::status(folder / "fp64sim").permissions(), fs::perms::owner_all);
}

TEST_F(Jit, CallsTheProgramsLibrariesAndAddsNoFma) {
  const HostLibrary library(R"(
    extern "C" double cbrt(double);
    extern "C" double f(double a, double b) { return cbrt(8 * a * a + 8 * b); })");
  const auto f = reinterpret_cast<double (*)(double, double)>(library.symbol("f"));
  EXPECT_DOUBLE_EQ(f(1, 0), 2);
  EXPECT_EQ(f(1 + 0x1p-30, -1 - 0x1p-29), 0);  // fused, 2^-60 would be left
  EXPECT_THROW(library.symbol("g"), InternalError);
}

TEST_F(Jit, TheTargetsVectorsAreEnabled) {
  const HostLibrary library(R"(
    extern "C" int f() {
    #if defined(__AVX512F__) && defined(__FMA__)
      return 8;
    #elif defined(__AVX2__) && defined(__FMA__)
      return 4;
    #elif defined(__ARM_NEON)
      return 2;
    #endif
      return 0;
    })");
  EXPECT_EQ(call(library), cpu_target().lanes);
}

TEST_F(Jit, LibrariesAreNeverMistakenForEachOther) {
  // The loader never unloads a library that has an inline variable.
  const std::string pinned = "inline int one = 1; extern \"C\" int f() { return one; }";
  EXPECT_EQ(call(HostLibrary(pinned)), 1);
  EXPECT_EQ(call(HostLibrary(returning(2))), 2);
  const HostLibrary held(returning(3));
  EXPECT_EQ(call(HostLibrary(returning(2))), 2);
  EXPECT_EQ(call(held), 3);
}

TEST_F(Jit, AWarmStartRunsNoCompiler) {
  use_compiler_script(R"(echo >> "$0.runs"; exec c++ "$@")");
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_EQ(jit::read_file(folder / "cxx.runs"), "\n");
  use_compiler_script(R"(echo upgraded >> "$0.runs"; exec c++ "$@")");
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_EQ(jit::read_file(folder / "cxx.runs"), "\nupgraded\n");
}

TEST_F(Jit, AMissingOrBrokenCompilerMattersOnlyWhenCold) {
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  setenv("FP64SIM_CXX", "no-such-compiler", 1);
  EXPECT_TRUE(host_compilers().empty());
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_THAT([] { HostLibrary{returning(2)}; }, ThrowsMessage<MachineError>(HasSubstr("no-such-compiler")));
  use_compiler_script("echo cc1plus is missing >&2; exit 1");
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_THAT([] { HostLibrary{returning(2)}; },
              ThrowsMessage<MachineError>(HasSubstr("cc1plus is missing")));
}

TEST_F(Jit, PipsCompilerServesWhenTheSystemsFails) {
  const std::string path = std::getenv("PATH");
  const fs::path real = jit::find_program("c++");
  const auto script = [&](const fs::path& name, const std::string& body) {
    fs::create_directories((folder / name).parent_path());
    ASSERT_TRUE(jit::write_file(folder / name, "#!/bin/bash\n" + body + "\n"));
    fs::permissions(folder / name, fs::perms::owner_all);
  };
  // It takes Zig's words, and gives the rest to the real compiler.
  script("ziglang/zig", R"(echo $1 >> "$0.runs"; [[ $1 == clang ]] && shift 3 || set -- -shared "${@:4}"; )" +
                            real.string() + R"( "$@")");
  installation().package_folders = {folder / "elsewhere", folder};
  EXPECT_EQ(call(HostLibrary(returning(1))), 1);
  EXPECT_EQ(jit::read_file(folder / "ziglang/zig.runs"), "");

  script("bin/c++", "exit 1");
  setenv("PATH", ((folder / "bin").string() + ":" + path).c_str(), 1);
  EXPECT_EQ(call(HostLibrary(returning(2))), 2);
  EXPECT_EQ(jit::read_file(folder / "ziglang/zig.runs"), "clang\nld.lld\n");
  setenv("PATH", path.c_str(), 1);

  use_compiler_script("exit 1");  // one that was asked for has no substitute
  EXPECT_THROW(HostLibrary{returning(3)}, MachineError);
  installation().package_folders.clear();
}

TEST_F(Jit, TheCompilerOutlivesSignalsMeantForTheRun) {
  use_compiler_script(R"(kill -USR1 $$; kill -TERM $$; exec c++ "$@")");
  EXPECT_EQ(call(HostLibrary(returning(4))), 4);
}

}  // namespace
}  // namespace fp64sim
