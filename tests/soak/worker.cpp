#include "worker.hpp"

#include <thread>
#include <utility>

namespace zcube::soak {
namespace {

constexpr size_t kWorkerBytes = 1024 * kBlockBytes;

// A successor takes the same port, so that orders for the dead reach it. The fences are brief, so that faults force
// them.
lab::Settings worker_settings(int worker) {
  return {{"listen", ':' + std::to_string(7000 + worker)}, {"fence_timeout_ms", "100"}, {"log_level", "error"}};
}

}  // namespace

Worker::Worker(Board& shared, int worker, uint64_t seed)
    : board(shared), number(worker), dice(seed), node(kNicOf.at(worker), worker_settings(worker), kWorkerBytes) {}

void Worker::tick() {
  std::this_thread::sleep_for(lab::Duration(2));
  for (zcube_event event{.struct_size = sizeof event}; zcube_poll(node.engine(), &event, nullptr, 0, 0) == ZCUBE_OK;) {
    if (event.peer != 0) peers.insert(event.peer);
  }
  const zcube_counters now = node.counters();
  board.failovers += now.failovers - reported_.failovers;
  board.chunks_resent += now.chunks_resent - reported_.chunks_resent;
  board.fences_forced += now.fences_forced - reported_.fences_forced;
  reported_ = now;
}

void Worker::leave() {
  const zcube_counters& left = reported_;
  const auto empty = [&] {
    // A handle whose session has ended may be unknown by now.
    for (const zcube_peer peer : std::exchange(peers, {})) zcube_disconnect(node.engine(), peer);
    tick();
    return left.tags + left.transfers_pending + left.peers + left.lanes + left.events_queued == 0;
  };
  if (lab::eventually(empty)) return;
  throw std::runtime_error("left over: " + std::to_string(left.tags) + " tags, " +
                           std::to_string(left.transfers_pending) + " transfers, " + std::to_string(left.peers) +
                           " peers, " + std::to_string(left.lanes) + " lanes, " + std::to_string(left.events_queued) +
                           " events");
}

std::optional<zcube_result> ended(const lab::Transfer& transfer) {
  zcube_result result{.struct_size = sizeof result};
  if (transfer.wait(lab::Duration(0), &result) == ZCUBE_ERR_PENDING) return std::nullopt;
  static const std::set explained{ZCUBE_ERR_TIMEOUT,     ZCUBE_ERR_CANCELLED, ZCUBE_ERR_FENCED,
                                  ZCUBE_ERR_UNREACHABLE, ZCUBE_ERR_PEER_LOST, ZCUBE_ERR_PEER_RESTARTED,
                                  ZCUBE_ERR_UNCONFIRMED};
  if (!explained.contains(result.cause)) lab::check(result.cause);
  return result;
}

}  // namespace zcube::soak
