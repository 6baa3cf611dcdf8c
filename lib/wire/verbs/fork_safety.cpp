#include "wire/verbs/fork_safety.hpp"

#include <infiniband/verbs.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "wire/verbs/shortage.hpp"

// In libibverbs' stable ABI since version 1.1, but declared only in its header for providers.
extern "C" int ibv_dontfork_range(void* base, size_t size);
extern "C" int ibv_dofork_range(void* base, size_t size);

namespace zcube::detail {
namespace {

int advise_range(uintptr_t begin, uintptr_t end, int advice) {
  return madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

// Advice that would split a huge page fails, but only if it changes something, so two opposite hints are tried.
// They concern read-ahead, which pinned pages do not need. Reading /proc/self/smaps instead walks all page tables.
uintptr_t page_size_at(uintptr_t address) {
  constexpr uint64_t kLargestPage = uint64_t{16} << 30;
  const uintptr_t smallest = getpagesize();
  for (uint64_t size = smallest; size <= kLargestPage; size *= 2) {
    const uintptr_t page = address & ~(size - 1);
    const auto is_refused = [&](int advice) { return advise_range(page, page + size, advice) != 0 && errno == EINVAL; };
    if (!is_refused(MADV_RANDOM) && !is_refused(MADV_NORMAL)) return size;
  }
  return smallest;
}

// How many ranges cover each page, since the kernel keeps only a flag.
class PageCounts {
 public:
  void add(uintptr_t begin, uintptr_t end) {
    const auto first = step_at(begin), last = step_at(end);
    ++first->second.edges;
    ++last->second.edges;
    for (auto step = first; step != last; ++step) ++step->second.ranges;
  }

  // Gives children the pages that no range covers any more.
  void remove(uintptr_t begin, uintptr_t end) {
    const auto first = steps_.find(begin), last = steps_.find(end);
    for (auto step = first; step != last; ++step) {
      if (--step->second.ranges == 0) advise_range(step->first, std::next(step)->first, MADV_DOFORK);
    }
    for (const auto step : {first, last}) {
      if (--step->second.edges == 0) steps_.erase(step);
    }
  }

 private:
  struct Step {
    size_t ranges = 0;  // that cover the pages from here to the next step
    size_t edges = 0;   // of ranges that begin or end here
  };

  std::map<uintptr_t, Step>::iterator step_at(uintptr_t address) {
    const auto after = steps_.upper_bound(address);
    return steps_.try_emplace(after, address, Step{after == steps_.begin() ? 0 : std::prev(after)->second.ranges});
  }

  std::map<uintptr_t, Step> steps_;
};

struct ForkState {
  std::mutex mutex;
  PageCounts counts;
};

// Never destroyed, since an exit handler may close an engine. A child has none of the pages, and so starts afresh.
ForkState& fork_state() {
  static ForkState* const state = new ForkState;
  [[maybe_unused]] static const int resets = pthread_atfork(nullptr, nullptr, [] { std::construct_at(state); });
  return *state;
}

[[noreturn]] void throw_cannot_withhold(int error) {
  throw Error(ZCUBE_ERR_SYSTEM, "cannot withhold registered memory from child processes: " + errno_text(error) +
                                    "; raise vm.max_map_count, or use Linux 5.13 or later");
}

}  // namespace

ForkSafety arrange_fork_safety() {
  const std::lock_guard lock(fork_state().mutex);
  if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) return ForkSafety::kKernel;
  // libibverbs asks by netlink, and takes a failure for an old kernel.
  require_descriptors("ask the kernel how it forks pinned pages");
  // It succeeds if it has been called before, and otherwise only if nothing has been registered yet.
  return ibv_fork_init() == 0 ? ForkSafety::kLibibverbs : ForkSafety::kOurs;
}

WithheldPages::WithheldPages(ForkSafety safety, const void* address, size_t length) : safety_(safety) {
  if (safety == ForkSafety::kKernel) return;
  const uintptr_t first = reinterpret_cast<uintptr_t>(address), last = first + length - 1;
  const uintptr_t first_size = page_size_at(first), last_size = page_size_at(last);
  const uintptr_t begin = first & ~(first_size - 1), end = (last | (last_size - 1)) + 1;
  // No such memory exists, as the device will say.
  if (end <= begin) return;
  if (safety == ForkSafety::kLibibverbs) {
    // A registration does the same, but rounds to small pages, which fails within a huge page unless that is held.
    if (std::cmp_equal(std::max(first_size, last_size), getpagesize())) return;
    if (ibv_dontfork_range(reinterpret_cast<void*>(begin), end - begin) != 0) throw_cannot_withhold(errno);
  } else {
    ForkState& state = fork_state();
    const std::lock_guard lock(state.mutex);
    state.counts.add(begin, end);
    // ENOMEM: a part is not mapped. That is a GPU's memory, which no fork copies, or else the device will refuse it.
    if (advise_range(begin, end, MADV_DONTFORK) != 0 && errno != ENOMEM) {
      const int error = errno;
      state.counts.remove(begin, end);
      throw_cannot_withhold(error);
    }
  }
  begin_ = begin;
  end_ = end;
}

WithheldPages::WithheldPages(WithheldPages&& other) noexcept
    : safety_(other.safety_), begin_(other.begin_), end_(std::exchange(other.end_, 0)) {}

WithheldPages::~WithheldPages() {
  if (end_ == 0) return;
  if (safety_ == ForkSafety::kLibibverbs) {
    ibv_dofork_range(reinterpret_cast<void*>(begin_), end_ - begin_);
  } else {
    ForkState& state = fork_state();
    const std::lock_guard lock(state.mutex);
    state.counts.remove(begin_, end_);
  }
}

}  // namespace zcube::detail
