#include "engine/host_memory.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.hpp"

namespace zcube::detail {
namespace {

TEST(HostMemory, OldKernelsTellWritableFromReadOnlyAndUnreadable) {
  const size_t page = getpagesize();
  auto* pages = static_cast<char*>(mmap(nullptr, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_READ), 0);
  ASSERT_EQ(mprotect(pages + 3 * page, page, PROT_NONE), 0);
  const auto base = reinterpret_cast<uint64_t>(pages);
  EXPECT_TRUE(is_mapped_writable(base + 1, page - 1));
  EXPECT_FALSE(is_mapped_writable(base + 1, page));
  EXPECT_FALSE(is_mapped_writable(base, 3 * page));
  EXPECT_TRUE(is_mapped_writable(base + 2 * page, page));
  EXPECT_THROW(is_mapped_writable(base, 5 * page), Error);
  munmap(pages, 5 * page);
}

}  // namespace
}  // namespace zcube::detail
