// Owns a zcube_transfer.
#pragma once

#include <utility>

#include "calls.hpp"

namespace zcube::python {

class Transfer {
 public:
  // Without a handle, it is for `Engine::start_batch`.
  explicit Transfer(zcube_transfer* handle = nullptr) : handle_(handle) {}
  Transfer(Transfer&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)), creator_(other.creator_) {}
  ~Transfer();

  // (status, message, bytes, elapsed_ns, remote_quiet, cause)
  nb::tuple wait(std::optional<double> seconds) const;
  bool done() const;
  void cancel() const;
  // Cancels it, if it has started, and waits for its end whatever signals come.
  void stop() const;
  void on_end(void (*callback)(void*), void* user) const;
  void detach(uint64_t user);

 private:
  friend class Engine;

  zcube_transfer* attached() const;

  zcube_transfer* handle_;
  Creator creator_;
  mutable unsigned waits_ = 0;  // in progress, without the GIL, which guards this
};

}  // namespace zcube::python
