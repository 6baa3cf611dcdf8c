// The processes that run engines. Each reports what is wrong by throwing.
#pragma once

#include <random>
#include <stdexcept>

#include "board.hpp"
#include "node.hpp"

namespace zcube::soak {

// A target's memory holds bytes that it must not.
struct Corruption : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}
  int between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  lab::Duration milliseconds(int least, int most) { return lab::Duration(between(least, most)); }

 private:
  std::mt19937_64 random_;
};

// What both roles do with their engine.
class Worker {
 public:
  Worker(Board& shared, int worker, uint64_t seed);

  // Pauses briefly, takes the events, and adds the engine's counters to the board.
  void tick();
  bool finishing() const { return board.finish[number]; }
  std::span<uint8_t> block(size_t index) const { return node.memory().subspan(index * kBlockBytes, kBlockBytes); }
  size_t blocks() const { return node.memory().size() / kBlockBytes; }
  // Gives up every peer, and throws unless the engine then holds nothing.
  void leave();

  Board& board;
  const int number;
  Dice dice;
  lab::Node node;
  std::set<zcube_peer> peers;

 private:
  zcube_counters reported_{};
};

// The result, once it has ended. Throws if none of the soak's faults explains its status.
std::optional<zcube_result> ended(const lab::Transfer& transfer);

void run_sender(Worker& worker);
void run_target(Worker& worker);

}  // namespace zcube::soak
