#include "library/report/input_report.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/netcdf/classic_array.hpp"
#include "io/arrays/numpy/npy.hpp"
#include "io/arrays/numpy/npz.hpp"
#include "io/arrays/tiff/slice_names.hpp"
#include "io/arrays/tiff/tiff_stack.hpp"
#include "io/folder/names.hpp"
#include "library/conv/conv_output.hpp"

namespace fp64sim {
namespace {

// One that does not open may be a damaged checkpoint.
bool is_plain_hdf5(const std::filesystem::path& path) try {
  const hdf5::Lock lock;
  const hdf5::Handle root = hdf5::open_for_reading(path);
  return !hdf5::has_attribute(root, "format_version") && H5Lexists(root, "fields", H5P_DEFAULT) == 0;
} catch (const hdf5::Failure&) {
  return false;
}

bool is_input(const ArrayFile& file) {
  std::error_code absent;
  if (std::filesystem::exists(file.path / names::kManifest, absent))
    file.refuse("is a run folder", "name one of its files, such as final.h5");
  if (file.dataset || tiffs::names_slices(file.path)) return true;
  if (!std::filesystem::is_regular_file(file.path, absent)) return false;
  std::string head(npy::kMagic.size(), '\0');
  std::ifstream(file.path, std::ios::binary).read(head.data(), std::ssize(head));
  return head == npy::kMagic || npz::is_zip(head) || tiffs::is_tiff(head) || netcdf::is_classic(head) ||
         is_plain_hdf5(file.path);
}

// Whole chunks, as many as make about 8 MB, along the axes that run fastest in the file first.
Extents part_to_read(const Array& array) {
  constexpr Index kValues = Index{1} << 20;
  Extents part = array.chunk();
  for (int place = array.axes() - 1; place >= 0; --place) {
    for (int axis = 0; axis < array.axes(); ++axis) {
      if (array.place_in_file(axis) != place) continue;
      const Index chunks = std::max<Index>(kValues / element_count(part), 1);
      part[axis] = std::min(part[axis] * chunks, array.shape()[axis]);
    }
  }
  return part;
}

void find_range(const Array& array, InputReport& report) {
  const Array::Reader read = array.open();
  const Extents part = part_to_read(array);
  Region region{Extents(part.size()), part};
  std::vector<double> values;
  while (region.start[0] < array.shape()[0]) {
    for (int axis = 0; axis < array.axes(); ++axis)
      region.count[axis] = std::min(part[axis], array.shape()[axis] - region.start[axis]);
    values.resize(element_count(region.count));
    read(region, values);
    for (const double value : values) {
      if (std::isfinite(value)) {
        report.min = std::min(report.min, value);
        report.max = std::max(report.max, value);
      } else {
        ++report.non_finite;
      }
    }
    for (int axis = array.axes() - 1; (region.start[axis] += part[axis]) >= array.shape()[axis] && axis > 0;
         --axis)
      region.start[axis] = 0;
  }
}

}  // namespace

std::optional<InputReport> inspect_input(const std::string& name) {
  std::error_code absent;
  const ArrayFile file = std::filesystem::exists(name, absent) ? ArrayFile{name} : array_file_named(name);
  if (!is_input(file)) return std::nullopt;
  const Array array = open_array(file);
  InputReport report;
  for (int axis = 0; axis < array.axes(); ++axis)
    report.axes.push_back({array.dimensions()[axis].name, array.shape()[axis]});
  report.files.assign(array.notes().files.begin(), array.notes().files.end());
  find_range(array, report);
  return report;
}

}  // namespace fp64sim
