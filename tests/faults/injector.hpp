// Fails allocations or system calls of this process. It replaces malloc and filters system calls in the kernel, so it
// reaches those of the C library, libnl and OpenSSL too. There is no way back: use it in a child.
#pragma once

#include <atomic>

namespace conformance {

struct Fault {
  enum Resource { kAllocation, kSystemCall };
  enum Thread { kCaller, kEngine };  // the second is every thread that starts after `inject`
  enum Span { kOnce, kFromThenOn };

  Resource resource = kAllocation;
  Thread thread = kCaller;
  Span span = kOnce;
  long point = 0;  // how many succeed first: in each of the caller's calls, or in the engine's whole life
};

struct Strikes {
  std::atomic<long> count;
  std::atomic<long> points;             // those that began a failure
  std::atomic<long> first_system_call;  // its number
  std::atomic<int> last_error;
};

bool can_fail_system_calls();
// From the caller's thread.
void inject(const Fault& fault, Strikes& strikes);
void stop_injecting();

// The caller's thread is exposed only while this lives, so that the test's own work succeeds.
struct Exposed {
  Exposed();
  Exposed(const Exposed&) = delete;
  Exposed& operator=(const Exposed&) = delete;
  ~Exposed();
};

}  // namespace conformance
