#include "io/records/xdmf.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "engine/core/log.hpp"
#include "io/folder/names.hpp"
#include "io/state/state_reader.hpp"

namespace fp64sim {
namespace {

constexpr std::string_view kStart = R"(<?xml version="1.0"?>
<Xdmf Version="2.0">
<Domain>
<Grid Name="fp64sim" GridType="Collection" CollectionType="Temporal">
)";
constexpr std::string_view kEnd = "</Grid>\n</Domain>\n</Xdmf>\n";

// XDMF too lists z, y, x.
template <class Triple>
std::string spaced(const Triple& triple) {
  return fmt::format("{} {} {}", triple[kZ], triple[kY], triple[kX]);
}

std::string triple_item(const Real3& triple) {
  return fmt::format(
      R"(<DataItem Dimensions="3" NumberType="Float" Precision="8" Format="XML">{}</DataItem>)",
      spaced(triple));
}

std::string attribute(std::string_view name, std::string_view type, std::string_view item) {
  return fmt::format(
      "    <Attribute Name=\"{}\" AttributeType=\"{}\" Center=\"Cell\">\n      {}\n    </Attribute>\n", name,
      type, item);
}

// Field names are letters, digits and `_`, so they need no escaping.
std::string attributes(const StoredArray& array, const std::string& file) {
  const std::string shape = spaced(array.shape);
  const std::string number =
      fmt::format(R"(NumberType="Float" Precision="{}")", array.single_precision ? 4 : 8);
  const std::string data = fmt::format(R"(<DataItem Dimensions="{}{}" {} Format="HDF">{}:{}</DataItem>)",
                                       shape, array.channels > 1 ? fmt::format(" {}", array.channels) : "",
                                       number, file, array.dataset());
  const std::string name = array.field.substr(array.field.find('/') + 1);
  if (array.channels == 1) return attribute(name, "Scalar", data);
  if (array.channels == 3) return attribute(name, "Vector", data);
  std::string text;
  for (int channel = 0; channel < array.channels; ++channel) {
    text += attribute(
        fmt::format("{}[{}]", name, channel), "Scalar",
        fmt::format(
            R"(<DataItem ItemType="HyperSlab" Dimensions="{0} 1" {1}>)"
            R"(<DataItem Dimensions="3 4" NumberType="Int" Format="XML">0 0 0 {2} 1 1 1 1 {0} 1</DataItem>)"
            "{3}</DataItem>",
            shape, number, channel, data));
  }
  return text;
}

std::string grid(const StateHeader& header, const std::string& file) {
  if (header.arrays.empty()) return {};
  std::string text = fmt::format(R"(  <Grid Name="fields" GridType="Uniform">
    <Time Value="{}"/>
    <Topology TopologyType="3DCoRectMesh" Dimensions="{}"/>
    <Geometry GeometryType="ORIGIN_DXDYDZ">
      {}
      {}
    </Geometry>
)",
                                 header.time, spaced(header.arrays[0].shape + Index3{1, 1, 1}),
                                 triple_item(header.origin), triple_item(header.spacing));
  for (const StoredArray& array : header.arrays) {
    if (array.level == 0 || array.level == StoredArray::kOther) text += attributes(array, file);
  }
  return text + "  </Grid>\n";
}

std::string document(std::string_view grids) { return fmt::format("{}{}{}", kStart, grids, kEnd); }

void list_snapshots(const RunFolder& folder) {
  std::string grids;
  for (const Index step : folder.steps(names::kSnapshots)) {
    const std::string name = names::at_step(names::kSnapshots, step);
    try {
      grids += grid(StateFile(folder / name).header(), name);
    } catch (const Error&) {
      log::warning(fmt::format("{} cannot be read, and is left out of {}", name, names::kSnapshotsXdmf));
    }
  }
  disk::replace(folder / names::kSnapshotsXdmf, document(grids));
}

}  // namespace

std::string xdmf_document(const StateHeader& header, const std::string& file) {
  return document(grid(header, file));
}

XdmfSeries::XdmfSeries(const RunFolder& folder) : folder_(folder) { list_snapshots(folder); }

void XdmfSeries::add(const StateHeader& header) {
  const disk::Path path = folder_ / names::kSnapshotsXdmf;
  if (!disk::exists(path)) return list_snapshots(folder_);
  disk::File file(path, O_WRONLY);
  file.write(grid(header, names::at_step(names::kSnapshots, header.step)).append(kEnd),
             file.size() - std::ssize(kEnd));
  file.close();
}

}  // namespace fp64sim
