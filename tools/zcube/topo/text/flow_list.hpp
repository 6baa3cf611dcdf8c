// The CSV file of flows.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topo/model/traffic.hpp"
#include "topo/text/table.hpp"

namespace zcube::command::topo {

struct FlowList : Unread {
  std::vector<Flow> flows;
  std::vector<size_t> unsized_lines;  // rows that took the default size, if others have their own
};

struct DefaultSize {
  uint64_t bytes = 0;
  bool chosen = false;  // by the user, who then expects no sizes from the file
};

// Throws a usage error with `file`, the line and the cause.
FlowList parse_flows(std::string_view bytes, const std::string& file, uint32_t nics, DefaultSize default_size);

}  // namespace zcube::command::topo
