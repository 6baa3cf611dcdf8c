// What this process may do with a range of its own memory. These throw Error unless all of it is mapped and readable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace zcube::detail {

std::string describe_range(uint64_t address, uint64_t length);
// Faults the pages in, as pinning would, so that no transfer has to. Returns whether it could do that for writing,
// which it tries only with `may_write`.
bool populate(uint64_t address, size_t length, bool may_write);
// Asks /proc, as kernels before 5.14 must be asked.
bool is_mapped_writable(uint64_t address, size_t length);

}  // namespace zcube::detail
