// What a file, or an array with labels, says about one of its axes. Most formats say nothing.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace fp64sim {

// From one time of a file to the next, in the mean.
struct FileTimeStep {
  double length = 0;   // in the file's unit; 0 if it states none
  double doubt = 0;    // how far the rounding of its times may have moved that
  double seconds = 0;  // in that unit, if it is a known one
};

struct Dimension {
  static constexpr char kTime = 't';
  static constexpr char kBands = 'c';     // named like channels. Beside y and x alone, they may stand for z
  static constexpr char kChannels = 's';  // by the format itself, as a TIFF's samples are

  std::string name{};
  char role = 0;          // 'z', 'y', 'x' or one of the above, if its name or its coordinates tell
  bool may_be_z = false;  // its role is one that TIFF writers give to plain slices unasked
  bool falls = false;     // of its coordinates
  bool is_uneven = false;
  FileTimeStep time_step{};

  bool is_space() const { return role == 'z' || role == 'y' || role == 'x'; }
};

struct Coordinates {
  std::vector<double> values{};
  int digits = 53;  // the binary digits of their type; 0 for integers
  double unit = 1;  // what 1 stands for in such an integer
};

// `attribute` gives the text of one of the coordinates' attributes, or an empty one.
using AttributeReader = std::function<std::string(const char* name)>;
Dimension described_dimension(std::string name, const AttributeReader& attribute, Coordinates coordinates);

// Of a unit such as "ms" or "hours since 1970-01-01". 0 if it is not known.
double seconds_in(std::string_view unit);

// Some names mean something else beside others.
void settle_roles(std::vector<Dimension>& dimensions);

}  // namespace fp64sim
