#pragma once

#include <string>
#include <vector>

namespace zcube::detail {

// Empty if the folder is missing or closed to us. Throws Error for a shortage. It stands in for the standard
// directory_iterator, which ends the process when an allocation fails.
std::vector<std::string> names_in(const std::string& folder);

}  // namespace zcube::detail
