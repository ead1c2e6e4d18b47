// XDMF, which tells ParaView and VisIt how to read the state files.
#pragma once

#include <string>

#include "io/folder/run_folder.hpp"
#include "io/state/state_format.hpp"

namespace fp64sim {

// For one state file, which `file` names relative to the XDMF file.
std::string xdmf_document(const StateHeader& header, const std::string& file);

// The time series of a folder's snapshots.
class XdmfSeries {
 public:
  // Lists the snapshots that are there, whatever settings wrote them.
  explicit XdmfSeries(const RunFolder& folder);

  // Writes over the closing tags, so that the cost does not grow with the series.
  void add(const StateHeader& header);

 private:
  const RunFolder& folder_;
};

}  // namespace fp64sim
