#include "core/tallies.hpp"

namespace zcube::detail {
namespace {

constexpr size_t kMostOrphans = 65'536;

uint32_t high_bits(zcube_tag tag) { return tag >> 32; }

}  // namespace

Tallies::Request& Tallies::record_of(zcube_tag tag) {
  const auto [entry, fresh] = requests_.try_emplace(tag);
  if (fresh && forgotten(tag)) entry->second.tally.status = ZCUBE_ERR_LIMIT;
  return entry->second;
}

void Tallies::join(Transfer& transfer) {
  Request& request = record_of(transfer.tag);
  request.joined = transfer.id;
  if (transfer.has(ZCUBE_LAST)) {
    transfer.tally = request.tally;
    transfer.earlier = request.pending;
    request.lasts.push_back(&transfer);
  }
  ++request.pending;
}

void Tallies::leave(const Transfer& transfer) {
  Request& request = requests_.at(transfer.tag);
  --request.pending;
  if (std::erase(request.lasts, &transfer) != 0 && transfer.id > request.last_ended) {
    request.last_ended = transfer.id;
    request.lasts_peer = transfer.peer;
  }
  std::erase(ready_, &transfer);
  // That a notice is unconfirmed says nothing about the data.
  const zcube_status status = transfer.outcome.status == ZCUBE_ERR_UNCONFIRMED ? ZCUBE_OK : transfer.outcome.status;
  request.tally.add(transfer.confirmed, status);
  for (Transfer* last : request.lasts) {
    if (last->id < transfer.id) continue;
    last->tally.add(transfer.confirmed, status);
    if (--last->earlier == 0 && last->stage == Transfer::Stage::kMoving) ready_.push_back(last);
  }
  tidy(transfer.tag);
}

void Tallies::fail_part(zcube_peer peer, zcube_tag tag, zcube_status status, uint64_t last) {
  Request& request = record_of(tag);
  request.tally.add(0, status);
  if (last != 0) {
    request.joined = request.last_ended = last;
    request.lasts_peer = peer;
  }
  tidy(tag);
}

void Tallies::announced(const Transfer& transfer) {
  Request& request = requests_.at(transfer.tag);
  request.told = std::max(request.told, transfer.id);
}

bool Tallies::all_told(zcube_tag tag) const {
  const auto entry = requests_.find(tag);
  return entry != requests_.end() && entry->second.told != 0 && entry->second.told == entry->second.joined;
}

Transfer* Tallies::take_ready() {
  if (ready_.empty()) return nullptr;
  Transfer* transfer = ready_.back();
  ready_.pop_back();
  return transfer;
}

void Tallies::let_go(zcube_tag tag, bool over) {
  Request& request = requests_.at(tag);
  --request.holders;
  request.over = over;
  tidy(tag);
}

void Tallies::tidy(zcube_tag tag) {
  Request& request = requests_.at(tag);
  if (request.pending == 0 && request.last_ended > request.told) {
    request.told = request.joined;
    if (!request.over) aborts_.push_back({request.lasts_peer, tag, request.tally});
  }
  if (!request.idle()) return;
  if (request.over) {
    requests_.erase(tag);
    return;
  }
  if (!std::exchange(request.orphaned, true)) orphans_.push_back(tag);
  if (orphans_.size() <= kMostOrphans) return;
  const zcube_tag oldest = orphans_.front();
  orphans_.pop_front();
  const auto entry = requests_.find(oldest);
  if (entry == requests_.end()) return;
  entry->second.orphaned = false;
  if (!entry->second.idle()) return;
  Range& range = forgotten_.try_emplace(high_bits(oldest), Range{oldest, oldest}).first->second;
  range = {std::min(range.least, oldest), std::max(range.most, oldest)};
  requests_.erase(entry);
}

bool Tallies::forgotten(zcube_tag tag) const {
  const auto entry = forgotten_.find(high_bits(tag));
  return entry != forgotten_.end() && entry->second.least <= tag && tag <= entry->second.most;
}

}  // namespace zcube::detail
