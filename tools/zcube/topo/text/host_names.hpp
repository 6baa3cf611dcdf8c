// Tells the names of hosts from whatever else gets into a list of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace zcube::command::topo {

// Says why no host can have this name, or is empty.
std::string host_name_problem(std::string_view name);

// Such as "rack2" or "h100-nodes".
bool names_a_group(std::string_view name);

struct ListedName {
  std::string text;  // as written
  size_t line;
  bool alone;  // neither its row nor its place shows that it is a host
};

// The first that is alone, and more like a heading or a footer than like the others. Null if there is none.
const ListedName* odd_name_out(const std::vector<ListedName>& names);

}  // namespace zcube::command::topo
