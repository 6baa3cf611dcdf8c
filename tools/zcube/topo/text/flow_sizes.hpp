// The sizes in a file of flows. Their unit may be in the cell, in a column of its own, or in the header.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "topo/text/table.hpp"

namespace zcube::command::topo {

enum FlowColumn : size_t { kFrom, kTo, kBytes, kUnit, kFlowColumns };

// kBytes for any heading that speaks of a size, whether or not its unit is known, so that none is ignored.
Meaning size_column(const std::string& cell);

// These throw a usage error for an unknown unit, and for a size with two readings.
class FlowSizes {
 public:
  explicit FlowSizes(const TableHeader& header);

  // Empty if the row gives none.
  std::optional<uint64_t> of(const TableRow& row) const;

 private:
  void check_no_size(const TableRow& row) const;
  void check_whole(const TableRow& row) const;

  TableHeader header_;
  size_t place_;            // of the size among the header's cells
  std::string unit_;        // the header's
  std::string title_unit_;  // one that only a title or a comment names
};

}  // namespace zcube::command::topo
