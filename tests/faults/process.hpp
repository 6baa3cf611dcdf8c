// Runs a test's body in a forked child, where it may spoil the process, crash or hang.
#pragma once

#include <sys/mman.h>

#include "support.hpp"

namespace conformance {

// For such a body, which has no use of the test's own assertions. These throw.
void insist(bool holds, const std::string& otherwise);
void insist(const testing::AssertionResult& result);

// A value that children forked afterwards share.
template <class Value>
class Shared {
 public:
  Shared() : memory_(mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) {
    require_system(memory_ != MAP_FAILED, "mmap");
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(memory_, sizeof(Value)); }
  Value& operator*() const { return *static_cast<Value*>(memory_); }
  Value* operator->() const { return static_cast<Value*>(memory_); }

 private:
  void* memory_;
};

// Only the forking thread lives on in the child.
class Process {
 public:
  // The child exits normally when `body` returns.
  explicit Process(const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits for the end. Empty if the body returned; otherwise what it threw, or how the child died.
  std::string problem();
  bool has_ended() const;

 private:
  Shared<std::array<char, 2048>> message_;
  pid_t pid_;
};

}  // namespace conformance
