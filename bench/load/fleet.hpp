#pragma once

#include "setup.hpp"

namespace bench {

// Many engines on the far NIC that have met nobody, in processes of their own, which end with this object.
// Make it before any thread is started.
class Fleet {
 public:
  explicit Fleet(size_t size);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  // Each member from `first` to before `end` is dialled and written to, or dials and writes. These return how many
  // writes failed.
  size_t be_called(const lab::Node& hub, size_t first, size_t end) const;
  size_t call(const lab::Node& hub, size_t first, size_t end) const;

  struct Card {
    char address[1024];
    uint64_t memory;
  };

 private:
  struct Worker {
    pid_t pid;
    int socket;
  };
  std::vector<Worker> workers_;
  std::vector<Card> cards_;
};

}  // namespace bench
