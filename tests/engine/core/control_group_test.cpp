#include "engine/core/control_group.hpp"

#include <gtest/gtest.h>

#include <fstream>

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

class ControlGroup : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "fp64sim-XXXXXX";
    root = mkdtemp(name.data());
  }
  void TearDown() override { fs::remove_all(root); }

  void write(const std::string& file, const std::string& text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  }

  fs::path root;
};

TEST_F(ControlGroup, NoneSetsNoLimit) {
  EXPECT_EQ(control_group_memory(root), std::nullopt);
  EXPECT_EQ(control_group_cores(root), std::nullopt);
}

TEST_F(ControlGroup, Version2TakesTheLeastAboveTheProcess) {
  write("proc/self/cgroup", "0::/job/step");
  write("sys/fs/cgroup/job/memory.max", "4000");
  write("sys/fs/cgroup/job/step/memory.max", "max");
  write("sys/fs/cgroup/other/memory.max", "1");
  write("sys/fs/cgroup/job/cpu.max", "max 100000");
  write("sys/fs/cgroup/job/step/cpu.max", "250000 100000");
  EXPECT_EQ(control_group_memory(root), 4000);
  EXPECT_EQ(control_group_cores(root), 3);
}

TEST_F(ControlGroup, Version1HasATreeForEachController) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/slurm/job_7\n2:cpu,cpuacct:/slurm\n0::/");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "5000");
  for (const auto& [group, quota] : {std::pair{"", "-1"}, {"slurm", "200000"}, {"other", "100000"}}) {
    write(std::string("sys/fs/cgroup/cpu/") + group + "/cpu.cfs_quota_us", quota);
    write(std::string("sys/fs/cgroup/cpu/") + group + "/cpu.cfs_period_us", "100000");
  }
  EXPECT_EQ(control_group_memory(root), 5000);
  EXPECT_EQ(control_group_cores(root), 2);
}

TEST_F(ControlGroup, AContainerSeesItsOwnGroupAsTheTop) {
  write("proc/self/cgroup", "4:memory:/docker/4f2a");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "6000");
  EXPECT_EQ(control_group_memory(root), 6000);
}

}  // namespace
}  // namespace fp64sim
