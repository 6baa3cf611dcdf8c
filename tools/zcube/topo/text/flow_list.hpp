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
};

// Throws a usage error with `file`, the line and the cause.
FlowList parse_flows(std::string_view bytes, const std::string& file, uint32_t nics, uint64_t default_bytes);

}  // namespace zcube::command::topo
