// Discards an engine's events, for callers that never poll. A native thread, so that it never wants the GIL.
#pragma once

#include <pthread.h>

#include <csignal>
#include <cstring>

#include "calls.hpp"

namespace zcube::python {

class Drain {
 public:
  explicit Drain(zcube_engine* engine) {
    // The thread inherits the mask, and must leave signals to Python's.
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    const int error = pthread_create(&thread_, nullptr, run, engine);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (error == 0) return;
    raise_error(
        ZCUBE_ERR_SYSTEM,
        nb::str("cannot start a thread: {}; check `ulimit -u` and the container's limit").format(std::strerror(error)));
  }
  Drain(const Drain&) = delete;
  Drain& operator=(const Drain&) = delete;
  // Shut the engine down first.
  ~Drain() {
    if (creator_.is_this_process()) pthread_join(thread_, nullptr);
  }

 private:
  static void* run(void* engine) {
    char data[ZCUBE_MAX_MESSAGE];
    while (true) {
      zcube_event event{.struct_size = sizeof event};
      const zcube_status status =
          zcube_poll(static_cast<zcube_engine*>(engine), &event, data, sizeof data, ZCUBE_FOREVER);
      if (status != ZCUBE_OK && status != ZCUBE_ERR_NO_MEMORY) return nullptr;
    }
  }

  pthread_t thread_{};
  Creator creator_;
};

}  // namespace zcube::python
