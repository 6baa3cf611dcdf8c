#include "engine/host_memory.hpp"

#include <absl/strings/str_cat.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <memory>

#include "base/error.hpp"
#include "wire/poller.hpp"

namespace zcube::detail {
namespace {

[[noreturn]] void reject_unmapped(uint64_t address, size_t length) {
  throw Error(ZCUBE_ERR_INVALID_ARGUMENT,
              "cannot register " + describe_range(address, length) + ": not all of it is mapped and readable");
}

}  // namespace

std::string describe_range(uint64_t address, uint64_t length) {
  return absl::StrCat(length, " bytes at 0x", absl::Hex(address));
}

bool populate(uint64_t address, size_t length, bool may_write) {
  const uint64_t offset = address % getpagesize();
  void* start = reinterpret_cast<void*>(address - offset);
  if (msync(start, length + offset, MS_ASYNC) != 0) reject_unmapped(address, length);
  if (madvise(start, 0, MADV_POPULATE_WRITE) != 0) return is_mapped_writable(address, length) && may_write;
  if (may_write) {
    if (madvise(start, length + offset, MADV_POPULATE_WRITE) == 0) return true;
    if (errno == ENOMEM) throw_system_error("back " + describe_range(address, length) + " with memory");
  }
  if (madvise(start, length + offset, MADV_POPULATE_READ) != 0) reject_unmapped(address, length);
  return false;
}

bool is_mapped_writable(uint64_t address, size_t length) {
  const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/self/maps", "re"), std::fclose);
  if (!maps) throw_system_error("read /proc/self/maps, to learn whether the memory is writable");
  bool writable = true;
  uint64_t covered = address, begin = 0, end = 0;
  char reads = 0, writes = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel's numbers fit
  while (std::fscanf(maps.get(), "%" SCNx64 "-%" SCNx64 " %c%c%*[^\n]", &begin, &end, &reads, &writes) == 4) {
    if (end <= covered) continue;
    if (begin > covered || reads != 'r') break;
    writable = writable && writes == 'w';
    covered = end;
    if (covered - address >= length) return writable;
  }
  reject_unmapped(address, length);
}

}  // namespace zcube::detail
