#include "waker.hpp"

#include <sys/eventfd.h>

namespace zcube::python {

Waker::Waker() {
  shared_->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (shared_->fd >= 0) return;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

void Waker::watch(const Transfer& transfer, uint64_t key) {
  auto watch = std::make_unique<Watch>(Watch{shared_, {key}});
  transfer.on_end(on_end, watch.get());
  std::ignore = watch.release();
}

void Waker::on_end(void* user) {
  const std::unique_ptr<Watch> watch(static_cast<Watch*>(user));
  Shared& shared = *watch->shared;
  const std::lock_guard lock(shared.mutex);
  if (shared.ended.empty()) eventfd_write(shared.fd, 1);
  shared.ended.splice(shared.ended.end(), watch->key);
}

nb::list Waker::take() {
  std::list<uint64_t> ended;
  {
    const std::lock_guard lock(shared_->mutex);
    eventfd_t count = 0;
    eventfd_read(shared_->fd, &count);
    ended.swap(shared_->ended);
  }
  nb::list keys;
  for (const uint64_t key : ended) keys.append(key);
  return keys;
}

}  // namespace zcube::python
