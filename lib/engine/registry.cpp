#include "engine/registry.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/limits.hpp"
#include "core/core.hpp"

namespace zcube::detail {
namespace {

std::string describe_range(uint64_t address, uint64_t length) {
  return absl::StrCat(length, " bytes at 0x", absl::Hex(address));
}

// Throws for memory that is not mapped. Faults the pages in, as pinning would, so that no transfer has to.
bool is_writable(uint64_t address, size_t length, bool may_write) {
  const uint64_t offset = address % getpagesize();
  void* start = reinterpret_cast<void*>(address - offset);
  if (msync(start, length + offset, MS_ASYNC) == 0) {
    // Kernels before 5.14 cannot tell us more.
    if (madvise(start, 0, MADV_POPULATE_WRITE) != 0) return may_write;
    if (may_write) {
      if (madvise(start, length + offset, MADV_POPULATE_WRITE) == 0) return true;
      if (errno == ENOMEM) throw_system_error("back " + describe_range(address, length) + " with memory");
    }
    if (madvise(start, length + offset, MADV_POPULATE_READ) == 0) return false;
  }
  throw Error(ZCUBE_ERR_INVALID_ARGUMENT,
              "cannot register " + describe_range(address, length) + ": not all of it is mapped and readable");
}

}  // namespace

Error engine_closed() { return {ZCUBE_ERR_CLOSED, "the engine has been shut down"}; }

zcube_region Registry::add(Wire& wire, Mailbox& mailbox, Memory memory) {
  const auto base = reinterpret_cast<uint64_t>(memory.address);
  const size_t length = memory.length;
  memory.device = DeviceMemory::at(base, length);
  if (!memory.device && !(memory.dmabuf && wire.takes_dmabuf())) {
    memory.writable = is_writable(base, length, memory.writable);
  }
  if (!memory.writable && (memory.rights & ZCUBE_REMOTE_WRITE) != 0) {
    throw Error(ZCUBE_ERR_INVALID_ARGUMENT,
                "cannot give the right to write to " + describe_range(base, length) + ", which are mapped read-only");
  }
  std::unique_ptr<Registration> registration = wire.register_memory(memory);

  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kMaxRegions) {
    throw Error(ZCUBE_ERR_LIMIT,
                absl::StrCat("an engine holds ", kMaxRegions, " regions at most: register larger ranges"));
  }
  if (keys_ + registration->keys.remote.size() > kMaxKeys) {
    throw Error(ZCUBE_ERR_LIMIT, absl::StrCat("an engine's regions have ", kMaxKeys, " keys at most: deregister some"));
  }
  const uint32_t rights = memory.rights | kLocalRead | (memory.writable ? kLocalWrite : 0) |
                          (memory.device || memory.dmabuf ? 0 : kHostMemory);
  const auto region = std::make_shared<const Region>(Region{++last_id_, base, length, rights, registration->keys});
  // Under the lock, so that the core gets the ids in order.
  if (!mailbox.post({[region](Core& core) { core.add_region(region); }})) throw engine_closed();
  keys_ += region->keys.remote.size();
  entries_[region->id] = {region, std::move(registration)};
  maps_ = {};
  return region->id;
}

std::unique_ptr<Registration> Registry::withdraw(zcube_region region) {
  const std::lock_guard lock(mutex_);
  if (cleared_) throw engine_closed();
  const auto entry = entries_.find(region);
  if (entry == entries_.end()) {
    throw Error(ZCUBE_ERR_INVALID_ARGUMENT, absl::StrCat("region ", region, " is not registered with this engine"));
  }
  if (entry->second.users != 0) {
    throw Error(ZCUBE_ERR_BUSY, absl::StrCat("the region is in use by ", entry->second.users,
                                             " local transfer(s): wait for them or cancel them first"));
  }
  maps_ = {};
  keys_ -= entry->second.region->keys.remote.size();
  return std::move(entries_.extract(entry).mapped().registration);
}

void Registry::clear() {
  const std::lock_guard lock(mutex_);
  cleared_ = true;
  entries_.clear();
  maps_ = {};
}

std::shared_ptr<const RegionMap> Registry::map_for(Op op) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const RegionMap>& map = maps_[static_cast<size_t>(op)];
  if (!map) {
    std::vector<std::shared_ptr<const Region>> all;
    all.reserve(entries_.size());
    for (const auto& [id, entry] : entries_) all.push_back(entry.region);
    map = std::make_shared<const RegionMap>(std::move(all), op == Op::kWrite ? kLocalRead : kLocalWrite);
  }
  return map;
}

void Registry::bind(Ticket& ticket) {
  while (!ticket.segments.empty()) {
    ticket.local_map = map_for(ticket.op);
    Coverage coverage(*ticket.local_map);
    for (const zcube_segment& segment : ticket.segments) {
      if (coverage.covers(segment.local, segment.length)) continue;
      throw Error(ZCUBE_ERR_NOT_REGISTERED, "the local range of " + describe_range(segment.local, segment.length) +
                                                " is not all in " + (ticket.op == Op::kRead ? "writable " : "") +
                                                "registered memory: call zcube_register first");
    }
    ticket.host_memory = coverage.all_host_memory();
    RegionIds ids = std::move(coverage).region_ids();
    const std::lock_guard lock(mutex_);
    // If a region went meanwhile, another may cover the same memory.
    if (!std::ranges::all_of(ids, [&](uint64_t id) { return entries_.contains(id); })) continue;
    for (const uint64_t id : ids) ++entries_.at(id).users;
    ticket.local_regions = std::move(ids);
    return;
  }
}

void Registry::unbind(Ticket& ticket) {
  ticket.local_map.reset();
  const std::lock_guard lock(mutex_);
  for (const uint64_t id : ticket.local_regions) {
    if (const auto entry = entries_.find(id); entry != entries_.end()) --entry->second.users;
  }
  ticket.local_regions.clear();
}

}  // namespace zcube::detail
