#pragma once

#include <absl/container/btree_set.h>

#include <unordered_map>

#include "core/remote_regions.hpp"
#include "core/sprayer.hpp"

namespace zcube::detail {

// Takes this engine's transfers to one peer from submission to their end.
//
// Whenever a lane with unconfirmed writes is closed, a CloseLane goes into the control stream before anything else
// about those writes. So the peer has closed the lane by the time it reads a later Notice or Drained.
class Sender {
 public:
  Sender(Context& context, const Link& link, ControlStream& stream, Lanes& lanes, const PathKeeper& keeper,
         Sprayer& sprayer)
      : context_(context), link_(link), stream_(stream), lanes_(lanes), keeper_(keeper), sprayer_(sprayer) {}

  // `may_seat`: the sprayer is up to date with the paths.
  void submit(Transfer& transfer, bool may_seat);
  // Stops the transfer, and gives what it has posted a short while to drain.
  void cancel(Transfer& transfer, const Outcome& why);
  template <class Chosen>
  void cancel_if(const Outcome& why, const Chosen& chosen) {
    for (Transfer* transfer : select(chosen)) {
      if (pending(*transfer)) cancel(*transfer, why);
    }
  }
  void deadline_reached(Transfer& transfer);
  // Takes the transfer as far as it can go now.
  void advance(Transfer& transfer);
  // For the session's end, once every lane has been through `lane_closed`.
  // `closed_at_peer`: the peer's ends of the lanes are gone too.
  void fail_all(const Outcome& why, bool closed_at_peer);
  // No receipt will come.
  void fail_announced(const Outcome& why);

  void chunk_done(Lane& lane, Verdict verdict);
  void lane_closed(const Lane& lane);
  void stream_acknowledged();

  bool on(RegionInfo& info) { return regions_.add(std::move(info), lanes_.remote_ports.ports.size()); }
  void on(const RegionsTold& told);
  void on(const Admission& admission);
  void on(const Fence& fence);
  void on(const Receipt& receipt);

  // `reachable`: a notice put into the stream now would go out.
  void service(bool reachable);
  bool idle() const { return pending_.empty(); }

 private:
  using Transfers = absl::btree_map<uint64_t, Transfer*>;
  struct TagUse {
    enum State { kAsked, kAdmitted, kRetired } state = kAsked;
    bool issued_here = false;  // else it may be live at another peer, such as this one's successor
    Transfers members;
  };
  struct Drain {
    uint64_t fence = 0;
    std::vector<uint64_t> transfers;
  };

  // Hosts free finished transfers only between calls into the core, so a list stays readable while its members end.
  template <class Chosen>
  std::vector<Transfer*> select(const Chosen& chosen) const {
    std::vector<Transfer*> found;
    for (const auto& [id, transfer] : pending_) {
      if (chosen(*transfer)) found.push_back(transfer);
    }
    return found;
  }
  static bool pending(const Transfer& transfer) { return transfer.stage != Transfer::Stage::kEnded; }
  bool quiet(const Transfer& transfer) const { return closed_at_peer_ || transfer.quiet_at <= stream_.acknowledged(); }

  void join_tag(Transfer& transfer);
  void drop_if_spent(zcube_tag tag);
  void retire_tag(zcube_tag tag);
  void stop(Transfer& transfer, const Outcome& why);

  void refuse(Transfer& transfer, const RemoteRegions::Binding& binding);
  void announce(Transfer& transfer);
  // For an announced transfer that gets no receipt.
  void unconfirmed(Transfer& transfer, const Outcome& why);
  void end(Transfer& transfer);
  Outcome timed_out(const Transfer& transfer) const;
  Outcome fenced() const;

  Context& context_;
  const Link& link_;
  ControlStream& stream_;
  Lanes& lanes_;
  const PathKeeper& keeper_;
  Sprayer& sprayer_;

  Transfers pending_;
  Transfers unseated_;
  Transfers unbound_;
  Transfers unannounced_;
  absl::btree_set<std::pair<uint64_t, uint64_t>> unquiet_;  // stream position, transfer
  RemoteRegions regions_;
  std::vector<uint64_t> asked_for_;  // the unbound transfers that the open AskRegions will decide
  std::unordered_map<zcube_tag, TagUse> tags_;
  std::vector<Drain> drains_;
  size_t draining_ = 0;          // their transfers, in all
  uint64_t fenced_through_ = 0;  // the peer has fenced every transfer up to this id
  bool defers_flush_ = false;
  bool closed_at_peer_ = false;
};

}  // namespace zcube::detail
