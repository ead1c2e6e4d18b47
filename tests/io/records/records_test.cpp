#include <fcntl.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "io/folder/csv.hpp"
#include "io/folder/names.hpp"
#include "io/state/checksum.hpp"
#include "io/state/state_reader.hpp"
#include "io/state/state_writer.hpp"

namespace fp64sim {
namespace {

using namespace std::string_literals;

class InFolder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "fp64sim-XXXXXX";
    folder_ = mkdtemp(name.data());
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  disk::Path folder_;
};

TEST(Checksum, OfZerosIsTheSumOfSplitMix64sFirstOutputs) {
  EXPECT_EQ(checksum(std::vector{0.0}, 0), 0xe220a8397b1dcdaf);
  EXPECT_EQ(checksum(std::vector{0.0, 0.0}, 0), 0xe220a8397b1dcdaf + 0x6e789e6aa1b965f4);
}

TEST(Checksum, AddsOverPartsAndSeesOrder) {
  std::vector<double> values(300001);
  std::iota(values.begin(), values.end(), 0.5);
  const std::span all(values);
  const std::uint64_t whole = checksum(all, 0);
  EXPECT_EQ(checksum(all.first(7), 0) + checksum(all.subspan(7), 7), whole);
  std::swap(values[1], values[2]);
  EXPECT_NE(checksum(all, 0), whole);
}

TEST(Checksum, TellsZerosApartButNotNans) {
  EXPECT_NE(checksum(std::vector{0.0}, 0), checksum(std::vector{-0.0}, 0));
  EXPECT_EQ(checksum(std::vector{std::nan("1")}, 0), checksum(std::vector{-std::nan("2")}, 0));
}

TEST(Names, OnlyTheExactFormIsOfASeries) {
  EXPECT_EQ(names::step_of("a/s-*.h5", "a/s-00000100.h5"), 100);
  EXPECT_EQ(names::step_of("a/s-*.h5", "a/s-12345678901.h5"), 12345678901);
  for (const char* name : {"a/s-100.h5", "a/s--0000100.h5", "a/s-00000100.h5.bak", "b/s-00000100.h5", "a"}) {
    EXPECT_EQ(names::step_of("a/s-*.h5", name), std::nullopt) << name;
  }
}

TEST_F(InFolder, ATableIsCutBackToWholeRows) {
  const std::string good = "step,time,a\n0,0,1\n# the user's note\n10,1,2\n";
  for (const std::string& tail : {""s, "1"s, "15,1.5,0.3"s, "20,2,3\n30,3"s, "\0\0\0005,0.25\n"s}) {
    disk::replace(folder_ / "t.csv", good + tail);
    drop_rows_after(folder_ / "t.csv", 19);
    EXPECT_EQ(disk::read(folder_ / "t.csv"), good);
  }
}

TEST_F(InFolder, NumbersAreTheShortestThatReadBack) {
  RunFolder folder(folder_, false);
  CsvTable table(folder, "t.csv", std::vector{"a"s, "b"s, "c"s}, -1);
  table.add(3, 0.1 + 0.2, std::vector{5e-324, -std::nan(""), -0.0});
  table.flush();
  EXPECT_EQ(disk::read(folder_ / "t.csv"), "step,time,a,b,c\n3,0.30000000000000004,5e-324,nan,-0\n");
}

TEST_F(InFolder, AFolderThatIsReplacedRightAfterItsCheckGetsNoFile) {
  const disk::Path run = folder_ / "run";
  disk::make_folder(run);
  const disk::Guard guard(run, [&] {
    std::filesystem::rename(run, folder_ / "moved");
    std::filesystem::create_directory(run);
  });
  disk::File(run / "note", O_WRONLY | O_CREAT).append("mine");
  EXPECT_TRUE(std::filesystem::is_empty(run));
  EXPECT_EQ(disk::read(folder_ / "moved/note"), "mine");
}

// Whichever byte of a state file changes, it is either damaged or as good as before.
TEST_F(InFolder, NoChangedByteGivesAnotherState) {
  const StateHeader header{7, 3.5, 0.5, {1, 2, 3}, {}, "", {{"u", 0, {1, 2, 3}}, {"u", 1, {1, 2, 3}}}};
  const auto fill = [](std::size_t array, const Box&, std::span<double> values) {
    std::iota(values.begin(), values.end(), 10.0 * static_cast<double>(array));
  };
  const disk::Path path = folder_ / "state.h5";
  write_state_file(path, header, {{{}, {1, 2, 3}}, fill});
  const auto content = [&] {
    const StateFile file(path);
    std::vector<double> numbers{static_cast<double>(file.header().step), file.header().time};
    for (const StoredArray& array : file.header().arrays) {
      file.for_each_slab(array, [&](const Box&, std::span<const double> values) {
        file.verify(array, checksum(values, 0));
        numbers.insert(numbers.end(), values.begin(), values.end());
      });
    }
    return numbers;
  };
  const std::vector<double> want{7, 3.5, 0, 1, 2, 3, 4, 5, 10, 11, 12, 13, 14, 15};
  ASSERT_EQ(content(), want);

  const std::string bytes = disk::read(path).value();
  int noticed = 0;
  for (Index place = 0; place < std::ssize(bytes); ++place) {
    disk::File(path, O_WRONLY).write(std::string(1, static_cast<char>(bytes[place] ^ 0x10)), place);
    try {
      EXPECT_EQ(content(), want) << "byte " << place;
    } catch (const Damaged&) {
      ++noticed;
    }
    disk::File(path, O_WRONLY).write(bytes.substr(place, 1), place);
  }
  EXPECT_GT(noticed, 12 * 8);
}

}  // namespace
}  // namespace fp64sim
