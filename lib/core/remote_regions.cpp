#include "core/remote_regions.hpp"

#include "base/limits.hpp"

namespace zcube::detail {

bool RemoteRegions::add(RegionInfo info, size_t ports) {
  if (info.length == 0 || info.base + info.length < info.base || info.piece_bytes == 0) return false;
  if (info.flush_keys.size() != (info.flush_address == 0 ? 0 : ports)) return false;
  const Region region{
      info.id,
      info.base,
      info.length,
      info.rights & kToldRights,
      RegionKeys{info.piece_bytes, {}, std::move(info.keys), info.flush_address, std::move(info.flush_keys)},
      info.reused_at};
  if (region.pieces() > kMaxKeysPerRegion || region.pieces() * ports != region.keys.remote.size()) return false;
  if (!regions_.emplace(region.id, std::make_shared<const Region>(region)).second) return false;
  keys_ += region.keys.remote.size();
  maps_ = {};
  return regions_.size() <= kMaxRegions && keys_ <= kMaxKeys;
}

void RemoteRegions::remove(uint64_t id) {
  const auto entry = regions_.find(id);
  if (entry == regions_.end()) return;
  keys_ -= entry->second->keys.remote.size();
  regions_.erase(entry);
  maps_ = {};
}

void RemoteRegions::told(const RegionsTold& told, Time now) {
  clock_.sample(told.now, now);
  fenced_at_ = told.fenced_at;
}

RemoteRegions::Binding RemoteRegions::bind(Transfer& transfer) {
  if (may_precede(transfer, fenced_at_)) return {Binding::kFenced};
  std::shared_ptr<const RegionMap>& map = maps_[static_cast<size_t>(transfer.op)];
  if (!map) {
    std::vector<std::shared_ptr<const Region>> all;
    all.reserve(regions_.size());
    for (const auto& [id, region] : regions_) all.push_back(region);
    map = std::make_shared<const RegionMap>(std::move(all),
                                            transfer.op == Op::kWrite ? ZCUBE_REMOTE_WRITE : ZCUBE_REMOTE_READ);
  }
  Coverage coverage(*map);
  for (const zcube_segment& segment : transfer.segments) {
    if (!coverage.covers(segment.remote, segment.length)) return {Binding::kUncovered, &segment};
  }
  if (may_precede(transfer, coverage.reused_at())) return {Binding::kReused};
  transfer.needs_flush = transfer.op == Op::kWrite && coverage.needs_flush() && !transfer.has(ZCUBE_DEFER_FLUSH);
  transfer.remote_map = map;
  transfer.host_memory = transfer.local_host_memory && coverage.all_host_memory();
  transfer.remote_regions = std::move(coverage).region_ids();
  return {};
}

}  // namespace zcube::detail
