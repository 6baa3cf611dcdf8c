// What reading and writing files have in common.
#pragma once

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>

#include "base/error.hpp"
#include "topo/text/escape.hpp"

namespace zcube::command::topo {

struct FileCloser {
  void operator()(FILE* file) const { std::fclose(file); }
};
using OpenFile = std::unique_ptr<FILE, FileCloser>;

// With the cause in errno.
inline std::string file_failure(const std::string& verb, const std::string& path) {
  const int number = errno;
  return "cannot " + verb + " \"" + visible(path) + "\": " + detail::errno_text(number);
}

}  // namespace zcube::command::topo
