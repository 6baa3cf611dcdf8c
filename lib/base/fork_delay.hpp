#pragma once

#include <cstdint>
#include <optional>

namespace zcube::detail {

// While this lives, a fork on another thread waits, for a bounded time. Hold it around calls that take a lock of the
// whole process, as the loader, OpenSSL and the resolver do: a child would inherit that lock with nobody to free it.
class ForkDelay {
 public:
  // A fork waits for each kind in turn, so that engines go on while it waits for the slow ones.
  enum Kind : uint8_t { kSetUp, kLookup, kBrief };

  // Within another, it does nothing.
  explicit ForkDelay(Kind kind = kBrief);
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

  // Lifts this thread's delay around the caller's own code, which may wait for the thread that forks.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    const std::optional<Kind> kind_;
  };

 private:
  const bool outermost_;
};

}  // namespace zcube::detail
