// Finds a table's header and its separator.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "topo/text/table.hpp"

namespace zcube::command::topo {

// Only the letters and digits, in lower case.
std::string bare_name(std::string cell);

// Of the first line of `text`. Cells that tie for a column all keep it.
std::optional<TableHeader> as_header(std::string_view text, char separator, const TableFormat& format);
// One with line 0 and the format's unnamed columns if there is none.
TableHeader find_header(std::string_view text, const TableFormat& format);

}  // namespace zcube::command::topo
