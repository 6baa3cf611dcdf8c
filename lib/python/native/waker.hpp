// Tells an event loop which transfers have ended, through one descriptor and with no thread.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "transfer.hpp"

namespace zcube::python {

class Waker {
 public:
  Waker();

  // Readable while `take` has keys to give.
  int fileno() const { return shared_->fd; }
  void watch(const Transfer& transfer, uint64_t key);
  nb::list take();

 private:
  // It lives until the last watched transfer has ended.
  struct Shared {
    ~Shared() { close(fd); }

    int fd = -1;
    std::mutex mutex;
    std::list<uint64_t> ended;
  };
  struct Watch {
    std::shared_ptr<Shared> shared;
    std::list<uint64_t> key;  // a node to splice, since the callback cannot report a failed allocation
  };

  static void on_end(void* user);

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace zcube::python
