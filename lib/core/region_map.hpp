#pragma once

#include <absl/container/inlined_vector.h>

#include <memory>
#include <vector>

#include "base/transport.hpp"

namespace zcube::detail {

// Rights beside ZCUBE_REMOTE_READ and ZCUBE_REMOTE_WRITE. Peers never see them.
constexpr uint32_t kLocalRead = 0x100;
constexpr uint32_t kLocalWrite = 0x200;
constexpr uint32_t kRemoteRights = ZCUBE_REMOTE_READ | ZCUBE_REMOTE_WRITE;
// A CPU can reach the memory through its address. Peers are told, so that they can pack.
constexpr uint32_t kHostMemory = 0x400;
// A NIC's writes become visible only when the owner's engine flushes its GPU.
constexpr uint32_t kNeedsFlush = 0x800;
constexpr uint32_t kToldRights = kRemoteRights | kHostMemory | kNeedsFlush;

using RegionIds = absl::InlinedVector<uint64_t, 2>;

struct Region {
  uint64_t id = 0;
  uint64_t base = 0;
  uint64_t length = 0;
  uint32_t rights = 0;
  RegionKeys keys;
  uint64_t reused_at = 0;  // see RegionInfo

  uint64_t pieces() const { return (length - 1) / keys.piece_bytes + 1; }
};

// An unchanging view of the memory that has one right, as disjoint intervals. A transfer keeps the map that it was
// bound to, so a replay cannot find a newer region at the same address.
class RegionMap {
 public:
  struct Interval {
    uint64_t begin = 0;
    uint64_t end = 0;
    const uint32_t* keys = nullptr;  // one for each port
    uint32_t region = 0;             // a position in `regions()`

    bool holds(uint64_t address) const { return address - begin < end - begin; }
  };

  RegionMap(std::vector<std::shared_ptr<const Region>> regions, uint32_t right);

  const Interval* find(uint64_t address) const;
  const std::vector<std::shared_ptr<const Region>>& regions() const { return regions_; }

 private:
  std::vector<std::shared_ptr<const Region>> regions_;
  std::vector<Interval> intervals_;
};

// Checks many ranges against a map, and gathers the regions that they touch.
class Coverage {
 public:
  explicit Coverage(const RegionMap& map) : map_(map) {}

  // The range must be neither empty nor wrapping.
  bool covers(uint64_t address, uint64_t length) {
    return (address >= last_.begin && address + length <= last_.end) || search(address, address + length);
  }
  bool all_host_memory() const { return all_host_memory_; }
  bool needs_flush() const { return needs_flush_; }
  uint64_t reused_at() const { return reused_at_; }
  // Ascending.
  RegionIds region_ids() &&;

 private:
  bool search(uint64_t address, uint64_t end);

  const RegionMap& map_;
  RegionMap::Interval last_;
  bool all_host_memory_ = true;
  bool needs_flush_ = false;
  uint64_t reused_at_ = 0;
  RegionIds ids_;
  std::vector<bool> seen_;  // sized only once a second region turns up
};

}  // namespace zcube::detail
