#include "io/arrays/hdf5/nexus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>

#include "io/arrays/hdf5/hdf5_attribute.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"

namespace fp64sim::hdf5 {
namespace {

// The group round a dataset, if it is of the class NXdata.
class DataGroup {
 public:
  explicit DataGroup(hid_t dataset) {
    const std::filesystem::path path = path_of(dataset);
    const hid_t parent =
        path.empty() ? H5I_INVALID_HID : H5Gopen2(dataset, path.parent_path().c_str(), H5P_DEFAULT);
    if (parent < 0) return;
    Handle group(parent);
    if (text_attribute(group, "NX_class") != "NXdata") return;
    group_ = std::move(group);
    name = path.filename();
    const std::string signal = text_attribute(group_, "signal");
    is_signal =
        signal.empty() ? shape_of(dataset).size() > 1 || has_attribute(dataset, "signal") : signal == name;
  }

  Handle member(const std::string& member_name) const {
    const hid_t id = group_ >= 0 ? H5Dopen2(group_, member_name.c_str(), H5P_DEFAULT) : H5I_INVALID_HID;
    return id >= 0 ? Handle(id) : Handle();
  }

  std::vector<std::string> axes() const { return texts_attribute(group_, "axes"); }

  std::string name;
  bool is_signal = false;

 private:
  Handle group_;
};

std::optional<double> nexus_number(const ArrayFile& file, hid_t dataset, const DataGroup& group,
                                   const std::string& name, bool may_be_attribute) {
  Handle member = group.member(group.name + "_" + name);
  if (member < 0 && group.is_signal) member = group.member(name);
  double value = 0;
  if (member >= 0) {
    if (element_count(shape_of(member)) == 1 &&
        H5Dread(member, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, &value) >= 0) {
      return value;
    }
  } else {
    const std::optional<Numbers> numbers =
        may_be_attribute ? number_attribute(dataset, name.c_str()) : std::nullopt;
    if (!numbers) return std::nullopt;
    if (numbers->values.size() == 1) return static_cast<double>(numbers->values[0]);
  }
  file.refuse_once_misread(fmt::format("has a NeXus '{}' that is not one number", name),
                           "apply it yourself, and save the values as an array of their own");
}

}  // namespace

// By itself, an attribute named `offset` may as well be a position.
NexusScale nexus_scale(const ArrayFile& file, hid_t dataset) {
  const DataGroup group(dataset);
  const std::optional<double> factor = nexus_number(file, dataset, group, "scaling_factor", true);
  return {nexus_number(file, dataset, group, "offset", factor || group.is_signal).value_or(0),
          factor.value_or(1)};
}

// Older files join the names with colons, and put them on the dataset.
std::vector<NexusAxis> nexus_axes(hid_t dataset) {
  const DataGroup group(dataset);
  if (!group.is_signal) return {};
  std::vector<NexusAxis> axes;
  for (std::string joined : group.axes().empty() ? texts_attribute(dataset, "axes") : group.axes()) {
    std::ranges::replace(joined, ',', ':');
    std::istringstream names(joined);
    for (std::string name; std::getline(names, name, ':');)
      axes.push_back({name == "." ? "" : name, group.member(name)});
  }
  if (axes.size() != shape_of(dataset).size()) axes.clear();
  return axes;
}

}  // namespace fp64sim::hdf5
