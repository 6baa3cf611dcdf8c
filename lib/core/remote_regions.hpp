#pragma once

#include <absl/container/btree_map.h>

#include "core/peer_clock.hpp"
#include "core/transfer.hpp"

namespace zcube::detail {

// The regions that a peer has told us of and not revoked.
class RemoteRegions {
 public:
  // False if the description is not one that a correct peer sends.
  bool add(RegionInfo info, size_t ports);
  void remove(uint64_t id);
  void told(const RegionsTold& told, Time now);
  void read_clock(Stamp theirs, Time now) { clock_.sample(theirs, now); }

  struct Binding {
    enum Kind : uint8_t {
      kBound,
      kUncovered,  // `segment` is the first that no region covers
      kFenced,     // it may be older than a peer fence from before this session
      kReused,     // it may be older than the deregistering of the memory that it names
    } kind = kBound;
    const zcube_segment* segment = nullptr;
  };
  // Binds the transfer to the regions as they are now, if it can.
  Binding bind(Transfer& transfer);

 private:
  bool may_precede(const Transfer& transfer, Stamp stamp) const {
    return stamp != 0 && transfer.submitted_at <= clock_.no_later_than(stamp);
  }

  PeerClock clock_;
  Stamp fenced_at_ = UINT64_MAX;  // until the peer has said
  absl::btree_map<uint64_t, std::shared_ptr<const Region>> regions_;
  size_t keys_ = 0;
  std::array<std::shared_ptr<const RegionMap>, 2> maps_;  // by Op; built when needed
};

}  // namespace zcube::detail
