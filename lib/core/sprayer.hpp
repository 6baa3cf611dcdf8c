#pragma once

#include "core/balancer.hpp"
#include "core/path_keeper.hpp"
#include "core/send_queue.hpp"

namespace zcube::detail {

// Cuts transfers into chunks as windows open, and keeps the ledger of what is posted where.
//
// Under the deterministic policy a transfer is dealt out in rounds, one stripe for each path, sized by weight. Its
// seat, given in order of submission, fixes where it starts. So no byte's lane depends on timing, whatever the
// order in which the transfers are sent.
class Sprayer {
 public:
  Sprayer(Context& context, const Link& link, Lanes& lanes, const PathKeeper& keeper)
      : context_(context), link_(link), lanes_(lanes), keeper_(keeper) {}

  // Where the next transfer starts. A tag has its own from its first transfer on, since its transfers are sent
  // together.
  struct Seating {
    struct Small {
      uint64_t load = 0;  // bytes over the route's weight
      uint32_t turn = 0;
    };
    absl::InlinedVector<Small, 2> small;  // by route
    uint32_t weights = 0;                 // `weight_changes_` when those began
    uint32_t split_transfers = 0;
    uint32_t split_turn = 0;
  };

  // Call before the methods below whenever the keeper has run.
  void follow_paths();
  bool can_seat() const { return keeper_.settled() && !routes_.empty(); }
  // `of_tag` is null without a tag.
  void seat(Transfer& transfer, std::optional<Seating>* of_tag);
  // For a seated transfer that is bound at both ends.
  void start(Transfer& transfer);
  // Posts no more of it.
  void stop(Transfer& transfer);
  // The rest of the tag goes behind all other work.
  void demote(zcube_tag tag);
  void pump();
  // The transfers that `pump` has stopped because they would time out.
  std::vector<SendQueue::Late> take_late();

  // Takes the lane's oldest chunk off the ledger, and returns its transfer.
  Transfer& chunk_done(Lane& lane, bool placed);
  // Takes a closed lane's chunks off the ledger. Those of transfers that go on are sent again.
  void reclaim(const Lane& lane);

  uint32_t weight(unsigned path) const;

 private:
  struct Route {
    unsigned path = 0;
    std::vector<Lane*> lanes;  // by number
  };

  bool is_split(const Transfer& transfer) const;
  uint64_t round_capacity() const;
  void begin_stripe(Transfer& transfer) const;
  SendQueue& queue_of(const Transfer& transfer) { return queues_[transfer.has(ZCUBE_LOW_LATENCY) ? 0 : 1]; }
  uint64_t window(unsigned path) const;
  bool has_slots(const Lane& lane) const;
  Lane* least_loaded_lane() const;
  Lane* lane_for(const Transfer& transfer) const;
  void post_next(Transfer& transfer);
  void post(Lane& lane, Transfer& transfer, Cursor& cursor, uint64_t most_bytes);
  void left_path(unsigned path);
  void rebalance();

  Context& context_;
  const Link& link_;
  Lanes& lanes_;
  const PathKeeper& keeper_;
  uint64_t changes_seen_ = 0;
  std::vector<unsigned> bulk_;
  std::vector<Route> routes_;
  Lane* express_ = nullptr;
  Balancer balancer_;
  std::array<SendQueue, 2> queues_;                             // for the express lane, and for the others
  absl::btree_map<std::pair<uint64_t, uint64_t>, Chunk> lost_;  // by transfer and offset
  uint32_t weight_changes_ = 0;
  Seating seating_;
};

}  // namespace zcube::detail
