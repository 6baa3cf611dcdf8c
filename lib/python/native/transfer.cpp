#include "transfer.hpp"

#include <memory>

namespace zcube::python {

Transfer::~Transfer() {
  if (handle_ != nullptr && creator_.is_this_process()) zcube_release(handle_);
}

zcube_transfer* Transfer::attached() const {
  creator_.require();
  if (handle_ == nullptr) throw nb::value_error("the transfer has been detached: it ends by an event");
  return handle_;
}

nb::tuple Transfer::wait(std::optional<double> seconds) const {
  zcube_transfer* handle = attached();
  ++waits_;
  const std::unique_ptr<unsigned, void (*)(unsigned*)> waiting(&waits_, [](unsigned* waits) { --*waits; });
  zcube_result result{.struct_size = sizeof result};
  const auto wait = [&](int timeout_ms) { return zcube_wait(handle, timeout_ms, &result); };
  const auto test = [&] { return wait(0); };
  const zcube_status status = wait_interruptibly(seconds, test, wait);
  return nb::make_tuple(static_cast<int>(status), status == ZCUBE_OK ? nb::str("") : last_error(), result.bytes,
                        result.elapsed_ns, result.remote_quiet != 0, static_cast<int>(result.cause));
}

void Transfer::stop() const {
  if (handle_ == nullptr || !creator_.is_this_process() || done()) return;
  zcube_cancel(handle_);
  without_gil([&] { return zcube_wait(handle_, ZCUBE_FOREVER, nullptr); });
}

// These never block, so they keep the GIL, and `detach` cannot come in between.
bool Transfer::done() const { return zcube_done(attached()) != 0; }
void Transfer::cancel() const { check(zcube_cancel(attached())); }
void Transfer::on_end(void (*callback)(void*), void* user) const { check(zcube_on_end(attached(), callback, user)); }

void Transfer::detach(uint64_t user) {
  if (waits_ != 0) throw nb::value_error("another thread is waiting for the transfer");
  check(zcube_detach(attached(), reinterpret_cast<void*>(user)));
  handle_ = nullptr;
}

}  // namespace zcube::python
