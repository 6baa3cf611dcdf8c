#include "core/region_map.hpp"

#include <algorithm>
#include <tuple>

namespace zcube::detail {

RegionMap::RegionMap(std::vector<std::shared_ptr<const Region>> regions, uint32_t right)
    : regions_(std::move(regions)) {
  std::erase_if(regions_, [&](const auto& region) { return (region->rights & right) == 0; });
  // Where regions overlap, the one that starts first serves, then the longest, then the oldest.
  std::sort(regions_.begin(), regions_.end(), [](const auto& a, const auto& b) {
    return std::tie(a->base, b->length, a->id) < std::tie(b->base, a->length, b->id);
  });
  uint64_t covered = 0;
  for (uint32_t position = 0; position < regions_.size(); ++position) {
    const Region& region = *regions_[position];
    const std::vector<uint32_t>& keys = (right & kRemoteRights) != 0 ? region.keys.remote : region.keys.local;
    const uint64_t pieces = region.pieces();
    for (uint64_t piece = 0; piece < pieces; ++piece) {
      const uint64_t offset = piece * region.keys.piece_bytes;
      const uint64_t begin = region.base + offset;
      const uint64_t end = begin + std::min(region.keys.piece_bytes, region.length - offset);
      if (end <= covered) continue;
      intervals_.push_back({std::max(begin, covered), end, &keys[piece * (keys.size() / pieces)], position});
      covered = end;
    }
  }
}

const RegionMap::Interval* RegionMap::find(uint64_t address) const {
  const auto found = std::partition_point(intervals_.begin(), intervals_.end(),
                                          [&](const Interval& interval) { return interval.end <= address; });
  return found != intervals_.end() && found->holds(address) ? &*found : nullptr;
}

bool Coverage::search(uint64_t address, uint64_t end) {
  for (; address < end; address = last_.end) {
    const RegionMap::Interval* interval = map_.find(address);
    if (interval == nullptr) return false;
    if (!ids_.empty() && seen_.empty()) {
      seen_.resize(map_.regions().size());
      seen_[last_.region] = true;
    }
    last_ = *interval;
    if (seen_.empty() || !seen_[last_.region]) {
      const Region& region = *map_.regions()[last_.region];
      ids_.push_back(region.id);
      all_host_memory_ = all_host_memory_ && (region.rights & kHostMemory) != 0;
      needs_flush_ = needs_flush_ || (region.rights & kNeedsFlush) != 0;
      reused_at_ = std::max(reused_at_, region.reused_at);
    }
    if (!seen_.empty()) seen_[last_.region] = true;
  }
  return true;
}

RegionIds Coverage::region_ids() && {
  if (ids_.size() > 1) std::sort(ids_.begin(), ids_.end());
  return std::move(ids_);
}

}  // namespace zcube::detail
