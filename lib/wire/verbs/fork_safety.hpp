// Before Linux 5.12, a fork shares pinned pages with the child. The parent's next write then moves it to a copy, and
// the device stays with the child's page. So there a child must not get those pages at all.
#pragma once

#include <cstddef>
#include <cstdint>

namespace zcube::detail {

// Who keeps the parent's pinned pages from being shared.
enum class ForkSafety : uint8_t {
  kKernel,
  kLibibverbs,  // which covers the providers' queues too, and counts other libraries' regions with ours
  kOurs,        // it was too late to ask libibverbs
};

// Turns libibverbs' protection on where it is needed. Call it before opening a device.
ForkSafety arrange_fork_safety();

// While this lives, children get none of the pages that a range touches. Ranges may overlap.
class WithheldPages {
 public:
  // Throws Error.
  WithheldPages(ForkSafety safety, const void* address, size_t length);
  WithheldPages(WithheldPages&& other) noexcept;
  ~WithheldPages();

 private:
  ForkSafety safety_;
  uintptr_t begin_ = 0;
  uintptr_t end_ = 0;  // 0 if there is nothing to undo
};

}  // namespace zcube::detail
