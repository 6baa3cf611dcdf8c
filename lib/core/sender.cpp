#include "core/sender.hpp"

#include <algorithm>

namespace zcube::detail {
namespace {

using Stage = Transfer::Stage;

// A cancelled transfer gets this long to drain, and as long again to learn that its lanes are closed at the peer.
constexpr Duration kDrainTime = 500ms;
// Notices wait outside the stream beyond this, so that they never delay a close or a fence for long.
constexpr uint64_t kNoticeBacklog = 128 << 10;
// A peer could hold chunks back and fence them without end. Past this a fence gets no answer, and its deadline ends it.
constexpr size_t kMostDraining = 65'536;
// Each answer is one more sample of the peer's clock, and a quick one clears a transfer that came just after a fence.
constexpr uint8_t kMostDoubts = 64;

}  // namespace

void Sender::submit(Transfer& transfer, bool may_seat) {
  transfer.stage = Stage::kPreparing;
  transfer.session = link_.id;
  pending_.emplace(transfer.id, &transfer);
  if (transfer.tag != 0) join_tag(transfer);
  if (transfer.kind == Transfer::Kind::kData && transfer.id <= fenced_through_) transfer.outcome = fenced();
  if (!transfer.outcome.ok()) return end(transfer);
  if (transfer.bytes > 0) {
    if (may_seat && unseated_.empty() && sprayer_.can_seat()) {
      sprayer_.seat(transfer);
    } else {
      unseated_.emplace(transfer.id, &transfer);
    }
    if (transfer.has(ZCUBE_DEFER_FLUSH) && !std::exchange(defers_flush_, true)) stream_.append(DefersFlush{});
  }
  // With nothing else to wait for, it still takes a round trip, so that it shows the peer to be alive.
  const bool is_probe = transfer.bytes == 0 && !transfer.notifies();
  if (transfer.kind == Transfer::Kind::kData &&
      (is_probe || regions_.bind(transfer).kind != RemoteRegions::Binding::kBound)) {
    unbound_.emplace(transfer.id, &transfer);
  }
  advance(transfer);
}

void Sender::join_tag(Transfer& transfer) {
  const auto [entry, fresh] = tags_.try_emplace(transfer.tag);
  if (fresh) {
    context_.tallies.hold(transfer.tag);
    stream_.append(AskAdmission{transfer.tag});
  }
  if (entry->second.state == TagUse::kRetired) transfer.outcome = fenced();
  entry->second.members.emplace(transfer.id, &transfer);
}

void Sender::drop_if_spent(zcube_tag tag) {
  const TagUse& use = tags_.at(tag);
  if (!use.members.empty() || use.state != TagUse::kRetired) return;
  context_.tallies.let_go(tag, use.issued_here);
  tags_.erase(tag);
}

void Sender::retire_tag(zcube_tag tag) {
  const auto entry = tags_.find(tag);
  if (entry == tags_.end()) return;
  entry->second.state = TagUse::kRetired;
  const Transfers members = entry->second.members;
  drop_if_spent(tag);
  for (const auto& [id, transfer] : members) stop(*transfer, fenced());
}

void Sender::stop(Transfer& transfer, const Outcome& why) {
  if (transfer.stage >= Stage::kAnnounced) return;
  if (transfer.outcome.ok()) transfer.outcome = why;
  sprayer_.stop(transfer);
  unseated_.erase(transfer.id);
  unbound_.erase(transfer.id);
  // A request whose last transfer had a bad address still sends its own notice. Others get an Abort.
  if (why.status != ZCUBE_ERR_REMOTE_ACCESS) transfer.flags &= ~ZCUBE_LAST;
  if (!transfer.has(ZCUBE_LAST)) unannounced_.erase(transfer.id);
  advance(transfer);
}

void Sender::cancel(Transfer& transfer, const Outcome& why) {
  if (transfer.stage == Stage::kAnnounced && !transfer.notifies()) return unconfirmed(transfer, why);
  if (!std::exchange(transfer.winding_down, true)) context_.set_deadline(transfer, context_.now + kDrainTime);
  stop(transfer, why);
}

void Sender::deadline_reached(Transfer& transfer) {
  if (transfer.stage == Stage::kAnnounced) {
    unconfirmed(transfer, {ZCUBE_ERR_TIMEOUT, absl::StrCat(link_.label, " did not answer in time")});
  } else if (!transfer.winding_down) {
    cancel(transfer, timed_out(transfer));
  } else if (transfer.posted > 0) {
    lanes_.close_if(CloseReason::kRebuilt, [&](const Lane& lane) {
      return std::ranges::find(lane.chunks, &transfer, &Chunk::transfer) != lane.chunks.end();
    });
    context_.set_deadline(transfer, context_.now + kDrainTime);
  } else {
    end(transfer);
  }
}

void Sender::advance(Transfer& transfer) {
  if (transfer.stage >= Stage::kAnnounced || transfer.posted > 0) return;
  const bool failed = !transfer.outcome.ok();
  if (failed && !transfer.has(ZCUBE_LAST)) {
    if (quiet(transfer)) end(transfer);
    return;
  }
  if (transfer.stage == Stage::kPreparing) {
    const TagUse::State admission = transfer.tag == 0 ? TagUse::kAdmitted : tags_.at(transfer.tag).state;
    if (admission == TagUse::kAsked || unbound_.contains(transfer.id)) return;
    if (transfer.bytes > 0 && !failed) {
      if (!transfer.spray.seated) return;
      sprayer_.start(transfer);
    }
    transfer.stage = Stage::kMoving;
  }
  if (transfer.stage != Stage::kMoving || (!failed && transfer.confirmed < transfer.bytes) || !quiet(transfer)) return;
  if (transfer.op == Op::kRead && !failed && transfer.bytes > 0 && !transfer.local_host_memory) {
    // The completion came through host memory, and may have passed the data.
    context_.unflushed = true;
    transfer.outcome = context_.make_visible();
    if (!transfer.outcome.ok()) return advance(transfer);
  }
  if (!transfer.notifies() && !transfer.needs_flush) return end(transfer);
  if (transfer.earlier > 0) return;
  transfer.stage = Stage::kPlaced;
  unannounced_.emplace(transfer.id, &transfer);
}

void Sender::announce(Transfer& transfer) {
  transfer.stage = Stage::kAnnounced;
  transfer.tally.add(transfer.confirmed, transfer.outcome.status);
  Notice::Kind kind = transfer.notifies() ? Notice::kNotification : Notice::kFlush;
  if (transfer.kind == Transfer::Kind::kMessage) kind = Notice::kMessage;
  if (transfer.has(ZCUBE_LAST)) {
    kind = Notice::kLast;
    context_.tallies.announced(transfer);
  }
  stream_.append(Notice{transfer.id, kind, transfer.tally.status, transfer.tag, transfer.tally.bytes, transfer.note});
  if (transfer.outcome.ok() && transfer.tally.status != ZCUBE_OK) {
    transfer.outcome = {transfer.tally.status,
                        "an earlier part of this tag failed, was refused or cancelled, or is too old to be on record"};
  }
}

void Sender::unconfirmed(Transfer& transfer, const Outcome& why) {
  if (transfer.outcome.ok() && transfer.notifies()) {
    transfer.outcome = {ZCUBE_ERR_UNCONFIRMED,
                        why.message + ", so the notification or message is unconfirmed: it arrives once or never"};
  } else if (transfer.outcome.ok()) {
    transfer.outcome = {why.status, why.message + ", so its kernels may not see the data"};
  }
  end(transfer);
}

void Sender::end(Transfer& transfer) {
  sprayer_.stop(transfer);
  for (Transfers* list : {&pending_, &unseated_, &unbound_, &unannounced_}) {
    if (!list->empty()) list->erase(transfer.id);
  }
  if (transfer.quiet_at != 0) unquiet_.erase({transfer.quiet_at, transfer.id});
  transfer.remote_quiet = quiet(transfer);
  if (transfer.tag != 0) {
    tags_.at(transfer.tag).members.erase(transfer.id);
    drop_if_spent(transfer.tag);
  }
  context_.finish(transfer);
}

void Sender::fail_announced(const Outcome& why) {
  for (Transfer* transfer : select([](const Transfer& some) { return some.stage == Stage::kAnnounced; })) {
    unconfirmed(*transfer, why);
  }
}

void Sender::fail_all(const Outcome& why, bool closed_at_peer) {
  closed_at_peer_ = closed_at_peer;
  fail_announced(why);
  while (!pending_.empty()) {
    Transfer& transfer = *pending_.begin()->second;
    if (transfer.outcome.ok()) transfer.outcome = why;
    end(transfer);
  }
  // Even a peer that seems dead may hold its tags still.
  for (const auto& [tag, use] : tags_) context_.tallies.let_go(tag, false);
}

void Sender::chunk_done(Lane& lane, Verdict verdict) {
  // After a local fault the chunk stays in the ledger, until its lane is closed at both ends.
  Transfer& transfer = verdict == Verdict::kLocalFault ? *lane.chunks.front().transfer
                                                       : sprayer_.chunk_done(lane, verdict == Verdict::kAllowed);
  if (verdict == Verdict::kAllowed) return advance(transfer);
  stop(transfer, verdict == Verdict::kFenced
                     ? fenced()
                     : Outcome{ZCUBE_ERR_REMOTE_ACCESS,
                               absl::StrCat("an access to memory failed in a transfer with ", link_.label,
                                            ": keep registered memory mapped at both ends")});
}

void Sender::lane_closed(const Lane& lane) {
  if (!lane.own || !lane.open) return;
  const uint64_t closed_at = stream_.append(CloseLane{lane.name});
  sprayer_.reclaim(lane);
  for (const Chunk& chunk : lane.chunks) {
    Transfer& transfer = *chunk.transfer;
    // A read's late bytes would land here, and the lane is closed here.
    if (transfer.op == Op::kRead) continue;
    unquiet_.erase({transfer.quiet_at, transfer.id});
    transfer.quiet_at = closed_at;
    unquiet_.emplace(closed_at, transfer.id);
  }
  for (const Chunk& chunk : lane.chunks) advance(*chunk.transfer);
}

void Sender::stream_acknowledged() {
  while (!unquiet_.empty() && unquiet_.begin()->first <= stream_.acknowledged()) {
    const uint64_t id = unquiet_.begin()->second;
    unquiet_.erase(unquiet_.begin());
    advance(*pending_.at(id));
  }
}

void Sender::on(const RegionsTold& told) {
  using Binding = RemoteRegions::Binding;
  regions_.told(told, context_.now);
  for (const uint64_t id : std::exchange(asked_for_, {})) {
    const auto entry = unbound_.find(id);
    if (entry == unbound_.end()) continue;
    Transfer& transfer = *entry->second;
    const Binding binding = regions_.bind(transfer);
    if (binding.kind == Binding::kBound) {
      unbound_.erase(entry);
      advance(transfer);
    } else if (binding.kind == Binding::kUncovered || ++transfer.doubts == kMostDoubts) {
      refuse(transfer, binding);
    }
  }
}

void Sender::refuse(Transfer& transfer, const RemoteRegions::Binding& binding) {
  if (binding.kind == RemoteRegions::Binding::kFenced) return stop(transfer, fenced());
  const zcube_segment* bad = binding.segment;
  stop(transfer,
       {ZCUBE_ERR_REMOTE_ACCESS,
        bad == nullptr
            ? absl::StrCat(
                  link_.label,
                  " deregistered the remote memory after the transfer was submitted, or too shortly before to tell")
            : absl::StrCat("the remote range of ", bad->length, " bytes at 0x", absl::Hex(bad->remote),
                           " is in no region that ", link_.label, " has registered with the right ",
                           transfer.op == Op::kWrite ? "ZCUBE_REMOTE_WRITE" : "ZCUBE_REMOTE_READ")});
}

void Sender::on(const Admission& admission) {
  const auto entry = tags_.find(admission.tag);
  if (entry == tags_.end() || entry->second.state != TagUse::kAsked) return;
  if (!admission.granted) return retire_tag(admission.tag);
  entry->second.state = TagUse::kAdmitted;
  entry->second.issued_here = true;
  for (const auto& [id, transfer] : Transfers(entry->second.members)) advance(*transfer);
}

void Sender::on(const Fence& fence) {
  regions_.read_clock(fence.now, context_.now);
  const auto affected = select([&](const Transfer& transfer) {
    if (transfer.kind != Transfer::Kind::kData) return false;
    if (fence.scope == Fence::kTag) return transfer.tag == fence.subject;
    if (fence.scope != Fence::kRegion) return true;
    return transfer.confirmed < transfer.bytes && std::ranges::binary_search(transfer.remote_regions, fence.subject);
  });
  Outcome why = fenced();
  if (fence.scope == Fence::kTag) {
    retire_tag(fence.subject);
  } else if (fence.scope == Fence::kRegion) {
    regions_.remove(fence.subject);
    why = {ZCUBE_ERR_REMOTE_ACCESS, absl::StrCat(link_.label, " deregistered a region while the transfer used it")};
  } else {
    fenced_through_ = context_.transfers_submitted;
  }
  Drain drain{.fence = fence.id};
  for (Transfer* transfer : affected) {
    stop(*transfer, why);
    if (transfer->posted > 0) drain.transfers.push_back(transfer->id);
  }
  if (draining_ + drain.transfers.size() > kMostDraining) return;
  draining_ += drain.transfers.size();
  drains_.push_back(std::move(drain));
}

void Sender::on(const Receipt& receipt) {
  const auto entry = pending_.find(receipt.notice);
  if (entry == pending_.end() || entry->second->stage != Stage::kAnnounced) return;
  Transfer& transfer = *entry->second;
  if (!receipt.queued) {
    transfer.outcome = {
        ZCUBE_ERR_LIMIT,
        absl::StrCat(link_.label,
                     " refused the notification or message because its event queue is full: it must call zcube_poll")};
  } else if (transfer.outcome.ok() && !receipt.visible) {
    transfer.outcome = {ZCUBE_ERR_SYSTEM,
                        absl::StrCat(link_.label, " could not flush its GPU, so its kernels may not see the data")};
  }
  end(transfer);
}

void Sender::service(bool reachable) {
  while (!unseated_.empty() && sprayer_.can_seat()) {
    Transfer& transfer = *unseated_.begin()->second;
    unseated_.erase(unseated_.begin());
    sprayer_.seat(transfer);
    advance(transfer);
  }

  if (asked_for_.empty() && !unbound_.empty()) {
    for (const auto& [id, transfer] : unbound_) asked_for_.push_back(id);
    stream_.append(AskRegions{});
  }
  std::erase_if(drains_, [&](const Drain& drain) {
    const auto on_a_lane = [&](uint64_t id) { return pending_.contains(id) && pending_.at(id)->posted > 0; };
    if (std::ranges::any_of(drain.transfers, on_a_lane)) return false;
    stream_.append(Drained{drain.fence});
    draining_ -= drain.transfers.size();
    return true;
  });
  while (reachable && !unannounced_.empty() && stream_.backlog() < kNoticeBacklog) {
    Transfer& transfer = *unannounced_.begin()->second;
    unannounced_.erase(unannounced_.begin());
    announce(transfer);
  }
}

Outcome Sender::timed_out(const Transfer& transfer) const {
  std::string message =
      absl::StrCat("the transfer with ", link_.label, " timed out after ", milliseconds(transfer.timeout), " ms, with ",
                   transfer.confirmed, " of ", transfer.bytes, " bytes confirmed");
  if (keeper_.active().bulk.empty() && !keeper_.last_failure().empty()) {
    absl::StrAppend(&message, "; no path works (", keeper_.last_failure(), ")");
  }
  return {ZCUBE_ERR_TIMEOUT, message};
}

Outcome Sender::fenced() const {
  return {ZCUBE_ERR_FENCED, absl::StrCat(link_.label, " has fenced this transfer, or does not hold its tag")};
}

}  // namespace zcube::detail
