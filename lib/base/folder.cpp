#include "base/folder.hpp"

#include <dirent.h>

#include <cerrno>
#include <memory>

#include "base/error.hpp"

namespace zcube::detail {

std::vector<std::string> names_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (const int cause = errno; !listing && is_shortage(cause)) throw system_failure("list " + quote(folder), cause);
  std::vector<std::string> names;
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

}  // namespace zcube::detail
