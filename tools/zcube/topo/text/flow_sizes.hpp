// The sizes in a file of flows. Their unit may be in the cell, in a column of its own, or in the header.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "topo/text/table.hpp"

namespace zcube::command::topo {

enum FlowColumn : size_t { kFrom, kTo, kBytes, kUnit, kFlowColumns };

// kBytes for any heading that speaks of a size, whether or not its unit is known, so that none is ignored.
Meaning size_column(const std::string& cell);

// These throw a usage error for an unknown unit, and for a size with two readings.
class FlowSizes {
 public:
  // Again wherever the header is repeated.
  void start(const TableHeader& header);

  // A title or a comment. It may name a unit for the sizes on either side of it.
  void note(std::string_view text);

  // Empty if the row gives none.
  std::optional<uint64_t> of(const TableRow& row);

  // With no size column, the heading of one that is not read and has held only numbers. Null if there is none.
  const std::string* unread_numbers() const;

 private:
  enum class Content : uint8_t { kNothing, kNumbers, kText };

  void check_no_size(const TableRow& row) const;
  void track_contents(const TableRow& row);
  void check_notes() const;
  void check_whole(const TableRow& row) const;

  TableHeader header_;
  size_t place_ = 0;               // of the size among the header's cells
  std::string unit_;               // the header's
  std::string noted_unit_;         // another, that a title or a comment names
  std::string bare_size_;          // the first whose row gives no unit
  std::vector<Content> contents_;  // by the header's cell
};

}  // namespace zcube::command::topo
