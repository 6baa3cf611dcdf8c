// Opens requests into a pool of blocks, as a decode server does, and checks every byte whenever a block changes hands.
#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <list>

#include "load.hpp"
#include "worker.hpp"

namespace zcube::soak {
namespace {

constexpr size_t kOpenRequests = 12;
constexpr uint8_t kPoison = 0xdb;

class Target {
 public:
  explicit Target(Worker& worker) : worker_(worker), board_(worker.board) {
    for (size_t index = 0; index < worker.blocks(); ++index) release(index);
  }

  void run() {
    for (; !worker_.finishing() || !open_.empty(); worker_.tick()) {
      if (!worker_.finishing() && open_.size() < kOpenRequests) open_.push_back(open_request());
      open_.remove_if([&](const Open& open) { return !step(open); });
    }
    worker_.leave();
    while (!free_.empty()) take();
  }

 private:
  struct Open {
    lab::Request request;
    lab::Clock::time_point abort_at = lab::Clock::time_point::max();
    std::vector<int> senders;
    std::map<size_t, uint64_t> seeds;  // by block
  };

  void release(size_t index) {
    std::ranges::fill(worker_.block(index), kPoison);
    free_.push_back(index);
  }

  size_t take() {
    const size_t index = free_.front();
    free_.pop_front();
    if (!std::ranges::equal(worker_.block(index), poisoned_)) {
      throw Corruption("bytes landed in block " + std::to_string(index) + " after it was freed");
    }
    return index;
  }

  Open open_request() {
    Dice& dice = worker_.dice;
    const int senders = dice.between(1, kSenders), first = dice.between(0, kSenders - 1);
    const lab::Duration timeout = dice.one_in(4) ? dice.milliseconds(10, 400) : lab::Duration(3000);
    Open open{.request = worker_.node.open_request(senders, timeout)};
    if (dice.one_in(8)) open.abort_at = lab::Clock::now() + dice.milliseconds(0, 60);
    for (int i = 0; i < senders; ++i) {
      Order order{.tag = open.request.tag, .seed = board_.next_seed.fetch_add(kMostBlocks)};
      worker_.node.own_address().copy(order.address, sizeof order.address - 1);
      for (const size_t count = dice.between(1, kMostBlocks); order.count < count; ++order.count) {
        const size_t index = take();
        open.seeds[index] = order.seed + order.count;
        order.blocks[order.count] = worker_.node.base() + index * kBlockBytes;
      }
      open.senders.push_back((first + i) % kSenders);
      // If an absent sender's queue is full, the order is lost and the request times out.
      send(board_.orders[open.senders.back()][1], &order, sizeof order, MSG_DONTWAIT);
    }
    return open;
  }

  // False once its blocks are free.
  bool step(const Open& open) {
    const bool give_up = worker_.finishing() || lab::Clock::now() >= open.abort_at;
    if (const std::optional<zcube_result> result = ended(open.request)) {
      check_and_count(open, *result);
    } else if (!give_up) {
      return true;
    } else if (!board_.skip_fences) {
      lab::check(zcube_request_abort(worker_.node.engine(), open.request.tag));
      return true;
    }
    for (const auto& [index, seed] : open.seeds) release(index);
    return false;
  }

  void check_and_count(const Open& open, const zcube_result& result) {
    if (result.status == ZCUBE_ERR_MAY_LAND) throw std::runtime_error("a request's fence failed");
    const bool succeeded = result.status == ZCUBE_OK;
    // A request that failed may lack bytes, but holds nobody else's.
    const auto own_or_missing = [](uint8_t actual, uint8_t own) { return actual == own || actual == kPoison; };
    for (const auto& [index, seed] : open.seeds) {
      if (lab::holds(worker_.block(index), seed)) continue;
      lab::fill(expected_, seed);
      if (!succeeded && std::ranges::equal(worker_.block(index), expected_, own_or_missing)) continue;
      throw Corruption("block " + std::to_string(index) + " has wrong bytes, in a request that ended with " +
                       zcube_status_name(result.status));
    }
    if (!succeeded) {
      const zcube_status status = result.status;
      ++(status == ZCUBE_ERR_CANCELLED ? board_.aborted : status == ZCUBE_ERR_TIMEOUT ? board_.timed_out : board_.lost);
      return;
    }
    if (result.bytes != open.seeds.size() * kBlockBytes) throw std::runtime_error("a request miscounts its bytes");
    ++board_.succeeded;
    board_.bytes += result.bytes;
    for (const int sender : open.senders) ++board_.succeeded_between[sender][worker_.number - kSenders];
  }

  Worker& worker_;
  Board& board_;
  const std::vector<uint8_t> poisoned_ = std::vector<uint8_t>(kBlockBytes, kPoison);
  std::vector<uint8_t> expected_ = poisoned_;
  std::deque<size_t> free_;
  std::list<Open> open_;
};

}  // namespace

void run_target(Worker& worker) { Target(worker).run(); }

}  // namespace zcube::soak
