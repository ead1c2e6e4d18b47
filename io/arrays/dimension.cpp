#include "io/arrays/dimension.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string_view>
#include <utility>

#include "io/arrays/attribute_text.hpp"

namespace fp64sim {
namespace {

// The names of the CF conventions and of common models, which may go on with a digit or a '_': lat_u, time1.
char role_of_name(const std::string& name) {
  constexpr std::pair<char, std::string_view> kNames[] = {
      {Dimension::kTime,
       "t nt time times timestep ocean_time valid_time forecast_period forecast_reference_time date hour day "
       "dayofyear month months season year years frame frames"},
      {'x',
       "x nx xc xt xu xh xq xspace geox lon lons nlon rlon longitude longitudes grid_longitude west_east "
       "easting projection_x xi_rho xi_u xi_v xi_psi col cols column columns"},
      {'y',
       "y ny yc yt yv yh yq yspace geoy lat lats nlat rlat latitude latitudes grid_latitude south_north "
       "northing projection_y eta_rho eta_u eta_v eta_psi row rows"},
      {'z',
       "z nz zc zt zw zl zspace geoz zlev lev ilev nlev plev level levels depth depths deptht depthu depthv "
       "depthw height alt altitude bottom_top pressure air_pressure isobaric isobaricinhpa s_rho s_w"},
      {Dimension::kBands, "band bands channel channels component components rgb rgba"},
  };
  const std::string given = lower_case(name) + '_';
  for (const auto& [role, names] : kNames) {
    std::istringstream words{std::string(names)};
    for (std::string word; words >> word;) {
      if (given.starts_with(word) && given.find_first_of("_0123456789", word.size()) == word.size())
        return role;
    }
  }
  return 0;
}

char role_of_attributes(const AttributeReader& attribute) {
  const std::string axis = lower_case(attribute("axis"));
  if (axis == "z" || axis == "y" || axis == "x" || axis == "t") return axis[0];
  const std::string units = lower_case(attribute("units"));
  if (units.find(" since ") != std::string::npos) return Dimension::kTime;
  if (units.starts_with("degree") && (units.ends_with("east") || units.ends_with("_e"))) return 'x';
  if (units.starts_with("degree") && (units.ends_with("north") || units.ends_with("_n"))) return 'y';
  if (!attribute("positive").empty() || units == "hpa" || units == "mbar" || units.starts_with("millibar"))
    return 'z';
  for (const char* name : {"standard_name", "_CoordinateAxisType", "cartesian_axis"}) {
    if (const char role = role_of_name(attribute(name))) return role;
  }
  return 0;
}

// How far two steps can differ because the coordinates were rounded to their type.
double rounding_of_steps(const Coordinates& coordinates, double step) {
  constexpr double kShortestRounded = 10;  // 1, 2, 4 are levels, not the rounding of equal steps
  if (coordinates.digits == 0) return step >= kShortestRounded * coordinates.unit ? coordinates.unit : 0;
  const auto [least, most] = std::ranges::minmax(coordinates.values);
  int exponent = 0;
  std::frexp(std::max(-least, most), &exponent);
  return 2 * std::ldexp(1.0, exponent - coordinates.digits);
}

bool has_even_steps(const Coordinates& coordinates) {
  constexpr double kTolerance = 0.01;
  const std::vector<double>& values = coordinates.values;
  std::vector<double> steps;
  for (std::size_t i = 1; i < values.size(); ++i) steps.push_back(values[i] - values[i - 1]);
  const auto middle = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, middle);
  const double usual = *middle;
  const double slack = kTolerance * std::abs(usual) + rounding_of_steps(coordinates, std::abs(usual));
  return std::ranges::all_of(steps, [&](double step) { return std::abs(step - usual) <= slack; });
}

// Times with no unit that go 0, 1, 2 or 1, 2, 3 only count the frames.
FileTimeStep step_of_times(const Coordinates& times, const std::string& unit) {
  const auto steps = static_cast<double>(times.values.size() - 1);
  const double first = times.values.front(), length = (times.values.back() - first) / steps;
  if (unit.empty() && length == 1 && (first == 0 || first == 1)) return {};
  return {length, rounding_of_steps(times, length) / steps, seconds_in(unit)};
}

}  // namespace

double seconds_in(std::string_view unit) {
  constexpr double kDay = 86400;
  constexpr std::pair<double, std::string_view> kUnits[] = {
      {1e-9, "ns nanosecond nanoseconds"},
      {1e-6, "us µs microsecond microseconds"},
      {1e-3, "ms msec millisecond milliseconds"},
      {1, "s sec secs second seconds"},
      {60, "min mins minute minutes"},
      {3600, "h hr hrs hour hours"},
      {kDay, "d day days"},
      {7 * kDay, "week weeks"},
      {365.25 / 12 * kDay, "month months"},
      {365.25 * kDay, "yr year years"},
  };
  std::string given;
  std::istringstream(lower_case(std::string(unit))) >> given;
  for (const auto& [seconds, names] : kUnits) {
    std::istringstream words{std::string(names)};
    for (std::string word; words >> word;) {
      if (word == given) return seconds;
    }
  }
  return 0;
}

Dimension described_dimension(std::string name, const AttributeReader& attribute, Coordinates coordinates) {
  Dimension dimension{std::move(name), role_of_attributes(attribute)};
  if (dimension.role == 0) dimension.role = role_of_name(dimension.name);
  if (dimension.role == 0) dimension.role = role_of_name(attribute("long_name"));
  std::vector<double>& values = coordinates.values;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.size() < 2) return dimension;
  dimension.falls = values.back() < values.front() && std::ranges::is_sorted(values, std::greater());
  dimension.is_uneven = !has_even_steps(coordinates);
  if (dimension.role == Dimension::kTime)
    dimension.time_step = step_of_times(coordinates, attribute("units"));
  return dimension;
}

void settle_roles(std::vector<Dimension>& dimensions) {
  // Beside a width, a height is that of a picture.
  const auto width = std::ranges::find(dimensions, "width", &Dimension::name);
  const auto height = std::ranges::find(dimensions, "height", &Dimension::name);
  if (width != dimensions.end() && height != dimensions.end()) {
    width->role = 'x';
    height->role = 'y';
  }
  // x1, x2 and x3 do not say which is x.
  for (const char role : {'z', 'y', 'x'}) {
    if (std::ranges::count(dimensions, role, &Dimension::role) < 2) continue;
    for (Dimension& each : dimensions) {
      if (each.role == role) each.role = 0;
    }
  }
}

}  // namespace fp64sim
