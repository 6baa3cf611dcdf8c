#pragma once

#include "board.hpp"
#include "node.hpp"

namespace zcube::soak {

constexpr const char* kWorkerFlag = "--worker";

// A worker's main function. The words are those after kWorkerFlag.
int worker_main(std::span<char*> words);

// The workers' processes, which are killed with this object.
class Cluster {
 public:
  Cluster(uint64_t seed, bool skip_fences);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  const Board& board() const { return board_; }
  void signal(int worker, int number) const { workers_[worker]->signal(number); }
  void kill(int worker);
  void start(int worker);
  // Throws if a worker has ended unasked.
  void check() const;
  // Lets the senders finish and then the targets. Throws unless all end well.
  void finish();

 private:
  lab::Memory memory_{sizeof(Board)};
  Board& board_;
  uint64_t next_seed_;
  std::array<std::unique_ptr<lab::Process>, kWorkers> workers_;
};

}  // namespace zcube::soak
