// Serves orders block by block, as a prefill server sends layers. It is sometimes late or impatient, or gives up.
#include <sys/socket.h>

#include <algorithm>
#include <list>

#include "load.hpp"
#include "worker.hpp"

namespace zcube::soak {
namespace {

// Overwrites a source once its write has ended, so that the target sees it if the engine reads it after that.
constexpr uint8_t kStale = 0x5a;

class Job {
 public:
  // `slot` says which of the worker's blocks are this job's.
  Job(Worker& worker, const Order& order, zcube_peer peer, size_t slot)
      : worker_(worker), order_(order), peer_(peer), slot_(slot) {}

  size_t slot() const { return slot_; }

  // False once it is over.
  bool step() {
    while (next_ < order_.count && lab::Clock::now() >= due_) {
      if (worker_.dice.one_in(200)) {
        lab::check(zcube_cancel_tag(worker_.node.engine(), peer_, order_.tag));
        next_ = order_.count;
      } else {
        write_block(next_++);
        if (worker_.dice.one_in(4)) due_ = lab::Clock::now() + worker_.dice.milliseconds(1, 15);
      }
    }
    std::erase_if(writes_, [&](const auto& write) {
      if (!ended(write.second)) return false;
      std::ranges::fill(source(write.first), kStale);
      return true;
    });
    return next_ < order_.count || !writes_.empty();
  }

 private:
  std::span<uint8_t> source(size_t index) const { return worker_.block(slot_ * kMostBlocks + index); }

  void write_block(size_t index) {
    Dice& dice = worker_.dice;
    lab::fill(source(index), order_.seed + index);
    const auto local = reinterpret_cast<uint64_t>(source(index).data());
    // Backwards, so that the pieces do not merge. Tiny ones are packed.
    const size_t piece = dice.one_in(8) ? 256 : dice.one_in(2) ? 4096 : kBlockBytes;
    std::vector<zcube_segment> segments;
    for (size_t end = kBlockBytes; end > 0; end -= piece) {
      segments.push_back({local + end - piece, order_.blocks[index] + end - piece, piece});
    }
    zcube_options options{.timeout_ms = dice.one_in(100) ? 5U : 3000U, .tag = order_.tag};
    if (dice.one_in(8)) options.flags |= ZCUBE_LOW_LATENCY;
    if (dice.one_in(2)) options.flags |= ZCUBE_DEFER_FLUSH;
    if (index + 1 == order_.count) options.flags |= ZCUBE_LAST;
    writes_.emplace(index, worker_.node.write(peer_, segments, options));
  }

  Worker& worker_;
  Order order_;
  zcube_peer peer_;
  size_t slot_;
  size_t next_ = 0;
  lab::Clock::time_point due_;
  std::map<size_t, lab::Transfer> writes_;
};

}  // namespace

void run_sender(Worker& worker) {
  std::map<std::string, zcube_peer> targets;
  std::list<Job> jobs;
  std::vector<size_t> free_slots;
  while (free_slots.size() < worker.blocks() / kMostBlocks) free_slots.push_back(free_slots.size());
  const int orders = worker.board.orders[worker.number][0];

  for (; !worker.finishing() || !jobs.empty(); worker.tick()) {
    Order order{};
    while (!worker.finishing() && !free_slots.empty() && recv(orders, &order, sizeof order, MSG_DONTWAIT) > 0) {
      zcube_peer& peer = targets[order.address];
      if (peer == 0) worker.peers.insert(peer = worker.node.connect(order.address));
      jobs.emplace_back(worker, order, peer, free_slots.back());
      free_slots.pop_back();
    }
    jobs.remove_if([&](Job& job) {
      if (job.step()) return false;
      free_slots.push_back(job.slot());
      return true;
    });
  }
  worker.leave();
}

}  // namespace zcube::soak
